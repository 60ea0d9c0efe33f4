"""Attention, a block of queries at a time, so that the scores of all pairs never exist at once.

The backward pass computes each block's weights again, from one saved number per query. Fusion
runs each sample's blocks while they are in cache. Leading dimensions broadcast.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...core.layout import Layout, dense
from ...kernels.expressions import Rule, View
from ...kernels.rows import attend_singly
from ...kernels.steps import ByRows, Step
from ..dispatch import Primitive, composite
from ..state import local
from ..tensor import Tensor
from .creation import positions
from .generator import claim
from .products import contract
from .random import unit_uniform

_FEW_QUERIES = 4
_GPU_SCORES = 1 << 26
"""How many scores a block may have on a GPU, unless it must drop the ones that the CPU does."""


def _leading_shape(q: Layout, k: Layout, v: Layout, mask: Layout | None = None) -> shapes.Ints:
    if not q.dtype.is_floating_point:
        raise DTypeError(f"attention: needs floating-point operands, but got {q.dtype}.")
    lead = shapes.broadcast("attention", q.shape[:-2], k.shape[:-2], v.shape[:-2])
    scores = (*lead, q.shape[-2], k.shape[-2])
    if mask and shapes.broadcast("attention", scores, mask.shape) != scores:
        raise ShapeError(
            f"attention: the mask is {mask}, but must broadcast to the scores, {scores}."
        )
    return lead


def _follows_query(q: Layout, k: Layout, v: Layout) -> bool:
    """Whether PyTorch's result has the query's strides, which callers rely on to `view` it."""
    return q.ndim == 4 and v.shape[-1] == q.shape[-1] and k.shape[:2] == v.shape[:2] == q.shape[:2]


class _Blocks:
    """The blocks of queries, the keys that each may see, and what is done to its scores."""

    def __init__(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        scale: Tensor,
        dropout: Sequence[Tensor],
        is_causal: bool,
    ) -> None:
        self.lead = _leading_shape(*[x._layout for x in (q, k, v, mask) if x is not None])
        self.q, self.scale, self.dropout, self.is_causal = q, scale, dropout, is_causal
        self.queries, self.keys = q.shape[-2], k.shape[-2]
        self.mask = None if mask is None else mask.expand(*self.lead, self.queries, self.keys)
        self.size = 64 if is_causal and self.queries <= 512 else 128
        if q.is_cuda and not dropout:  # launches cost more there than cache misses
            self.size = max(self.size, _GPU_SCORES // (math.prod(self.lead) * self.keys or 1))
        self.dtype = dtypes.arithmetic(q.dtype)
        self.k_columns = self.columns(k)

    def columns(self, x: Tensor) -> Tensor:
        """`x` transposed: in memory too, if several blocks would each have to do that."""
        return x.mT.contiguous() if self.queries > self.size else x.mT

    def __iter__(self) -> Iterator[tuple[slice, slice]]:
        """Last block first, since that sees all the keys that any does."""
        for start in reversed(range(0, self.queries, self.size)):
            end = min(start + self.size, self.queries)
            yield slice(start, end), slice(0, min(end, self.keys) if self.is_causal else self.keys)

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = (each.to(self.q.dtype).expand(*self.lead, -1, -1) for each in (a, b))
        return contract(a, b, None, batch=len(self.lead), unrounded=True)

    def scores(self, rows: slice, seen: slice) -> Tensor:
        scores = self.product(self.q[..., rows, :], self.k_columns[..., seen]) * self.scale
        if self.mask is not None:
            mask = self.mask[..., rows, seen]
            scores = scores.where(mask, -math.inf) if mask.dtype is dtypes.bool_ else scores + mask
        if self.is_causal:
            scores = scores.where(
                positions(seen.stop) <= positions(rows.stop)[rows, None], -math.inf
            )
        return scores

    def dropped(self, rows: slice, *values: Tensor) -> Sequence[Tensor]:
        """The values after dropout, with the same ones dropped whenever `rows` are the same."""
        if not self.dropout:
            return values
        key, start, p, gain = self.dropout
        earlier = math.prod(self.lead) * rows.start * self.keys // 4  # a count draws four words
        survives = unit_uniform(key, start + earlier, values[0].shape, dtypes.float32) >= p
        return [each * survives * gain for each in values]

    def like(self, x: Tensor, of: dtypes.dtype, value: int | None = None) -> Tensor:
        """Room for results that lie as `x` does, so that merging heads takes no copy."""
        order = x._layout.order if x.shape[:-2] == self.lead and x.stride(-1) == 1 else None
        return x._new_like(dense(of, (*self.lead, *x.shape[-2:]), order), value)


@composite
def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: Tensor,
    *dropout: Tensor,
    is_causal: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and each query's highest score and total weight. There must be keys and queries.

    `dropout` is empty, or what `claim` gave for all the scores, the probability and the gain.
    """
    blocks = _Blocks(q, k, v, mask, scale, dropout, is_causal)
    is_alike = _follows_query(q._layout, k._layout, v._layout) and not dropout
    result = (
        blocks.like(q, q.dtype)
        if is_alike
        else q.new_empty(*blocks.lead, blocks.queries, v.shape[-1])
    )
    peaks, shares = (
        q.new_empty(*blocks.lead, blocks.queries, 1, dtype=blocks.dtype) for _ in range(2)
    )
    for rows, seen in blocks:
        scores = blocks.scores(rows, seen)
        # A query that may see no key gets zeros, where a plain softmax would give NaN.
        peak = scores.detach().amax(-1, True).clamp_min(dtypes.finfo(blocks.dtype).min)
        weights = (scores - peak).exp()
        share = weights.sum(-1, True).clamp_min(0.5).reciprocal()
        result[..., rows, :] = (
            blocks.product(blocks.dropped(rows, weights)[0], v[..., seen, :]) * share
        )
        peaks[..., rows, :], shares[..., rows, :] = peak, share
    return result, peaks, shares


@attend.define_vjp
def _attend_vjp(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: Tensor,
    dropout: Sequence[Tensor],
    out: Tensor,
    extras: Sequence[Tensor],
    needs: Sequence[bool],
    is_causal: bool,
) -> tuple[Tensor | None, ...]:
    blocks, (peaks, shares) = _Blocks(q, k, v, mask, scale, dropout, is_causal), extras
    v_columns, unseen = blocks.columns(v), 0 if is_causal and blocks.keys > blocks.queries else None
    to_q = blocks.like(q, q.dtype)
    to_k, to_v = (blocks.like(x, blocks.dtype, unseen) for x in (k, v))
    to_mask = (
        mask.new_zeros((1, 1, *mask.shape)[-max(mask.ndim, 2) :])
        if mask is not None and needs[3]
        else None
    )
    averages = (grad.to(blocks.dtype) * out).sum(-1, True)
    for rows, seen in blocks:
        weights = (blocks.scores(rows, seen) - peaks[..., rows, :]).exp() * shares[..., rows, :]
        kept, to_weights = blocks.dropped(
            rows, weights, blocks.product(grad[..., rows, :], v_columns[..., seen])
        )
        to_scores = weights * (to_weights - averages[..., rows, :])
        to_q[..., rows, :] = blocks.product(to_scores, k[..., seen, :]) * scale
        gather = Tensor.copy_ if rows.stop == blocks.queries else Tensor.add_
        gather(to_k[..., seen, :], blocks.product(to_scores.mT, q[..., rows, :]) * scale)
        gather(to_v[..., seen, :], blocks.product(kept.mT, grad[..., rows, :]))
        if to_mask is not None:
            part = to_mask[
                ...,
                *[
                    x if n > 1 else slice(None)
                    for x, n in zip((rows, seen), to_mask.shape[-2:], strict=True)
                ],
            ]
            part += to_scores.sum_to_size(part.shape)
    return to_q, to_k, to_v, to_mask


@composite
def _attend_in_halves(
    q: Tensor, k: Tensor, v: Tensor, *, scale: float, is_causal: bool
) -> tuple[Tensor, Tensor]:
    """On a GPU: the result, and the logarithm of each query's sum of exponentials."""
    from . import cudnn  # programs for the CPU need none of it

    if found := cudnn.attend(q, k, v, scale, is_causal):
        return found
    result, peaks, shares = attend(q, k, v, None, scale, is_causal=is_causal)
    return result, peaks - shares.log()


@_attend_in_halves.define_vjp
def _in_halves_vjp(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    extras: Sequence[Tensor],
    scale: float,
    is_causal: bool,
) -> Sequence[Tensor | None]:
    from . import cudnn

    (totals,) = extras
    if found := cudnn.attend_backward(q, k, v, out, grad, totals, scale, is_causal):
        return found
    saved, factor = (totals, totals.new_ones(totals.shape)), totals.new_full((), scale)
    return _attend_vjp(grad, q, k, v, None, factor, (), out, saved, (), is_causal)[:3]


class _AttendSingly(Primitive):
    """Attention query by query, with no gradient. As one step, a new length is quick to plan."""

    differentiable = False

    def infer(self, q: Layout, k: Layout, v: Layout, mask: Layout | None, scale: Layout) -> Layout:
        lead = _leading_shape(q, k, v, mask)
        order = None
        if _follows_query(q, k, v) and q.strides[3] == 1:  # the kernel writes whole rows
            order = (*[dim for dim in q.order if dim != 3], 3)
        return dense(dtypes.arithmetic(q.dtype), (*lead, q.shape[-2], v.shape[-1]), order)

    def lower(
        self, out: View, q: View, k: View, v: View, mask: View | None, scale: View
    ) -> list[Step]:
        if 0 in out.shape:
            return []
        rows = out.shape[:-1]

        def for_each_query(x: View) -> View:
            x = x._replace(
                shape=(*x.shape[:-2], 1, *x.shape[-2:]),
                strides=(*x.strides[:-2], 0, *x.strides[-2:]),
            )
            return x.expanded((*rows, *x.shape[-2:]))

        reads = [
            q.expanded((*rows, q.shape[-1])),
            for_each_query(k),
            for_each_query(v),
            scale.expanded(rows),
        ]
        reads += [mask.expanded((*rows, k.shape[-2]))] if mask else []
        return [ByRows(Rule(attend_singly, 2), len(rows), [out], reads)]


_attend_singly = _AttendSingly("attend")


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: float,
    dropout_p: float,
    is_causal: bool,
) -> Tensor:
    if dropout_p:
        scores = (
            math.prod(_leading_shape(q._layout, k._layout, v._layout)) * q.shape[-2] * k.shape[-2]
        )
        gain = 1 / (1 - dropout_p) if dropout_p < 1 else 0.0
        return attend(
            q, k, v, mask, scale, *claim(None, scores), dropout_p, gain, is_causal=is_causal
        )[0]
    if q.is_cuda and q.element_size() == 2 and mask is None:
        return _attend_in_halves(q, k, v, scale=scale, is_causal=is_causal)[0]
    if q.shape[-2] <= _FEW_QUERIES and not (is_causal or q.is_cuda or local.state.transform):
        is_tracked = local.state.grad_enabled and any(
            x is not None and x.requires_grad for x in (q, k, v, mask)
        )
        if (
            not is_tracked
            and q._layout.physical[-1] == k._layout.physical[-1] == v._layout.physical[-1] == 1
        ):
            return _attend_singly(q, k, v, mask, scale).to(q.dtype)
    return attend(q, k, v, mask, scale, is_causal=is_causal)[0]
