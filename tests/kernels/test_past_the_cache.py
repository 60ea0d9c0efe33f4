"""Paths that only operands larger than a core's cache take, which the op table never reaches."""

import numpy as np
import pytest

import rushlight as rl
from rushlight._engine.devices.cpu import caches
from rushlight.nn import functional as F

WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, rl.compile], ids=["eager", "compiled"])


def whole_numbers(*shape):
    """Small enough for float32 to sum them exactly in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def large_table(width):
    return whole_numbers(caches.private_bytes() // width, width)


@WRAPS
@pytest.mark.parametrize("width", [5, 37, 1500])
@pytest.mark.parametrize("shape", [(1,), (70,), (9, 3)])
def test_rows_of_a_large_table_are_gathered_and_summed(wrap, width, shape):
    table, grad = large_table(width), whole_numbers(*shape, width)
    wider = np.random.default_rng(0).integers(len(table), size=(*shape[:-1], shape[-1] + 2))
    weight = rl.tensor(table, requires_grad=True)

    def look_up(rows):
        found = F.embedding(rows, weight)
        return found.detach(), *rl.autograd.grad(found, weight, rl.tensor(grad))

    found, summed = wrap(look_up)(rl.tensor(wider)[..., :-2])
    expected = np.zeros_like(table)
    np.add.at(expected, wider[..., :-2], grad)
    np.testing.assert_array_equal(found.numpy(), table[wider[..., :-2]])
    np.testing.assert_array_equal(summed.numpy(), expected)


def test_looking_ahead_to_a_bad_index_only_raises():
    with pytest.raises(IndexError):
        F.embedding(rl.tensor([0] * 40 + [2**50]), rl.tensor(large_table(37)))


@WRAPS
def test_a_large_result_is_padded_margin_by_margin(wrap):
    x = whole_numbers(3, 500, 401)
    padded = wrap(lambda x: F.pad(x, (1, 2, -3, 4, 0, 0), value=7))(rl.tensor(x))
    expected = np.pad(x[:, 3:], [(0, 0), (0, 4), (1, 2)], constant_values=7)
    np.testing.assert_array_equal(padded.numpy(), expected)


@pytest.mark.parametrize("samples", [701, 1300, 2600])
def test_a_weight_gradient_is_summed_over_each_threads_samples(samples):
    grad, x = whole_numbers(samples, 301), whole_numbers(samples, 259)
    np.testing.assert_array_equal((rl.tensor(grad).t() @ rl.tensor(x)).numpy(), grad.T @ x)
