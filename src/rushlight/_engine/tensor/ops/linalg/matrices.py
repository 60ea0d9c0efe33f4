"""What the routines of linear algebra share: checks on their operands, and calls to NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ....core import dtypes
from ....core.errors import DTypeError, ShapeError
from ....core.layout import Layout, layout
from ...tensor import Tensor
from ..creation import eye


class LinAlgError(RuntimeError):
    """A matrix lacks what a routine needs of it, such as an inverse."""


def check_matrices(name: str, x: Tensor, square: bool = False) -> None:
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        needed = "square matrices" if square else "matrices"
        raise ShapeError(f"linalg.{name}: needs one or a batch of {needed}, but got {x._layout}.")
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise DTypeError(f"linalg.{name}: needs float32 or float64 elements, but got {x.dtype}.")


def per_matrix(x: Layout, *shapes: tuple[int, ...]) -> tuple[Layout, ...]:
    """The layouts of results that have these shapes for each matrix of `x`."""
    return tuple(layout(x.dtype, (*x.shape[:-2], *shape)) for shape in shapes)


def explaining(message: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Raise `LinAlgError` with this message where NumPy gives up."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arrays: np.ndarray, **settings: Any) -> Any:
            try:
                return function(*arrays, **settings)
            except np.linalg.LinAlgError:
                raise LinAlgError(f"linalg.{function.__name__.strip('_')}: {message}") from None

        return call

    return decorate


def identity_like(x: Tensor) -> Tensor:
    return eye(x.shape[-1], dtype=x.dtype, device=x.device)
