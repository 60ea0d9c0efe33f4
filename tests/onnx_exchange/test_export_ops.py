"""Every sample of the table gives PyTorch's result in onnxruntime, or is refused by name."""

import dataclasses
import re

import numpy as np
import pytest
import torch
from onnx_exchange.exported import Exported
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from ops.test_table import VALID, assert_same, either, flat, over

import rushlight as rl

pytestmark = pytest.mark.filterwarnings("ignore")

NO_OPERATOR = (
    "cholesky cumprod det eigh erfc erfinv inv last_record lgamma logcumsumexp pinv polygamma qr "
    "solve solve_triangular svd"
)
READS_VALUES = (
    "__bool__ __getitem__ __int__ as_strided bincount nonzero reinterpreted "
    "repeat_interleave unique"
)
REFUSALS = "|".join(
    [
        *[rf"no ONNX form of {name}\b" for name in NO_OPERATOR.split()],
        *[f"{name} needs the values" for name in READS_VALUES.split()],
    ]
)
TOO_OLD = r"|(of|in|before) opset 1\d"
# A runtime rounds in its own way, and these samples are made to show that.
ROUNDING = "bfloat16|long sums|cdist of many|padding and resizing of wide"
# The first resizes a tensor in place, which raises. PyTorch leaves the second unspecified.
SAMPLES = [x for x in VALID if x.name not in ("out", "the last of colliding writes wins")]


def tensors_from(fw, sample, *inputs):
    found = [each for each in flat(sample.function(fw, *inputs)) if fw.is_tensor(each)]
    return [each.float() if each.dtype is fw.bfloat16 else each for each in found]  # for NumPy


def export(sample, refusals, **options):
    def function(*inputs):
        return tensors_from(rl, sample, *inputs) or rl.zeros(())

    if not sample.exports:
        refusals += rf"|no ONNX form of {re.escape(sample.name)}\b"
    try:
        return Exported(function, *map(rl.tensor, sample.arrays("float32")), **options)
    except rl.onnx.ExportError as error:
        assert re.search(refusals, str(error)), error
    except NoKernel as error:  # onnxruntime lacks some for float64, and random ones in opset 23
        assert re.search(r"implementation for (Erf|Tan|Sinh|Random\w+)\(", str(error))
    return None


def check(exported, sample):
    arrays = sample.arrays("float32")
    expected = tensors_from(torch, sample, *map(torch.tensor, arrays)) or [torch.zeros(())]
    found = list(map(rl.tensor, exported(*map(rl.tensor, arrays))))
    if re.match(ROUNDING, sample.name):
        found, expected = ([each.bfloat16() for each in side] for side in (found, expected))
    assert_same(found, expected)


@over(SAMPLES)
def test_a_sample_is_right_or_refused(sample):
    if exported := export(sample, REFUSALS):
        check(exported, sample)


@over(SAMPLES[::3])
def test_a_sample_is_right_or_refused_in_other_opsets(sample):
    opset = either(sample, 11, 23)
    if exported := export(sample, REFUSALS + TOO_OLD * (opset == 11), opset_version=opset):
        check(exported, sample)


@over([x for x in SAMPLES[::9] if x.inputs and x.inputs[0].shape and x.inputs[0].values is None])
def test_a_sample_with_a_dynamic_axis_is_right_or_refused(sample):
    example = sample.inputs[0].shape[either(sample, 0, -1)]
    marks = [
        {dim: "n" for dim, extent in enumerate(x.shape) if extent == example and x.values is None}
        for x in sample.inputs
    ]
    exported = export(sample, REFUSALS + "|dynamic", dynamic_shapes=marks)
    for size in (example, 1, example + 7) if exported else ():
        shapes = [
            tuple(size if dim in own else extent for dim, extent in enumerate(x.shape))
            for x, own in zip(sample.inputs, marks, strict=True)
        ]
        inputs = [
            dataclasses.replace(x, shape=y) for x, y in zip(sample.inputs, shapes, strict=True)
        ]
        resized = dataclasses.replace(sample, inputs=tuple(inputs))
        try:
            resized.function(torch, *map(torch.tensor, resized.arrays("float32")))
        except (RuntimeError, IndexError, ValueError, AssertionError):
            continue
        check(exported, resized)


def test_nan_is_the_extreme_and_sorts_last():
    x = np.array([[1, np.nan, np.inf, -3, np.nan], [np.nan, 2, 2, -np.inf, 0], [4, 5, 1, 5, 0]])

    def function(x):
        ranks = x.sort(1), x.sort(1, descending=True), x.topk(2), x.topk(4, largest=False)
        return x.amax(1), x.amin(0), x.max(1), x.min(1), ranks, x.relu(), x.clamp(0, 1)

    for dtype in (rl.float32, rl.float64):
        Exported(function, rl.zeros(3, 5, dtype=dtype)).assert_agrees(rl.tensor(x, dtype=dtype))


def test_large_integers_keep_their_digits():
    x, y = rl.tensor([2**62 + 1, -(2**53) - 1, 2**31, 7]), rl.tensor([3, 7, 2**32 + 5, -2])

    def function(x, y):
        return (
            x // y,
            x % y,
            x.fmod(y),
            x.maximum(y),
            x.amax(),
            x.amin(),
            (x // 2**20).sum(),
            x >> 3,
            x.argmax(),
        )

    found = Exported(function, x, y)(x, y)
    assert [each.tolist() for each in found] == [each.tolist() for each in function(x, y)]


def test_random_draws_are_made_by_the_runtime():
    def function(x):
        return (
            rl.randn_like(x),
            rl.randn_like(x),
            rl.rand_like(x),
            rl.nn.functional.dropout(x, 0.25),
        )

    before = rl.get_rng_state()
    exported = Exported(function, rl.ones(4), dynamic_shapes=[["n"]])
    assert rl.equal(rl.get_rng_state(), before)
    first, second, uniform, dropped = exported(rl.ones(20_000))
    assert [first.mean(), first.std(), uniform.mean()] == pytest.approx([0, 1, 0.5], abs=0.05)
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert not np.array_equal(exported(rl.ones(20_000))[0], first)
