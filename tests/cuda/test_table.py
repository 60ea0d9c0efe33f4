"""Every sample gives the CPU's values and gradients on a GPU, and leaves them there."""

import functools
import zlib

import numpy as np
import pytest
from ops.test_table import (
    DIFFERENTIABLE,
    TABLE,
    VALID,
    assert_same,
    either,
    flat,
    scattered,
    tensors_for,
    with_gradients,
)

import rushlight as rl

_FACTORIES = {
    "arange", "as_tensor", "empty", "eye", "full", "linspace", "logspace", "ones", "rand",
    "randint", "randn", "randperm", "tensor", "tril_indices", "triu_indices", "zeros",
}  # fmt: skip


_UNORDERED = "the last of colliding writes wins"  # on a GPU any one does, as in PyTorch


class OnGpu:
    """The framework for a sample. Only its own new tensors are sent to the GPU, not an op's."""

    def __getattr__(self, name):
        found = getattr(rl, name)
        return functools.partial(found, device="cuda") if name in _FACTORIES else found

    def from_numpy(self, array):
        """With the array's strides, gaps and all."""
        x = rl.from_numpy(array)
        whole = x.as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,))
        return whole.cuda().as_strided(x.shape, x.stride()).detach()


GPU = OnGpu()


def over(samples, one_in=1):
    """A simulated kernel is slow to build, so all but `one_in` so many wait for `--thorough`."""
    marks = [
        [pytest.mark.thorough] * bool(zlib.crc32(x.name.encode()) // 2 % one_in) for x in samples
    ]
    cases = [pytest.param(x, id=x.name, marks=mark) for x, mark in zip(samples, marks, strict=True)]
    return pytest.mark.parametrize("sample", cases)


def assert_same_on_gpu(sample, found, expected):
    assert not sample.inputs or all(each.is_cuda for each in found if rl.is_tensor(each))
    assert_same([each.cpu() if rl.is_tensor(each) else each for each in found], expected)


@over([each for each in VALID if each.name != _UNORDERED], one_in=3)
def test_values_and_gradients_match_the_cpu(sample):
    arrange = either(sample, np.array, scattered)
    run = with_gradients if len(sample.name) % 2 else rl.compile(with_gradients)
    arrays = sample.arrays("float32")
    expected = with_gradients(rl, sample, tensors_for(rl, sample, arrays, arrange))
    assert_same_on_gpu(
        sample, run(GPU, sample, tensors_for(GPU, sample, arrays, arrange)), expected
    )


@over([each for each in DIFFERENTIABLE if each.other_types], one_in=8)
def test_other_types_match_the_cpu(sample):
    dtype = [rl.float16, rl.bfloat16, rl.int32, rl.float64][sum(sample.name.encode()) % 4]

    def results(fw):
        tensors = tensors_for(fw, sample, sample.arrays("float32"))
        scale = 1 if dtype.is_floating_point else 3
        converted = [(x.detach() * scale).to(dtype) if x.requires_grad else x for x in tensors]
        return flat(sample.function(fw, *converted))

    try:
        expected = results(rl)
    except (RuntimeError, ValueError) as error:
        with pytest.raises(type(error)):
            results(GPU)
    else:
        assert_same_on_gpu(sample, results(GPU), expected)


@over([each for each in TABLE if each.fails])
def test_bad_input_raises_as_on_the_cpu(sample):
    arrays = sample.arrays("float32")
    with pytest.raises(Exception) as expected:
        sample.function(rl, *tensors_for(rl, sample, arrays))
    with pytest.raises(expected.type) as found:
        sample.function(GPU, *tensors_for(GPU, sample, arrays))
    assert "same device" not in str(found.value)
    assert rl.ones(3, device="cuda").sum().item() == 3
