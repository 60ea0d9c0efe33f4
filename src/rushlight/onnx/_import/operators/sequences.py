"""Sequences, which are lists of tensors, and optional values, which may be None."""

from __future__ import annotations

from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import dtype as DType
from rushlight.onnx._import.graph import Port
from rushlight.onnx._import.table import Flag, IntOrInts, Place, operator

Tensors = list[Tensor]


@operator("SequenceEmpty", place=Place.DEVICE)
def sequence_empty(*, dtype: DType | None = None) -> Tensors:
    return []


@operator("SequenceConstruct", place=Place.DEVICE)
def sequence_construct(*tensors: Tensor) -> Tensors:
    return list(tensors)


@operator("SequenceLength", place=Place.MEASURES)
def sequence_length(sequence: Tensors) -> int:
    return len(sequence)


@operator("SequenceAt")
def sequence_at(sequence: Tensors, position: int) -> Tensor:
    return sequence[position]


@operator("SequenceInsert")
def sequence_insert(sequence: Tensors, tensor: Tensor, position: int | None = None) -> Tensors:
    at = len(sequence) if position is None else position
    if abs(at) > len(sequence):
        raise IndexError(f"SequenceInsert: a sequence of {len(sequence)} has no position {at}.")
    return [*sequence[:at], tensor, *sequence[at:]]


@operator("SequenceErase")
def sequence_erase(sequence: Tensors, position: int | None = None) -> Tensors:
    rest = list(sequence)
    del rest[-1 if position is None else position]
    return rest


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: Tensors, *, axis: int, new_axis: Flag = 0) -> Tensor:
    return rl.stack(sequence, axis) if new_axis else rl.cat(sequence, axis)


@operator("SplitToSequence", place=Place.DEVICE)
def split_to_sequence(
    x: Tensor, split: IntOrInts | None = None, *, axis: int = 0, keepdims: Flag = 1
) -> Tensors:
    if split is None:
        return list(x.split(1, axis) if keepdims else x.unbind(axis))
    return list(x.split(split if isinstance(split, int) else list(split), axis))


@operator("Optional", place=Place.DEVICE)
def optional(value: Any = None, *, type: Port | None = None) -> Any:
    return value


@operator("OptionalHasElement", place=Place.MEASURES)
def optional_has_element(value: Any = None) -> bool:
    return value is not None


@operator("OptionalGetElement", place=Place.DEVICE)
def optional_get_element(value: Any) -> Any:
    if value is None:
        raise ValueError("OptionalGetElement: the value is absent.")
    return value
