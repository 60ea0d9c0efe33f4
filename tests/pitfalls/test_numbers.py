"""NaN, overflow, cancellation, promotion, empty tensors and the edges of tiles."""

import math

import numpy as np
import pytest
import torch
from pitfalls.checks import assert_close, both_ways, noise

import rushlight as rl
from rushlight.nn import functional as F

SELECTIONS = {
    "relu": rl.relu,
    "clamp": lambda x: x.clamp(-0.5, 0.5),
    "hardtanh": F.hardtanh,
    "minimum": lambda x: rl.minimum(rl.zeros_like(x), x),
    "amax": lambda x: x.amax((0, 2)),
    "min": lambda x: x.min(-1).values,
    "max_pool": lambda x: F.max_pool1d(x, 3),
}


@both_ways
@pytest.mark.parametrize("name", SELECTIONS)
def test_one_nan_shows_wherever_it_lies(wrap, name):
    function = wrap(SELECTIONS[name])
    for place in (0, 15, 16, 100, 197):
        x = noise(2, 3, 33)
        x.flat[place] = np.nan
        assert np.isnan(function(rl.tensor(x)).numpy(force=True)).sum() == 1


@both_ways
def test_masked_keys_get_no_weight_and_make_no_nan(wrap):
    query, key, value = (
        rl.tensor(noise(2, n, 8, seed=n), requires_grad=True) for n in (3, 700, 700)
    )
    bias = rl.full((3, 700), -math.inf)
    bias[:, 444] = 0
    out = wrap(F.scaled_dot_product_attention)(query, key, value, bias)
    out.sum().backward()
    assert_close(out, value[:, 444:445].expand(-1, 3, -1))
    assert query.grad.abs().max() < 1e-6 and key.grad.abs().max() < 1e-6
    assert_close(value.grad.sum((0, 2)), 48 * np.eye(700)[444])


@both_ways
@pytest.mark.parametrize(
    "name", ["sigmoid", "tanh", "silu", "gelu", "mish", "softplus", "elu", "logsigmoid"]
)
def test_activations_and_their_slopes_survive_huge_inputs(wrap, name):
    extremes = [sign * size for size in (30.0, 89.0, 200.0, 1e5, 1e12) for sign in (1, -1)]
    ours, exact = rl.tensor(extremes * 2), torch.tensor(extremes * 2, dtype=torch.float64)
    results = wrap(getattr(F, name))(ours.requires_grad_())
    expected = getattr(torch.nn.functional, name)(exact.requires_grad_())
    results.sum().backward()
    expected.sum().backward()
    np.testing.assert_allclose(results.tolist(), expected.tolist(), 1e-6, 1e-9, False)
    np.testing.assert_allclose(ours.grad.tolist(), exact.grad.tolist(), 1e-6, 1e-9, False)


@both_ways
def test_cross_entropy_of_confident_logits_is_exact(wrap):
    logits = rl.tensor([[3e4, -3e4, 0], [-math.inf, 7, 7]], requires_grad=True)
    losses = wrap(F.cross_entropy)(logits, rl.tensor([1, 2]), reduction="none")
    losses.sum().backward()
    assert losses.tolist() == pytest.approx([6e4, math.log(2)])
    assert_close(logits.grad, [[1, -1, 0], [0, 0.5, -0.5]])


@both_ways
@pytest.mark.parametrize("shape", [(3_000_000, 1), (1_500_000, 2), (200_000, 17)])
def test_long_sums_do_not_drift(wrap, shape):
    tenths, expected = rl.full(shape, 0.1), np.full(shape[1], shape[0] / 10)
    assert_close(wrap(rl.sum)(tenths, 0), expected, 1e-6)
    assert_close(wrap(rl.sum)(tenths.T.contiguous(), 1), expected, 1e-6)


@both_ways
def test_a_large_mean_does_not_swamp_the_variance(wrap):
    x = noise(40, 40) + np.float32(2000)
    wide = x.astype(np.float64)
    standard = (wide - wide.mean(0)) / wide.std(0)
    x = rl.tensor(x)
    assert_close(wrap(rl.std)(x, 0), wide.std(0, ddof=1), 1e-3)
    assert_close(wrap(F.batch_norm)(x, None, None, training=True), standard, 1e-3)
    assert_close(wrap(F.layer_norm)(x.T, (40,)).T, standard, 1e-3)
    assert_close(wrap(F.group_norm)(x.T, 1).T, standard, 1e-3)


@both_ways
@pytest.mark.parametrize("number", [3, 3.0, np.float64(3), np.int64(3), rl.tensor(3.0).double()])
@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16], ids=str)
def test_a_number_on_either_side_keeps_type_and_history(wrap, number, dtype):
    x = rl.ones(2, dtype=dtype, requires_grad=True)
    y = wrap(lambda: number * x + x * number + (number - x))()
    y.sum().backward()
    assert (y.dtype, y.tolist(), x.grad.dtype, x.grad.tolist()) == (dtype, [8, 8], dtype, [5, 5])


def test_integers_divide_and_scale_into_the_default_float():
    for result in (rl.tensor([3]) / 2, rl.tensor([3]) * np.float64(0.5)):
        assert (result.dtype, result.item()) == (rl.float32, 1.5)


@both_ways
@pytest.mark.parametrize(
    ("make", "shape"),
    [(lambda: rl.nn.Linear(5, 7), (5,)), (lambda: rl.nn.Conv2d(2, 3, 3), (2, 5, 5))],
)
def test_an_empty_batch_gives_zero_gradients_not_old_memory(wrap, make, shape):
    layer = make()
    step = wrap(lambda rows: layer(rl.ones(rows, *shape)).sum().backward())
    for rows in (3, 0):
        layer.zero_grad()
        step(rows)
        assert [bool(each.grad.any()) for each in layer.parameters()] == [rows > 0] * 2


@both_ways
@pytest.mark.parametrize(
    ("size", "padding"), [((1, 5), 1), ((11, 14), 1), ((17, 7), 0), ((6, 9), 2)]
)
def test_wide_3x3_convolutions_are_right_up_to_the_edges(wrap, size, padding):
    def results(fw, dtype):
        x, w = (fw.tensor(noise(*each), dtype=dtype) for each in ((5, 48, *size), (64, 48, 3, 3)))
        y = fw.nn.functional.conv2d(x.requires_grad_(), w.requires_grad_(), padding=padding)
        y.backward(fw.tensor(noise(*y.shape), dtype=dtype))
        return y.detach(), x.grad, w.grad

    pairs = zip(wrap(results)(rl, rl.float32), results(torch, torch.float64), strict=True)
    for found, expected in pairs:
        assert_close(found, expected.numpy(force=True), 5e-5)
