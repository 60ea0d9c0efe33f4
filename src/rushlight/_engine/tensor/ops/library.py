"""Operations that are not worth a kernel, and call NumPy between a program's native segments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ...core.layout import Layout, layout
from ...kernels.expressions import View
from ...kernels.steps import LibraryCall, Step
from ..dispatch import Primitive


class Library(Primitive):
    """`function(*arrays, **settings)` returns a tuple of arrays, with the layouts of `infer`.

    Both must treat leading dimensions as a batch, so a setting that names a dimension counts from
    the end. The arrays are only lent, and must not be changed. For a GPU they are copied to main
    memory and back, unless there is a function `on_gpu`, which takes CuPy's arrays instead.
    """

    on_gpu: Callable[..., Any] | None = None

    def __init__(
        self, function: Callable[..., Any], infer: Callable[..., Layout | tuple[Layout, ...]]
    ) -> None:
        super().__init__(function.__name__.strip("_"))
        self.function, self.infer = function, infer
        parameters = inspect.signature(function).parameters.values()
        self.operands = sum(each.kind is not each.KEYWORD_ONLY for each in parameters)

    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def lower(self, *views: View, **settings: Any) -> list[Step]:
        return self._calling(functools.partial(self.function, **settings), views, True)

    def lower_on_gpu(self, *views: View, **settings: Any) -> list[Step]:
        if self.on_gpu is None:
            return self.lower(*views, **settings)
        return self._calling(functools.partial(self.on_gpu, **settings), views, False)

    def _calling(self, call: Callable[..., Any], views: Sequence[View], numpy: bool) -> list[Step]:
        return [LibraryCall(call, views[-self.operands :], views[: -self.operands], numpy)]

    def batch(self, *operands: Any, **settings: Any) -> Any:
        return self(*operands, **settings)


def like_last(*operands: Layout, **_: Any) -> Layout:
    """An `infer` for one result, with the type and the shape of the last operand."""
    return layout(operands[-1].dtype, operands[-1].shape)


def library(
    infer: Callable[..., Layout | tuple[Layout, ...]],
) -> Callable[[Callable[..., Any]], Library]:
    """Make a NumPy function an operation. See `Library`."""
    return lambda function: Library(function, infer)
