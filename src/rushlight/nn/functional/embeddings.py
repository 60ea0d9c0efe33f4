"""From integers to vectors."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.kernels.steps import Combine
from rushlight._engine.tensor.ops.checks import checked
from rushlight._engine.tensor.ops.lookup import put, take
from rushlight.nn.functional._shared import widened

__all__ = ["embedding", "one_hot"]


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


@composite
def _one_hot(labels: Tensor, *, classes: int) -> Tensor:
    message = "one_hot: every class must be at least 0, and below num_classes."
    labels = checked(labels, (labels >= 0) & (labels < classes), message)
    return (labels.unsqueeze(-1) == rl.arange(classes)).long().contiguous()


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, a row of zeros with a one there. By default, the largest label is last."""
    if tensor.dtype is not rl.int64:
        raise DTypeError(f"one_hot: labels must be int64, but are {tensor.dtype}. Use .long().")
    if num_classes == -1 and tensor.numel():
        num_classes = max(int(tensor.max()), 0) + 1
    if num_classes < 1:
        raise ShapeError(f"one_hot: {tensor._layout} labels need a positive num_classes.")
    return _one_hot(tensor, classes=num_classes)
