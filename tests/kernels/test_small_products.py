"""Products that are small enough to have schedules of their own."""

import numpy as np
import pytest

import rushlight as rl
import rushlight.nn.functional as F
from rushlight._engine.kernels.templates import Contraction


def whole_numbers(rng, *shape, dtype="float32"):
    """Their products and sums are exact, in any order."""
    return rl.tensor(rng.integers(-3, 4, shape).astype(dtype), requires_grad=True)


@pytest.mark.parametrize("seed", range(24))
def test_a_linear_layer_at_a_small_batch_is_exact(seed):
    rng, dtype = np.random.default_rng(seed), "float64" if seed % 6 == 5 else "float32"
    rows, depth, columns = rng.integers((4, 256, 2), (65, 900, 130))
    x, weight, bias, grad = (
        whole_numbers(rng, *shape, dtype=dtype)
        for shape in [(rows, depth + 3), (columns, depth), (columns,), (rows, columns)]
    )
    x, bias = x[:, 3:], bias if seed % 2 else None
    out = F.linear(x, weight, bias)
    out.backward(grad)
    a, b, g = (each.numpy(force=True) for each in (x, weight, grad))
    assert np.array_equal(out.numpy(force=True), a @ b.T + (bias.tolist() if seed % 2 else 0))
    assert np.array_equal(weight.grad.numpy(), g.T @ a)


@pytest.mark.parametrize(("kept", "products"), [(False, 1), (True, 4)])
def test_the_gradient_of_a_weight_used_in_a_loop_is_one_product(kept, products):
    """Unless a partial sum is wanted too, which ends one sum and starts no other."""
    rng = np.random.default_rng(0)
    pairs = [(whole_numbers(rng, n, 40), whole_numbers(rng, n, 30)) for n in (2, 5, 1, 3, 4, 2)]

    def summed():
        totals = [0]
        for x, grad in pairs:
            totals.append(grad.T @ x if len(totals) == 1 else totals[-1] + grad.T @ x)
            x.mul_(-1)  # the product must have seen the old values
        return totals[-1], totals[3] if kept else None

    with rl.no_grad():
        found = (compiled := rl.compile(summed))()
        for x, _ in pairs:
            x.mul_(-1)
        rl.testing.assert_close(found, summed(), rtol=0, atol=0)
    steps = compiled._replayer.history[0].program.steps
    assert sum(isinstance(step, Contraction) for step in steps) == products
