"""Memory in the kernel language: pointers and variables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llvmlite import ir

from ..core import dtypes
from ..core.dtypes import dtype
from .values import Operand, Value, llvm_type, type_suffix

if TYPE_CHECKING:
    from .language import Kernel

ADDRESS = ir.PointerType()
_I32 = ir.IntType(32)
_STORED_AS = {
    dtypes.bool_: dtypes.uint8,
    dtypes.float16: dtypes.int16,
    dtypes.bfloat16: dtypes.int16,
}


class Pointer:
    """The address of an element. Lanes that a `mask` leaves out touch no memory, and read zero."""

    __slots__ = ("dtype", "ir", "k", "stored")

    def __init__(self, k: Kernel, address: ir.Value, of: dtype) -> None:
        self.k, self.ir, self.dtype = k, address, of
        self.stored = _STORED_AS.get(of, of)

    def __add__(self, elements: Value | int) -> Pointer:
        if isinstance(elements, int) and elements == 0:
            return self
        offset = self.k.value(elements, dtypes.int64).ir
        moved = self.k.builder.gep(self.ir, [offset], source_etype=llvm_type(self.stored))
        return Pointer(self.k, moved, self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        return (self + index).load()

    def __setitem__(self, index: Value | int, value: Operand) -> None:
        (self + index).store(value)

    @property
    def address(self) -> Value:
        return Value(self.k, self.k.builder.ptrtoint(self.ir, ir.IntType(64)), dtypes.int64)

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        kind = llvm_type(self.stored, lanes)
        if mask is None:
            raw = self.k.builder.load(self.ir, typ=kind, align=self.dtype.itemsize)
        else:
            name = f"llvm.masked.load.{type_suffix(kind)}.p0"
            raw = self.k.call_external(name, kind, self.ir, _I32(1), mask.ir, kind(None))
        return self._decoded(raw, lanes)

    def store(self, value: Operand, mask: Value | None = None) -> None:
        raw = self._encoded(value, 1 if mask is None else mask.lanes)
        if mask is None:
            self.k.builder.store(raw, self.ir, align=self.dtype.itemsize)
        else:
            name = f"llvm.masked.store.{type_suffix(raw.type)}.p0"
            self.k.call_external(name, ir.VoidType(), raw, self.ir, _I32(1), mask.ir)

    def load_aligned(self, count: int) -> list[Value]:
        """Neighbours in one access, at a multiple of their joint size or of 16 bytes."""
        kind, size = llvm_type(self.stored, count), count * self.dtype.itemsize
        raw = self.k.builder.load(self.ir, typ=kind, align=min(size, 16))
        return [
            self._decoded(self.k.builder.extract_element(raw, _I32(x)), 1) for x in range(count)
        ]

    def store_aligned(self, values: list[Value]) -> None:
        raw = ir.Constant(llvm_type(self.stored, len(values)), ir.Undefined)
        for at, value in enumerate(values):
            raw = self.k.builder.insert_element(raw, self._encoded(value, 1), _I32(at))
        self.k.builder.store(raw, self.ir, align=min(len(values) * self.dtype.itemsize, 16))

    def gather(self, offsets: Value, mask: Value | None = None) -> Value:
        """Load each lane from its own offset."""
        if offsets.lanes == 1:
            return self[offsets]
        kind = llvm_type(self.stored, offsets.lanes)
        name = f"llvm.masked.gather.{type_suffix(kind)}.v{offsets.lanes}p0"
        raw = self.k.call_external(name, kind, *self._per_lane(offsets, mask), kind(None))
        return self._decoded(raw, offsets.lanes)

    def scatter(self, offsets: Value, value: Value, mask: Value | None = None) -> None:
        """Store each lane at its own offset."""
        raw = self._encoded(value, offsets.lanes)
        name = f"llvm.masked.scatter.{type_suffix(raw.type)}.v{offsets.lanes}p0"
        self.k.call_external(name, ir.VoidType(), raw, *self._per_lane(offsets, mask))

    def prefetch(self) -> None:
        """Ask for the cache line, to be kept in the second level. Any address is allowed."""
        options = _I32(0), _I32(2), _I32(1)  # for reading, into the second level, as data
        self.k.call_external("llvm.prefetch.p0", ir.VoidType(), self.ir, *options)

    def atomic_load(self) -> Value:
        kind = llvm_type(self.dtype)
        return Value(
            self.k, self.k.builder.load_atomic(self.ir, "seq_cst", 8, typ=kind), self.dtype
        )

    def atomic(self, operation: str, operand: Value | int) -> Value:
        """Apply "add", "sub", "xchg" or "max" indivisibly, and return the old value."""
        value = self.k.value(operand, self.dtype)
        return value.like(self.k.builder.atomic_rmw(operation, self.ir, value.ir, "seq_cst"))

    def _per_lane(self, offsets: Value, mask: Value | None) -> tuple[ir.Value, ...]:
        lanes = offsets.lanes
        addresses = self.k.builder.gep(self.ir, [offsets.ir], source_etype=llvm_type(self.stored))
        addresses.type = ir.VectorType(ADDRESS, lanes)  # llvmlite assumes a scalar result
        mask = self.k.constant(True, dtypes.bool_, lanes) if mask is None else mask
        return addresses, _I32(1), mask.ir

    def _decoded(self, raw: ir.Value, lanes: int) -> Value:
        value = Value(self.k, raw, self.stored, lanes)
        is_half = dtypes.arithmetic(self.dtype) is not self.dtype
        return value.widened(self.dtype) if is_half else value.to(self.dtype)

    def _encoded(self, operand: Operand, lanes: int) -> ir.Value:
        value = self.k.value(operand, dtypes.arithmetic(self.dtype))
        is_half = value.dtype is not self.dtype
        value = value.narrowed(self.dtype) if is_half else value.to(self.stored)
        return value.spread(max(lanes, value.lanes)).ir


class Variable:
    """A value that loops and branches can change. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._like = initial
        self._slot = initial.k.reserve(initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Value:
        like = self._like
        return like.like(like.k.builder.load(self._slot, typ=like.ir.type))

    @value.setter
    def value(self, new: Value) -> None:
        self._like.k.builder.store(new.spread(self._like.lanes).ir, self._slot)
