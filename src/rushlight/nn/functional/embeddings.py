"""From integers to vectors."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.kernels.steps import Combine
from rushlight._engine.tensor.ops.checks import checked
from rushlight._engine.tensor.ops.lookup import put, take
from rushlight.nn.functional._shared import widened

__all__ = ["embedding", "embedding_bag", "one_hot"]


def _rows(table: Tensor, ids: Tensor) -> Tensor:
    return take(table, ids.unsqueeze(-1), what="embedding")


def _row_totals(values: Tensor, ids: Tensor, rows: int) -> Tensor:
    totals = values.new_zeros(rows, values.shape[-1])
    put(totals, values, ids.unsqueeze(-1), what="embedding", combine=Combine.SUM)
    return totals


@composite
def _embedding(ids: Tensor, table: Tensor, *, padding: int | None, by_frequency: bool) -> Tensor:
    return _rows(table, ids)


@_embedding.define_vjp
def _embedding_vjp(
    grad: Tensor, ids: Tensor, table: Tensor, padding: int | None, by_frequency: bool
) -> tuple[None, Tensor]:
    grad = widened("embedding", grad)
    if padding is not None:
        grad = grad.where(ids.unsqueeze(-1) != padding, 0)
    if by_frequency:
        grad = grad / _rows(_row_totals(grad.new_ones(*ids.shape, 1), ids, len(table)), ids)
    return None, _row_totals(grad, ids, len(table))


@composite
def _shrunk_rows(table: Tensor, ids: Tensor, max_norm: Tensor, *, norm_type: float) -> Tensor:
    rows = widened("embedding", _rows(table, ids))
    norms = rows.norm(norm_type, -1, True)
    return rl.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each index. `(*)` and `(rows, width)` give `(*, width)`.

    The row `padding_idx` gets no gradient. With `max_norm`, the rows that are looked up are first
    shrunk to that norm, in place. `scale_grad_by_freq` averages the gradients of a repeated row.
    """
    if sparse:
        raise NotImplementedError("embedding: there are no sparse gradients; leave sparse off.")
    if weight.ndim != 2:
        raise ShapeError(f"embedding: the weight must be a matrix, but is {weight._layout}.")
    if padding_idx is not None:
        if not -len(weight) <= padding_idx < len(weight):
            raise AssertionError(
                f"embedding: padding_idx={padding_idx} is outside a table of {len(weight)} rows."
            )
        padding_idx %= len(weight)
    if max_norm is not None:
        table = weight.detach()
        shrunk = _shrunk_rows(table, input, float(max_norm), norm_type=norm_type)
        put(table, shrunk, input.unsqueeze(-1), what="embedding")
    return _embedding(input, weight, padding=padding_idx, by_frequency=scale_grad_by_freq)


def _bags(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag that each index belongs to, and how many bags there are."""
    if input.ndim == 2 and offsets is None:
        rows = rl.arange(len(input), device=input.device)
        return rl.repeat_interleave(rows, input.shape[1]), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(
            "embedding_bag: needs a matrix of indices and no offsets, or a vector of each, but got "
            f"{input._layout} and {None if offsets is None else offsets._layout}."
        )
    if offsets.dtype not in (rl.int32, rl.int64) or len(offsets) < include_last_offset:
        raise DTypeError(f"embedding_bag: {offsets._layout} offsets cannot delimit bags.")
    message = "embedding_bag: offsets must start at 0, never fall, and stay within the input."
    ordered = (offsets[:1] == 0).all() & (offsets[1:] >= offsets[:-1]).all()
    starts = checked(offsets, ordered & (offsets <= len(input)), message)
    bags = rl.searchsorted(starts, rl.arange(len(input), device=input.device), right=True) - 1
    return bags.clamp_min(0), len(offsets) - include_last_offset


def _bag_maxima(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """Of equal values the first is taken, and so gets the gradient. An empty bag gives zeros."""
    values, index, none = rows.detach(), bags.unsqueeze(1).expand(rows.shape), len(rows)
    best = values.new_zeros(count, rows.shape[1])
    best = best.scatter_reduce(0, index, values, "amax", include_self=False)
    places = rl.where(
        (values == best[bags]) | values.isnan(),
        rl.arange(none, device=values.device).unsqueeze(1),
        none,
    )
    first = places.new_full(best.shape, none).scatter_reduce(0, index, places, "amin")
    return rl.cat([rows, rows.new_zeros(1, rows.shape[1])]).gather(0, first)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the `embedding` of each bag of indices, as `(bags, width)`.

    A bag is a row of a matrix, or the part of a vector from one of `offsets` to the next.
    `padding_idx` belongs to no bag.
    """
    if mode not in ("sum", "mean", "max") or (mode == "max" and scale_grad_by_freq):
        raise ValueError(
            f"embedding_bag: mode is {mode!r}, but must be 'sum', 'mean' or, without "
            "scale_grad_by_freq, 'max'."
        )
    if weight.ndim != 2:
        raise ValueError(f"embedding_bag: the weight must be a matrix, but is {weight._layout}.")
    (bags, count), ids = _bags(input, offsets, include_last_offset), input.reshape(-1)
    rows = embedding(ids, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    rows = widened("embedding_bag", rows)
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            raise ValueError("embedding_bag: per_sample_weights needs the shape of the input.")
        if mode != "sum":
            raise NotImplementedError("embedding_bag: per_sample_weights needs mode='sum'.")
        rows = rows * per_sample_weights.reshape(-1, 1)
    if padding_idx is not None:  # it goes to a spare bag, as does what follows the last offset
        bags = bags.masked_fill(ids == padding_idx % len(weight), count)
    found = (
        _bag_maxima(rows, bags, count + 1) if mode == "max" else _row_totals(rows, bags, count + 1)
    )
    if mode == "mean":
        found = found / _row_totals(rows.new_ones(len(rows), 1), bags, count + 1).clamp_min(1)
    return found[:count].to(weight.dtype, copy=True)


@composite
def _one_hot(labels: Tensor, *, classes: int) -> Tensor:
    message = "one_hot: every class must be at least 0, and below num_classes."
    labels = checked(labels, (labels >= 0) & (labels < classes), message)
    return (labels.unsqueeze(-1) == rl.arange(classes, device=labels.device)).long().contiguous()


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, a row of zeros with a one there. By default, the largest label is last."""
    if tensor.dtype is not rl.int64:
        raise DTypeError(f"one_hot: labels must be int64, but are {tensor.dtype}. Use .long().")
    if num_classes == -1 and tensor.numel():
        num_classes = max(int(tensor.max()), 0) + 1
    if num_classes < 1:
        raise ShapeError(f"one_hot: {tensor._layout} labels need a positive num_classes.")
    return _one_hot(tensor, classes=num_classes)
