"""Results that are more exact than PyTorch's, or that it does not have, against closed forms."""

import math

import numpy as np
import pytest

import rushlight as rl


def test_variance_is_exact_far_from_zero():
    values = (np.random.default_rng(0).uniform(-2, 2, 500) + 1e6).astype("float32")
    assert rl.tensor(values).var().item() == pytest.approx(values.astype(float).var(ddof=1), 2e-7)


def test_distances_between_near_points_keep_their_digits():
    points = 1000 + rl.arange(30.0).unsqueeze(1) / 64
    assert rl.cdist(points, points)[0].tolist() == (rl.arange(30) / 64).tolist()


def test_a_singular_matrix_has_its_cofactors_as_gradient():
    a = rl.tensor([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)
    a.det().backward()
    rl.testing.assert_close(a.grad, rl.tensor([[4.0, -2.0], [-2.0, 1.0]]))


def test_repeated_eigenvalues_have_a_gradient():
    a = rl.eye(3, requires_grad=True)
    (rl.linalg.eigvalsh(a).sum() + rl.linalg.svdvals(a).sum()).backward()
    rl.testing.assert_close(a.grad, 2 * rl.eye(3))


@pytest.mark.parametrize(("dtype", "ulps"), [(rl.float32, 1), (rl.float64, 4)])
def test_erfinv_is_exact_up_to_both_ends(dtype, ulps):
    eps = rl.finfo(dtype).eps
    small = rl.logspace(math.log10(eps), -0.3, 200, dtype=dtype)
    x = rl.cat([small**2, small, 1 - small])
    for y, z in zip(x.tolist(), x.erfinv().tolist(), strict=True):
        excess = math.erf(z) - y if y < 0.5 else (1 - y) - math.erfc(z)
        assert abs(excess * math.exp(z * z) * math.sqrt(math.pi) / 2) <= ulps * eps * z


def test_complete_qr_has_a_gradient_unless_the_spare_columns_are_used():
    a = rl.randn(4, 2, dtype=rl.float64, requires_grad=True)
    q, r = rl.linalg.qr(a, "complete")
    (q[:, :2] @ r[:2]).sum().backward(retain_graph=True)
    rl.testing.assert_close(a.grad, rl.ones_like(a))
    with pytest.raises(RuntimeError, match="no derivative"):
        q.sum().backward()
