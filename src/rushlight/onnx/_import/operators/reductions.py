"""Reductions, running totals and rankings."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import extremes
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.table import Fixed, Flag, Ints, operator

Reduction = Callable[[Tensor, Ints, bool], Tensor]


def _reduction(name: str, function: Reduction) -> None:
    @operator(name)
    def reduce(
        x: Tensor, axes: Ints | None = None, *, keepdims: Flag = 1, noop_with_empty_axes: Flag = 0
    ) -> Tensor:
        if axes or (x.ndim and not noop_with_empty_axes):
            return function(x, axes or tuple(range(x.ndim)), bool(keepdims)).to(x.dtype)
        return function(x.unsqueeze(0), (0,), False).to(x.dtype)  # each element by itself


def _real(x: Tensor) -> Tensor:
    return widened(x) if x.is_floating_point() else x.double()


def _mean(x: Tensor, dims: Ints, keep: bool) -> Tensor:
    return (x if x.is_floating_point() else x.double()).mean(dims, keep)


def _product(x: Tensor, dims: Ints, keep: bool) -> Tensor:
    x = widened(x)
    for dim in dims:
        x = x.prod(dim, keepdim=True)
    return x if keep else x.squeeze(dims)


def _extreme(function: Reduction, of_nothing: int) -> Reduction:
    def reduce(x: Tensor, dims: Ints, keep: bool) -> Tensor:
        if x.numel():
            return function(x, dims, keep)
        return x.new_full(x.sum(dims, keep).shape, extremes(x.dtype)[of_nothing])

    return reduce


_reduction("ReduceSum", rl.sum)
_reduction("ReduceMean", _mean)
_reduction("ReduceProd", _product)
_reduction("ReduceMax", _extreme(rl.amax, 0))
_reduction("ReduceMin", _extreme(rl.amin, 1))
_reduction("ReduceL1", lambda x, dims, keep: x.abs().sum(dims, keep))
_reduction("ReduceL2", lambda x, dims, keep: rl.linalg.vector_norm(_real(x), 2, dims, keep))
_reduction("ReduceSumSquare", lambda x, dims, keep: widened(x).square().sum(dims, keep))
_reduction("ReduceLogSum", lambda x, dims, keep: _real(x).sum(dims, keep).log())
_reduction("ReduceLogSumExp", lambda x, dims, keep: _real(x).logsumexp(dims, keep))


def _position(name: str, function: Callable[[Tensor, int, bool], Tensor]) -> None:
    @operator(name)
    def locate(
        x: Fixed, *, axis: int = 0, keepdims: Flag = 1, select_last_index: Flag = 0
    ) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - function(x.flip(axis), axis, bool(keepdims))
        return function(x, axis, bool(keepdims))


_position("ArgMax", rl.argmax)
_position("ArgMin", rl.argmin)


def _running(name: str, function: Callable[[Tensor, int], Tensor], start: int) -> None:
    @operator(name)
    def scan(x: Tensor, axis: int, *, exclusive: Flag = 0, reverse: Flag = 0) -> Tensor:
        x = x.flip(axis) if reverse else x
        if exclusive and x.shape[axis]:
            first = rl.full_like(x.narrow(axis, 0, 1), start)
            x = rl.cat((first, x.narrow(axis, 0, x.shape[axis] - 1)), axis)
        result = function(x, axis).to(x.dtype)
        return result.flip(axis) if reverse else result


_running("CumSum", rl.cumsum, 0)
_running("CumProd", rl.cumprod, 1)


@operator("LogCumSumExp")
def log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    return x.logcumsumexp(axis)


@operator("TopK")
def top_k(
    x: Tensor, k: int, *, axis: int = -1, largest: Flag = 1, sorted: Flag = 1
) -> tuple[Tensor, ...]:
    return tuple(x.topk(k, axis, bool(largest)))  # any order will do if they need not be sorted
