"""Reads `dynamic_axes` and `dynamic_shapes`: which extents vary, and what they are called."""

from __future__ import annotations

import dataclasses
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from rushlight._engine.core.trees import leaves
from rushlight._engine.tensor.tensor import Tensor


@dataclasses.dataclass(frozen=True)
class Dim:
    """A dynamic axis for `dynamic_shapes`. The graph need only be right from `min` to `max`.

    Axes of one name are equally long. `min` is 1 by default. `Dim.DYNAMIC` and `Dim.AUTO` are
    dynamic axes without a name, and `Dim.STATIC` is None.
    """

    name: str
    _: dataclasses.KW_ONLY
    min: int | None = None
    max: int | None = None

    DYNAMIC: ClassVar[Dim]
    AUTO: ClassVar[Dim]
    STATIC: ClassVar[None] = None


Dim.DYNAMIC = Dim.AUTO = Dim("")
Marks = dict[int, Dim]
"""The dynamic dimensions of one tensor."""


@dataclasses.dataclass
class Axis:
    """One size that varies, and where it appears, as pairs of an input's number and a dimension."""

    name: str
    example: int
    least: int
    most: float
    places: list[tuple[int, int]]


def marks_for(name: str, ndim: int, given: Any) -> Marks:
    """`given` maps dimensions to names or `Dim`s, or has one entry for each dimension."""
    if isinstance(given, (list, tuple)) and len(given) == ndim:
        given = dict(enumerate(given))
    if not isinstance(given, Mapping | None):
        raise ValueError(f"onnx.export: {given!r} does not describe the {ndim} axes of {name!r}.")
    marks = {}
    for dim, mark in (given or {}).items():
        if not -ndim <= operator.index(dim) < ndim:
            raise ValueError(f"onnx.export: {name!r} has {ndim} axes, so no axis {dim}.")
        if not isinstance(mark, str | Dim | int | None):
            raise TypeError(
                f"onnx.export: an axis of {name!r} needs a name or a Dim, not {mark!r}."
            )
        if isinstance(mark, str | Dim):
            mark = Dim(mark) if isinstance(mark, str) else mark
            marks[dim % ndim] = dataclasses.replace(mark, name=mark.name or f"{name}_{dim % ndim}")
    return marks


def from_dynamic_axes(given: Mapping[str, Any], name: str) -> Any:
    """What `marks_for` needs. Here a list holds the numbers of the dynamic axes."""
    listed = given.get(name, {})
    return listed if isinstance(listed, Mapping) else dict.fromkeys(listed, Dim.DYNAMIC)


def from_dynamic_shapes(
    given: Any, forward: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    """What `marks_for` needs, for each tensor among the arguments."""
    if isinstance(given, Mapping):
        named = inspect.signature(forward).bind_partial(*args).arguments
        return _for_each_tensor(given, {**named, **kwargs})
    return _for_each_tensor(given, [*args, *kwargs.values()])


def _for_each_tensor(given: Any, tree: Any) -> list[Any]:
    if isinstance(tree, Tensor) or given is None:
        return [given for each in leaves(tree) if isinstance(each, Tensor)]
    if dataclasses.is_dataclass(tree):
        tree = {each.name: getattr(tree, each.name) for each in dataclasses.fields(tree)}
    if isinstance(tree, Mapping) and isinstance(given, Mapping) and given.keys() <= tree.keys():
        return [x for key, each in tree.items() for x in _for_each_tensor(given.get(key), each)]
    members = list(tree.values()) if isinstance(tree, Mapping) else tree
    if all(isinstance(x, list | tuple) for x in (given, members)) and len(given) == len(members):
        return [x for pair in zip(given, members, strict=True) for x in _for_each_tensor(*pair)]
    needed = f"the keys {list(tree)}" if isinstance(tree, Mapping) else "the arguments"
    raise ValueError(f"onnx.export: {given!r} in dynamic_shapes does not mirror {needed}.")


def gathered(inputs: Sequence[Tensor], marks: Sequence[Marks]) -> list[Axis]:
    """One axis for each name."""
    axes: dict[str, Axis] = {}
    for number, (tensor, own) in enumerate(zip(inputs, marks, strict=True)):
        for dim, mark in own.items():
            size = tensor.shape[dim]
            axis = axes.setdefault(mark.name, Axis(mark.name, size, min(size, 1), math.inf, []))
            axis.least = axis.least if mark.min is None else mark.min
            axis.most = axis.most if mark.max is None else mark.max
            axis.places.append((number, dim))
            if size != axis.example:
                raise ValueError(
                    f"onnx.export: the axes named {axis.name!r} must be equally long, but in the "
                    f"example they are {axis.example} and {size}."
                )
            if not 0 <= axis.least <= size <= axis.most:
                raise ValueError(f"onnx.export: the example's size of {size} is outside {mark}.")
    return list(axes.values())
