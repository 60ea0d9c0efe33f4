"""Every sample against PyTorch and finite differences: eager, strided, compiled and batched."""

import zlib

import numpy as np
import pytest
import torch
from ops.samples import load_table

import rushlight as rl
from rushlight._engine.tensor.backward import gradients
from rushlight._engine.tensor.batching import batched

TABLE = load_table()
VALID = [each for each in TABLE if not each.fails]
DIFFERENTIABLE = [x for x in VALID if any(each.dtype == "float" for each in x.inputs)]
TOLERANCES = {"float64": 1e-9, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def over(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda each: each.name)


def either(sample, first, second):
    """Each variant needs kernels of its own, so like samples share the variants out by name."""
    return second if zlib.crc32(sample.name.encode()) % 2 else first


def scattered(array):
    """The same values with the dimensions in reverse order in memory, and with gaps."""
    spaced = np.zeros((*array.shape[::-1], 2), array.dtype)[..., 1].T
    spaced[...] = array
    return spaced


def tensors_for(fw, sample, arrays, arrange=np.array):
    tensors = [fw.from_numpy(arrange(each)) for each in arrays]
    return [
        x.requires_grad_(kind.dtype == "float")
        for x, kind in zip(tensors, sample.inputs, strict=True)
    ]


def flat(result):
    if isinstance(result, (tuple, list)):
        return [leaf for each in result for leaf in flat(each)]
    return [result]


def weights_for(fw, x, seed):
    return fw.tensor(np.random.default_rng(seed).uniform(0.5, 1.5, tuple(x.shape))).to(x.dtype)


def derivatives(fw, outputs, inputs, create_graph=False):
    """The gradients of a weighted sum of the outputs, with zeros where there is no dependence."""
    tracked = {at: x for at, x in enumerate(outputs) if getattr(x, "requires_grad", False)}
    outputs, seeds = list(tracked.values()), [weights_for(fw, x, at) for at, x in tracked.items()]
    inputs = [each for each in inputs if each.requires_grad]
    if not outputs:
        found = [None] * len(inputs)
    elif fw is not torch:
        found = gradients(outputs, seeds, inputs, True, create_graph)
    else:
        found = torch.autograd.grad(outputs, inputs, seeds, True, create_graph, allow_unused=True)
    return [
        fw.zeros_like(x) if grad is None else grad for grad, x in zip(found, inputs, strict=True)
    ]


def with_gradients(fw, sample, tensors, order=1):
    results = latest = flat(sample.function(fw, *tensors))
    for _ in range(order):
        latest = derivatives(fw, latest, tensors, create_graph=order > 1)
        results = results + latest
    return results


def assert_same(found, expected):
    assert len(found) == len(expected)
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if not hasattr(theirs, "detach"):
            assert ours == theirs
            continue
        dtype = str(theirs.dtype).split(".")[1]
        assert (ours.dtype.name, tuple(ours.shape)) == (dtype, tuple(theirs.shape)), number
        if dtype not in TOLERANCES:
            assert ours.tolist() == theirs.tolist(), number
            continue
        ours, theirs = (each.double().numpy(force=True) for each in (ours, theirs))
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-2)
        tolerance = TOLERANCES[dtype]
        np.testing.assert_allclose(
            ours, theirs, tolerance, tolerance * min(scale, 30) / 4, err_msg=f"result {number}"
        )


@over(VALID)
@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_values_and_gradients_match_pytorch(sample, mode):
    arrange = scattered if mode == either(sample, "eager", "compiled") else np.array
    arrays = sample.arrays("float32")
    expected = with_gradients(torch, sample, tensors_for(torch, sample, arrays, arrange))
    run = rl.compile(with_gradients) if mode == "compiled" else with_gradients
    assert_same(run(rl, sample, tensors_for(rl, sample, arrays, arrange)), expected)


@over([each for each in DIFFERENTIABLE if each.other_types])
@pytest.mark.parametrize("kind", ["half", "int32"])
def test_other_types_match_pytorch(sample, kind):
    dtype = either(sample, "float16", "bfloat16") if kind == "half" else kind

    def results(fw):
        tensors = tensors_for(fw, sample, sample.arrays("float32"))
        scale = 3 if dtype == "int32" else 1
        converted = [
            (x.detach() * scale).to(getattr(fw, dtype)) if x.requires_grad else x for x in tensors
        ]
        return flat(sample.function(fw, *converted))

    try:
        expected = results(torch)
    except (RuntimeError, ValueError):
        pytest.skip("PyTorch does not define it for this type")
    assert_same(results(rl), expected)


@over([each for each in DIFFERENTIABLE if each.twice])
def test_second_derivatives_match_pytorch(sample):
    arrays = sample.arrays("float64")
    found, expected = (
        with_gradients(fw, sample, tensors_for(fw, sample, arrays), 2) for fw in (rl, torch)
    )
    assert_same(found, expected)


@over([each for each in DIFFERENTIABLE if each.smooth])
def test_gradients_match_finite_differences(sample):
    arrays, rng, step = sample.arrays("float64"), np.random.default_rng(0), 1e-6
    tensors = tensors_for(rl, sample, arrays)
    directions = [rng.standard_normal(x.shape) if x.requires_grad else None for x in tensors]

    def total(distance):
        moved = [
            x if way is None else x + distance * way
            for x, way in zip(arrays, directions, strict=True)
        ]
        outputs = flat(sample.function(rl, *tensors_for(rl, sample, moved)))
        tracked = [(at, x) for at, x in enumerate(outputs) if getattr(x, "requires_grad", False)]
        return sum((each * weights_for(rl, each, at)).sum().item() for at, each in tracked)

    grads = derivatives(rl, flat(sample.function(rl, *tensors)), tensors)
    ways = [each for each in directions if each is not None]
    slope = sum(
        (np.array(grad.tolist()).reshape(way.shape) * way).sum()
        for grad, way in zip(grads, ways, strict=True)
    )
    assert slope == pytest.approx((total(step) - total(-step)) / (2 * step), rel=1e-5, abs=1e-5)


@over([each for each in VALID if each.batches and each.inputs])
def test_a_batch_equals_its_examples(sample):
    examples = [[rl.tensor(x) for x in sample.arrays("float32", seed)] for seed in range(2)]

    def function(*tensors):
        return tuple(each for each in flat(sample.function(rl, *tensors)) if rl.is_tensor(each))

    expected = [rl.stack(each) for each in zip(*[function(*x) for x in examples], strict=True)]
    assert_same(
        batched(function, *[rl.stack(each) for each in zip(*examples, strict=True)]), expected
    )


@over([each for each in TABLE if each.fails])
@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_bad_input_raises_as_in_pytorch(sample, mode):
    arrays = sample.arrays("float32")
    with pytest.raises((RuntimeError, IndexError, ValueError, TypeError, AssertionError)) as theirs:
        sample.function(torch, *tensors_for(torch, sample, arrays))
    function = rl.compile(sample.function) if mode == "compiled" else sample.function
    kind = next(each for each in theirs.type.__mro__ if each.__module__ == "builtins")
    # Where PyTorch lacks a kernel for a dtype, it raises this subclass of RuntimeError.
    with pytest.raises(RuntimeError if kind is NotImplementedError else kind) as ours:
        function(rl, *tensors_for(rl, sample, arrays))
    assert len(str(ours.value)) > 15
