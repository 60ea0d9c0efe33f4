"""Lengths, angles and distances of vectors, and the losses with a margin that are built on them."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.layout import result_type
from rushlight._engine.core.shapes import Ints, integers
from rushlight._engine.tensor.autocast import on_gpu, raised
from rushlight.nn.functional._losses import chosen_reduction, reduced
from rushlight.nn.functional._shared import widened
from rushlight.nn.functional.smooth_activation import logsigmoid

__all__ = [
    "cosine_embedding_loss", "cosine_similarity", "hinge_embedding_loss", "margin_ranking_loss",
    "normalize", "pairwise_distance", "soft_margin_loss", "triplet_margin_loss",
]  # fmt: skip


@composite
def _normalize(x: Tensor, eps: Tensor, *, p: float, dims: Ints | None) -> Tensor:
    values = widened("normalize", x)
    return (values / values.norm(p, dims, True).clamp_min(eps)).to(x.dtype)


@on_gpu(raised)
def normalize(
    input: Tensor,
    p: float = 2.0,
    dim: int | Ints | None = 1,
    eps: float = 1e-12,
    out: Tensor | None = None,
) -> Tensor:
    """Divide each vector along `dim` by its `p`-norm, or by `eps` if that is larger."""
    return _normalize.into(out, input, eps, p=p, dims=None if dim is None else integers((dim,)))


@composite
def _cosine_similarity(x1: Tensor, x2: Tensor, eps: Tensor, *, dim: int) -> Tensor:
    def direction(x: Tensor) -> Tensor:
        length = x.norm(2, dim, True)
        return x / (length + (length.clamp_min(eps) - length).detach())

    of = result_type([x1._layout, x2._layout])
    first, second = rl.broadcast_tensors(
        *[widened("cosine_similarity", x.to(of)) for x in (x1, x2)]
    )
    return (direction(first) * direction(second)).sum(dim).to(of)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. Lengths count as at least `eps`."""
    if eps < 0:
        raise RuntimeError(f"cosine_similarity: eps must not be negative, but is {eps}.")
    return _cosine_similarity(x1, x2, eps, dim=dim)


@composite
def _pairwise_distance(x1: Tensor, x2: Tensor, eps: Tensor, *, p: float, keepdim: bool) -> Tensor:
    return (x1 - x2 + eps).norm(p, -1, keepdim)


@on_gpu(raised)
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return _pairwise_distance(x1, x2, float(eps), p=p, keepdim=keepdim)


def _check_ranks(name: str, *operands: Tensor) -> None:
    if len({each.ndim for each in operands}) > 1:
        found = ", ".join(str(tuple(each.shape)) for each in operands)
        raise ShapeError(f"{name}: needs equally many dimensions in each input, but got {found}.")


@composite
def _cosine_embedding_loss(
    x1: Tensor, x2: Tensor, target: Tensor, margin: Tensor, *, reduction: str
) -> Tensor:
    if target.ndim > 1 or not x1.ndim == x2.ndim == target.ndim + 1:
        raise ShapeError(
            "cosine_embedding_loss: needs inputs (N, D) and a target (N,), or (D,) and (), but got "
            f"{tuple(x1.shape)}, {tuple(x2.shape)} and {tuple(target.shape)}."
        )
    squares = ((x1 * x1).sum(-1) + 1e-12) * ((x2 * x2).sum(-1) + 1e-12)
    cosine = (x1 * x2).sum(-1) / squares.sqrt()
    apart = (cosine - margin).clamp_min(0).where(target == -1, 0)
    return reduced(rl.where(target == 1, 1 - cosine, apart), reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` for pairs whose target is 1, and its excess over `margin` for those with -1."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _cosine_embedding_loss(input1, input2, target, float(margin), reduction=reduction)


@composite
def _triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Tensor,
    eps: Tensor,
    *,
    p: float,
    swap: bool,
    reduction: str,
) -> Tensor:
    def distance(x1: Tensor, x2: Tensor) -> Tensor:
        return _pairwise_distance(x1, x2, eps, p=p, keepdim=False)

    _check_ranks("triplet_margin_loss", anchor, positive, negative)
    far = distance(anchor, negative)
    far = far.minimum(distance(positive, negative)) if swap else far
    return reduced((margin + distance(anchor, positive) - far).clamp_min(0), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far each anchor is from being `margin` nearer to its positive than to its negative.

    With `swap`, the negative is measured from the positive if that is nearer.
    """
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss: margin must be positive, but is {margin}.")
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _triplet_margin_loss(
        anchor, positive, negative, float(margin), float(eps), p=p, swap=swap, reduction=reduction
    )


@composite
def _margin_ranking_loss(
    x1: Tensor, x2: Tensor, target: Tensor, margin: Tensor, *, reduction: str
) -> Tensor:
    _check_ranks("margin_ranking_loss", x1, x2, target)
    return reduced((margin - target * (x1 - x2)).clamp_min(0), reduction)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 and -1."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _margin_ranking_loss(input1, input2, target, float(margin), reduction=reduction)


@composite
def _hinge_embedding_loss(x: Tensor, target: Tensor, margin: Tensor, *, reduction: str) -> Tensor:
    margin = margin if x.is_floating_point() else margin.to(x.dtype)
    apart = (margin - x).clamp_min(0).where(target != 1, 0)
    return reduced(x.where(target != -1, 0) + apart, reduction)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance `input` where the target is 1, and its shortfall from `margin` where -1."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _hinge_embedding_loss(input, target, float(margin), reduction=reduction)


@composite
def _soft_margin_loss(x: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    agreement = widened("soft_margin_loss", x) * target.expand_as(x)
    return reduced(-logsigmoid(agreement), reduction).to(x.dtype)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _soft_margin_loss(input, target, reduction=reduction)
