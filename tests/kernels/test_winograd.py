"""Winograd's method stays within its accuracy, and gives way where it would change a result."""

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.profiler import profile

# Input, weight and padding. Between them they take all four schedules, with ragged edges.
LAYERS = [
    ((4, 64, 32, 32), (64, 64, 3, 3), 1),
    ((3, 40, 13, 10), (70, 40, 3, 3), 0),
    ((16, 256, 4, 4), (200, 256, 3, 3), 1),
    ((1, 260, 7, 8), (250, 260, 3, 3), 1),
    ((2, 27, 15, 22), (150, 27, 3, 3), (2, 3)),
    ((2, 24, 7, 13, 11), (26, 24, 3, 3, 3), 1),
]
over_layers = pytest.mark.parametrize("layer", LAYERS, ids=str)


def operands(layer):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in (*layer[:2], layer[1][:1])]


def convolve(fw, layer, arrays, wrap=lambda function: function):
    """The output and both gradients. PyTorch works in float64."""
    of = fw.float32 if fw is rl else fw.float64
    x, weight, bias = (fw.tensor(each, dtype=of, requires_grad=True) for each in arrays)
    y = wrap(getattr(fw.nn.functional, f"conv{x.ndim - 2}d"))(x, weight, bias, padding=layer[2])
    y.backward(fw.tensor(np.random.default_rng(1).standard_normal(tuple(y.shape)), dtype=of))
    return [each.detach().numpy() for each in (y, x.grad, weight.grad)]


def assert_accurate(found, expected, limit):
    for ours, exact in zip(found, expected, strict=True):
        assert np.linalg.norm(ours - exact) < limit * np.linalg.norm(exact)


def uses_winograd(layer):
    with profile() as recording:
        convolve(rl, layer, operands(layer))
    return "spread_tiles" in recording.events().by_kernel().table(row_limit=-1)


@pytest.fixture
def backends():
    yield rl.backends
    rl.backends.cpu.winograd, rl.backends.cudnn.benchmark = True, False


@over_layers
@pytest.mark.parametrize("wrap", [lambda function: function, rl.compile], ids=["eager", "compiled"])
def test_output_and_gradients_are_accurate(layer, wrap):
    arrays = operands(layer)
    assert uses_winograd(layer)
    assert_accurate(convolve(rl, layer, arrays, wrap), convolve(torch, layer, arrays), 2e-6)


@over_layers
def test_an_infinity_reaches_only_what_sees_it(layer):
    arrays = operands(layer)
    arrays[0][-1, 2, ..., 3, 3] = np.inf
    for ours, exact in zip(
        convolve(rl, layer, arrays), convolve(torch, layer, arrays), strict=True
    ):
        np.testing.assert_allclose(ours, exact, rtol=1e-3, atol=1e-3)


@over_layers
def test_a_masked_filter_hides_its_pixels_exactly(layer):
    x, weight, bias = operands(layer)
    weight[..., 2, :] = 0
    before = convolve(rl, layer, (x, weight, bias))
    assert_accurate(before, convolve(torch, layer, (x, weight, bias)), 2e-6)
    x[..., 3:, :] *= 1000
    after = convolve(rl, layer, (x, weight, bias))
    unaffected = 2 + np.ravel(layer[2])[0]
    assert np.array_equal(before[0][..., :unaffected, :], after[0][..., :unaffected, :])


def test_it_can_be_switched_off(backends):
    backends.cpu.winograd = False
    assert not uses_winograd(LAYERS[0])


@over_layers
def test_timed_choice_gives_the_same_results(backends, layer):
    backends.cudnn.benchmark = True
    arrays = operands(layer)
    assert_accurate(convolve(rl, layer, arrays), convolve(torch, layer, arrays), 2e-6)


def test_a_bias_may_only_seem_contiguous():
    rl.manual_seed(0)
    conv2d, (x, weight, _) = rl.nn.functional.conv2d, map(rl.tensor, operands(LAYERS[0]))
    bias = conv2d(rl.randn(1, 3, 2, 64), rl.randn(4, 3, 1, 1))[0, 0, 0]
    assert bias.is_contiguous()
    assert rl.equal(conv2d(x, weight, bias), conv2d(x, weight, rl.tensor(bias.tolist())))
