"""Matrix products and attention."""

from __future__ import annotations

import math
import string
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core import dtypes
from rushlight._engine.tensor.ops import attention, einsum, products
from rushlight.nn.functional.dropouts import _survivors
from rushlight.nn.functional.linear import _linear
from rushlight.onnx._export.nodes import Node, expand, operator, reshape, transpose
from rushlight.onnx._export.rules.registry import PLAIN_FORMS, Call, rule


def _product(a: Node, b: Node, addend: Node | None = None) -> Node:
    if addend and a.ndim == b.ndim == 2 and a.dtype.is_floating_point:
        return operator("Gemm", a, b, addend)
    product = operator("MatMul", a, b)
    return product + addend if addend else product


@rule(_linear)
def _linear_layer(call: Call, x: Node, weight: Node, bias: Node | None) -> Node:
    if x.ndim == weight.ndim == 2 and x.dtype.is_floating_point:
        return operator("Gemm", x, weight, bias, transB=1)
    return _product(x, transpose(weight, range(weight.ndim)[::-1]), bias)


@rule(products._matmul)
def _matmul(call: Call, a: Node, b: Node) -> Node:
    return _product(a, b)


@rule(products.contract)
def _contract(
    call: Call, a: Node, b: Node, addend: Node | None, *, batch: int = 0, depth: int = 1, **_: Any
) -> Node:
    a, b = a.to(call.out.dtype), b.to(call.out.dtype)
    addend = addend and addend.to(call.out.dtype)
    if depth == 1 and a.ndim == b.ndim == batch + 2:
        return _product(a, b, addend)
    lead, inner = a.shape[:batch], math.prod(b.shape[batch : batch + depth])
    rows, columns = math.prod(a.shape[batch : a.ndim - depth]), math.prod(b.shape[batch + depth :])
    product = _product(reshape(a, (*lead, rows, inner)), reshape(b, (*lead, inner, columns)))
    product = reshape(product, call.out.shape)
    return product + addend if addend else product


@rule(einsum._einsum, since=12)
def _einsum(call: Call, *operands: Node, equation: str) -> Node | None:
    """With an ellipsis spelled out and extents of 1 broadcast, which runtimes differ on."""
    inputs, arrow, given = equation.partition("->")
    terms = [
        (einsum._labels(text, x.ndim - len(text.replace("...", ""))), x)
        for text, x in zip(inputs.split(","), operands, strict=True)
    ]
    extents: dict[Any, int] = {}
    for labels, x in terms:
        extents |= {y: n for y, n in zip(labels, x.shape, strict=True) if extents.get(y, 1) == 1}
    if len(extents) > len(string.ascii_lowercase) or not all(labels for labels, _ in terms):
        return None
    letters = dict(zip(extents, string.ascii_lowercase, strict=False))
    output = einsum._output(inputs, given if arrow else None, extents)
    *texts, result = (
        "".join(map(letters.__getitem__, x)) for x in (*[y for y, _ in terms], output)
    )
    full = [expand(x.to(call.out.dtype), [extents[y] for y in labels]) for labels, x in terms]
    return operator("Einsum", *full, equation=f"{','.join(texts)}->{result}")


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: Tensor,
    *dropout: Tensor,
    is_causal: bool,
) -> tuple[Tensor]:
    """All queries at once, where the composite takes a block at a time."""
    attention._leading_shape(*[x._layout for x in (q, k, v, mask) if x is not None])
    wide = dtypes.arithmetic(q.dtype)
    scores = (q.to(wide) * scale) @ k.to(wide).mT
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype is rl.bool else scores + mask
    if is_causal:
        scores = scores.where(~(k._positions(-2).mT > q._positions(-2)), -math.inf)
    weights = scores.softmax(-1)
    if mask is not None:  # a query that may see no key gets zeros
        weights = weights.masked_fill((scores == -math.inf).all(-1, True), 0)
    if dropout:
        key, start, p, gain = dropout
        weights = weights * _survivors(key, start, p, shape=weights.shape, device=q.device) * gain
    return ((weights @ v.to(wide)).to(q.dtype),)


PLAIN_FORMS[attention.attend] = _attend
