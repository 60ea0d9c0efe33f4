"""Whole Jacobians: a product with a vector, mapped over every vector of a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core import trees
from rushlight.func._derivatives import Argnums, Function
from rushlight.func._mapping import check_options, vmap
from rushlight.func._point import Point


def _over_basis(
    product: Callable[[list[Tensor]], Any], space: Sequence[Tensor], **options: Any
) -> Any:
    """`product` of each unit vector of the space that the tensors span together, stacked."""
    ends = [0]
    for each in space:
        ends.append(ends[-1] + each.numel())

    def of_unit(index: Tensor) -> Any:
        ranges = zip(space, ends, ends[1:], strict=False)
        return product(
            [
                (rl.arange(a, b, device=x.device) == index).to(x.dtype).view(x.shape)
                for x, a, b in ranges
            ]
        )

    return vmap(of_unit, **options)(rl.arange(ends[-1], device=space[0].device))


def _blocks(stacked: Sequence[Tensor], space: Sequence[Tensor], dim: int) -> list[Sequence[Tensor]]:
    return [each.split([x.numel() for x in space], dim) for each in stacked]


def _assembled(point: Point, blocks: Sequence[Sequence[Tensor]]) -> Any:
    """Give a block for each output and each input its shape and its place."""
    rows = [
        [each.reshape(y.shape + x.shape) for each, x in zip(row, point.inputs, strict=True)]
        for row, y in zip(blocks, point.outputs, strict=True)
    ]
    return point.returning(trees.holding(point.value, [trees.holding(point.by, x) for x in rows]))


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """A function for the Jacobian of `func`, computed by rows, `chunk_size` of them at a time.

    For each output and each of the arguments `argnums`, it has the shape of both in turn.

    >>> jacrev(lambda x: x * x.flip(0))(rl.tensor([2.0, 3.0]))
    tensor([[3., 2.],
            [3., 2.]])
    """
    check_options("jacrev", chunk_size=chunk_size)

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        point = Point("jacrev", func, args, kwargs, argnums, has_aux)
        stacked = _over_basis(point.pull_back, point.outputs, chunk_size=chunk_size)
        return _assembled(point, list(zip(*_blocks(stacked, point.outputs, 0), strict=True)))

    return jacobian


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """`jacrev`, computed by columns, which is cheaper where inputs are fewer than outputs.

    `func` runs once. It may draw random numbers if `randomness` is "same".
    """
    check_options("jacfwd", randomness)
    if randomness == "different":
        raise NotImplementedError("jacfwd: all columns come from one call; use randomness='same'.")

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        position = rl.default_generator._position
        point = Point("jacfwd", func, args, kwargs, argnums, has_aux)
        if randomness == "error" and position != rl.default_generator._position:
            raise RuntimeError("jacfwd: the function draws random numbers; pass randomness='same'.")
        stacked = _over_basis(point.linearized(), point.inputs, out_dims=-1)
        return _assembled(point, _blocks(stacked, point.inputs, -1))

    return jacobian


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function for the second derivatives of `func` by the arguments `argnums`."""
    return jacrev(jacrev(func, argnums), argnums)
