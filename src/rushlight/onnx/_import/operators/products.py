"""Matrix products."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.table import Weight, operator, unary

unary("Det", lambda x: rl.det(widened(x)).to(x.dtype))


@operator("MatMul")
def mat_mul(a: Tensor, b: Weight) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Weight,
    c: Weight | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = a.mT if transA and a.ndim > 1 else a, b if transB else b.t()
    if alpha == beta == 1:
        return F.linear(a, b, c)
    product = F.linear(a, b)
    result = product if alpha == 1 else alpha * product
    return (result if c is None or not beta else result + beta * c).to(product.dtype)


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return rl.einsum(equation, *operands).to(operands[0].dtype)
