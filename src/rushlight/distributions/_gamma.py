"""Draws from the gamma distribution that can be differentiated by its shape parameter."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.exchange import values_of
from rushlight._engine.tensor.ops.generator import claim
from rushlight.autograd.function import Function, once_differentiable


@composite
def log_draw_slope(shape: Tensor, draw: Tensor, nodes: Tensor, weights: Tensor) -> Tensor:
    """How fast `log(draw)` moves with a `shape` of at least 1, if its quantile stays the same.

    That is the integral of `(log t - digamma(shape)) * pdf(t)` from `draw` to either end, over
    `draw * pdf(draw)`. It is taken in `log t`, towards the end on which its sign does not change.
    """
    shape, draw = shape.unsqueeze(-1), draw.unsqueeze(-1)
    excess = draw.log() - shape.digamma()
    up, down = (30 / draw + 8 * draw.rsqrt()).log1p(), -30 / shape - 8 * shape.rsqrt()
    reach = rl.where(excess > 0, up, down)  # the density has fallen by exp(-30) there
    steps = reach * (nodes + 1) / 2
    density = (shape * steps - draw * steps.expm1()).exp()
    return ((excess + steps) * density * weights * reach / 2).sum(-1)


class _LogDraw(Function):
    @staticmethod
    def forward(ctx: Any, shape: Tensor) -> Tensor:
        seed = [each % 2**64 for each in claim(None, 1)]
        draw = rl.tensor(
            np.random.default_rng(seed).standard_gamma(values_of(shape)),
            dtype=shape.dtype,
            device=shape.device,
        )
        ctx.save_for_backward(shape, draw)
        return draw.log()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        rule = map(grad.new_tensor, np.polynomial.legendre.leggauss(32))
        return grad * log_draw_slope(*ctx.saved_tensors, *rule)


def log_gamma_draws(shape: Tensor) -> Tensor:
    """The float64 logarithm of a draw for each element. The draw itself can underflow."""
    shape = shape.double()
    # A draw for `shape + 1`, times a uniform number to the power `1 / shape`, is one for `shape`.
    boosted = _LogDraw.apply(shape + 1)
    uniform = rl.rand(shape.shape, dtype=rl.float64, device=shape.device)
    return boosted + (-uniform).log1p() / shape
