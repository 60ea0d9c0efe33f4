"""Dropout and Gumbel noise, whose numbers differ from PyTorch's but whose laws must not."""

import numpy as np
import pytest

import rushlight as rl
from rushlight.nn import functional as F
from rushlight.nn.attention import SDPBackend, sdpa_kernel


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.bfloat16])
@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_keeps_the_mean_and_its_gradient_has_the_same_mask(dtype, inplace):
    x = rl.ones(200, 200, dtype=dtype, requires_grad=True)
    given = x * 1
    y = F.dropout(given, 0.75, inplace=inplace)
    y.sum().backward()
    assert y.dtype is dtype and (y is given) == inplace
    assert set(y.flatten().tolist()) == {0, 4}
    assert y.float().mean().item() == pytest.approx(1, abs=0.04)  # 4.6 standard errors
    assert x.grad.tolist() == y.tolist()


def test_dropout_draws_anew_and_the_same_when_compiled():
    def masks(wrap):
        rl.manual_seed(0)
        drop = wrap(F.dropout)
        return [tuple(drop(rl.ones(99)).tolist()) for _ in range(4)]

    eager = masks(lambda function: function)
    assert len(set(eager)) == 4 and masks(rl.compile) == eager


@pytest.mark.parametrize(
    ("drop", "drawn", "rest"),
    [
        (F.dropout1d, (8, 9), (3,)),
        (F.dropout1d, (70,), (3,)),
        (F.dropout2d, (8, 9), (3, 2)),
        (F.dropout2d, (8, 9), (3,)),
        (F.dropout3d, (8, 9), (3, 2, 2)),
        (F.dropout3d, (70,), (3, 2, 2)),
    ],
)
def test_channels_are_dropped_whole_and_independently(drop, drawn, rest):
    y = drop(rl.ones(*drawn, *rest)).numpy().reshape(*drawn, -1)
    assert (y == y[..., :1]).all()
    assert all(np.ptp(y, axis).any() for axis in range(len(drawn)))


def test_attention_drops_weights_after_the_softmax():
    with sdpa_kernel([SDPBackend.MATH, SDPBackend.FLASH_ATTENTION]):
        y = F.scaled_dot_product_attention(rl.zeros(50, 2), rl.zeros(4, 2), rl.eye(4), None, 0.5)
    assert set(y.flatten().tolist()) == {0, 0.5}


def test_hard_gumbel_draws_follow_the_softmax_with_the_soft_gradient():
    shares = np.array([0.1, 0.6, 0.3], np.float32)
    results = []
    for hard in (False, True):
        rl.manual_seed(0)
        logits = rl.tensor(np.log(shares), requires_grad=True)
        draws = F.gumbel_softmax(logits.expand(10000, 3), 0.5, hard)
        draws[:, 0].mean().backward()
        results.append(logits.grad.tolist())
    assert set(draws.flatten().tolist()) == {0, 1}
    np.testing.assert_allclose(draws.mean(0).tolist(), shares, atol=0.02)  # 4 standard errors
    assert results[0] == results[1] and results[0][0] > 0
