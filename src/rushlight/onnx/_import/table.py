"""The table of operators. A function's signature says all that the importer needs to know of one.

Inputs are its positional parameters and attributes its keywords. What was an attribute in an older
opset and is an input now is one parameter that can be given either way. Annotations matter:

- `Tensor`, `Weight`, `Fixed` and `list[Tensor]` arrive as they are;
- `int`, `float`, `bool`, `Ints`, `Floats` and `IntOrInts` are settings: Python values;
- `Operand` is a number if it is a 0-d constant, and a tensor otherwise;
- `DType` is given by its number, and `Literal` lists the values that are supported.

A first parameter `run` gets the call in progress. A keyword `wanted` says of each output whether
anything uses it, and a keyword `node` gets a name that no other node has.
"""

from __future__ import annotations

import enum
import functools
import inspect
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from rushlight._engine.api import Generator, Tensor
from rushlight._engine.core.dtypes import dtype as DType

NEWEST_OPSET = 29

Ints = tuple[int, ...]
Floats = tuple[float, ...]
IntOrInts = Annotated[int | Ints, "as the tensor has no dimension or one"]
Flag = Literal[0, 1]
Wanted = tuple[bool, ...]
Weight = Annotated[Tensor, "learned, however small it is"]
Fixed = Annotated[Tensor, "never learned"]
Operand = Annotated[Tensor | float, "a number where it can be"]
F = TypeVar("F", bound=Callable[..., Any])


class Run(dict[Any, Any]):
    """One call of a model: its values by name, and what else an operator may depend on."""

    __slots__ = ("device", "float32", "generators", "training")
    device: Any
    float32: DType
    """What the file's float32 is in the module, which may have been converted."""
    generators: dict[Any, Generator]
    training: bool


class Slot(enum.Enum):
    """How an input is handed to its operator."""

    TENSOR = enum.auto()
    WEIGHT = enum.auto()
    FIXED = enum.auto()
    OPERAND = enum.auto()
    NUMBER = enum.auto()
    NUMBERS = enum.auto()
    NUMBER_OR_NUMBERS = enum.auto()

    @property
    def is_setting(self) -> bool:
        return self in (Slot.NUMBER, Slot.NUMBERS, Slot.NUMBER_OR_NUMBERS)


_SLOTS: dict[Any, Slot] = {
    Weight: Slot.WEIGHT,
    Fixed: Slot.FIXED,
    Operand: Slot.OPERAND,
    IntOrInts: Slot.NUMBER_OR_NUMBERS,
    **dict.fromkeys((int, float, bool), Slot.NUMBER),
    **dict.fromkeys((Ints, Floats), Slot.NUMBERS),
}


class Place(enum.Enum):
    """Where an operator runs."""

    ANYWHERE = "on the host if all its tensors are there"
    DEVICE = "never on the host: it has state, or results that are not tensors"
    MEASURES = "reads no values, and returns Python integers for the host"


class Operator:
    """An operator from the opset `since` on, until another version takes over."""

    def __init__(
        self,
        name: str,
        since: int,
        function: Callable[..., Any],
        place: Place,
        defaults: dict[str, Any],
    ) -> None:
        self.name, self.since, self.function = name, since, function
        self.place, self.defaults = place, defaults

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.name, self.since)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def takes_run(self) -> bool:
        return "run" in self.signature.parameters

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        """The annotations, less any `| None`."""
        hints = typing.get_type_hints(self.function, include_extras=True)
        for name, hint in list(hints.items()):
            if typing.get_origin(hint) is typing.Unpack:
                hints |= typing.get_type_hints(*typing.get_args(hints.pop(name)))
        return {name: _required(hint) for name, hint in hints.items()}

    @functools.cached_property
    def _slots(self) -> list[Slot]:
        return [
            _SLOTS.get(self.hints[name], Slot.TENSOR)
            for name, each in self.signature.parameters.items()
            if each.kind < each.KEYWORD_ONLY and name != "run"
        ]

    def slot(self, position: int) -> Slot:
        return self._slots[min(position, len(self._slots) - 1)]  # the last may be variadic

    def is_dtype(self, attribute: str) -> bool:
        return self.hints.get(attribute) is DType

    def choices(self, attribute: str) -> tuple[Any, ...]:
        """The supported values of an attribute or of each of its items, if they can be listed."""
        hint = self.hints[attribute]
        if typing.get_origin(hint) is tuple:
            hint = typing.get_args(hint)[0]
        return typing.get_args(hint) if typing.get_origin(hint) is Literal else ()


def _required(hint: Any) -> Any:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return typing.get_args(hint)[0]
    return hint


OPERATORS: dict[str, list[Operator]] = {}


def operator(
    name: str, since: int = 1, place: Place = Place.ANYWHERE, **defaults: Any
) -> Callable[[F], F]:
    """Enter a function into the table, with any `defaults` that are particular to this version."""

    def enter(function: F) -> F:
        OPERATORS.setdefault(name, []).append(Operator(name, since, function, place, defaults))
        return function

    return enter


def unary(name: str, function: Callable[[Tensor], Tensor], since: int = 1) -> None:
    """Enter a function of one tensor."""

    @operator(name, since)
    def apply(x: Tensor) -> Tensor:
        return function(x)


def binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    """Enter a function of two tensors."""

    @operator(name)
    def apply(a: Tensor, b: Tensor) -> Tensor:
        return function(a, b)


def find(name: str, opset: int) -> Operator | None:
    """The version of an operator that holds in `opset`."""
    versions = [each for each in OPERATORS.get(name, ()) if each.since <= opset]
    return max(versions, key=lambda each: each.since, default=None)
