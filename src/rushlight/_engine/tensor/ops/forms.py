"""Derives the in-place and operator forms of a function, so that each operation is written once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol

import numpy as np

from ..dispatch import Op, composite
from ..exchange import as_tensor
from ..tensor import Number, Tensor

P = ParamSpec("P")
Operand = Tensor | Number
Operator = Callable[[Any, Any], Tensor]
_OPERAND_TYPES = Tensor, float, int, np.number, np.bool_


def in_place(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """The method that writes `function`'s result over its first operand."""
    with_out: Callable[..., Tensor] = function

    @functools.wraps(function)
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return with_out(self, *args, out=self, **kwargs)

    method.__name__ += "_"
    method.__doc__ = f"`{function.__name__}`, in place."
    return method  # type: ignore[return-value]


def in_place_binary(function: Callable[P, Tensor], op: Op[Tensor]) -> Callable[P, Tensor]:
    """`in_place`, for a `function` that is `op` unless it gets more than two arguments."""
    general: Callable[..., Tensor] = in_place(function)

    @functools.wraps(general)
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if kwargs or len(args) != 1:
            return general(self, *args, **kwargs)
        return op.update(self, args[0])

    return method  # type: ignore[return-value]


def operator(function: Callable[..., Tensor], reflected: bool = False) -> Operator:
    """The special method for `self <op> other`, or if `reflected` for `other <op> self`."""

    def method(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, _OPERAND_TYPES):
            if not isinstance(other, np.ndarray):
                return NotImplemented
            other = as_tensor(other, device=self.device)
        return function(other, self) if reflected else function(self, other)

    return method


def operators(function: Callable[..., Tensor]) -> tuple[Operator, Operator, Operator]:
    """The plain, the reflected and the augmented form, as in `a + b`, `1 + b` and `a += b`."""
    return operator(function), operator(function, reflected=True), operator(in_place(function))


@composite
def _out(result: Tensor) -> Tensor:
    return result


def written(out: Tensor | None, result: Tensor) -> Tensor:
    """Honour `out=` for a result that has been computed already."""
    return result if out is None else _out.into(out, result)


class Unary(Protocol):
    """A function of one tensor, which is also a method."""

    __name__: str

    def __call__(self, input: Tensor, *, out: Tensor | None = None) -> Tensor: ...
    def __get__(self, instance: Any, owner: Any = None) -> Callable[[], Tensor]: ...


class Binary(Protocol):
    """A function of two operands, which is also a method."""

    __name__: str

    def __call__(self, input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor: ...
    def __get__(self, instance: Any, owner: Any = None) -> Callable[[Operand], Tensor]: ...


def unary(op: Op[Tensor], doc: str) -> Unary:
    """The public function for an operation on one tensor."""

    def function(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return op(input) if out is None else op.into(out, input)

    return _named(function, op.name, doc)


def binary(op: Op[Tensor], doc: str) -> Binary:
    """The public function for an operation on two operands."""

    def function(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        return op(input, other) if out is None else op.into(out, input, other)

    return _named(function, op.name, doc)


def _named(function: Callable[..., Tensor], name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "rushlight"  # where pickle will look for it
    return function
