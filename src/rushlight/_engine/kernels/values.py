"""Values of the kernel language: scalars and vectors whose operators emit LLVM IR."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from ..core import dtypes
from ..core.dtypes import Kind, dtype

if TYPE_CHECKING:
    from .language import Kernel

_I32 = ir.IntType(32)


@functools.cache
def llvm_type(of: dtype, lanes: int = 1) -> ir.Type:
    """How a value is held in registers. Halves are widened as they are loaded."""
    if lanes > 1:
        return ir.VectorType(llvm_type(of), lanes)
    if of.is_floating_point:
        return ir.DoubleType() if of is dtypes.float64 else ir.FloatType()
    return ir.IntType(1 if of is dtypes.bool_ else 8 * of.itemsize)


def type_suffix(of: ir.Type) -> str:
    """The spelling of a type in the name of an overloaded intrinsic."""
    if isinstance(of, ir.VectorType):
        return f"v{of.count}{of.element.intrinsic_name}"
    return str(of.intrinsic_name)


class Value:
    """A number, or `lanes` of them. Python numbers and scalars are spread to match vectors.

    Integer `//` and `%` truncate, and `>>` is logical. There is no implicit conversion of types
    and no implicit fusing of multiply and add, so equal expressions give equal bits everywhere.
    """

    __slots__ = ("dtype", "ir", "k", "lanes")

    def __init__(self, k: Kernel, value: ir.Value, of: dtype, lanes: int = 1) -> None:
        self.k, self.ir, self.dtype, self.lanes = k, value, of, lanes

    def like(self, value: ir.Value, of: dtype | None = None) -> Value:
        return Value(self.k, value, of or self.dtype, self.lanes)

    def spread(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        assert self.lanes == 1
        empty = ir.Constant(llvm_type(self.dtype, lanes), ir.Undefined)
        first = self.k.builder.insert_element(empty, self.ir, _I32(0))
        return Value(self.k, first, self.dtype, lanes).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes by number; those of `other` follow this value's."""
        mask = ir.Constant(ir.VectorType(_I32, len(picks)), list(picks))
        picked = self.k.builder.shuffle_vector(self.ir, (self if other is None else other).ir, mask)
        return Value(self.k, picked, self.dtype, len(picks))

    def lane(self, index: int) -> Value:
        return Value(self.k, self.k.builder.extract_element(self.ir, _I32(index)), self.dtype)

    def any(self) -> Value:
        """Whether any lane of a mask is set."""
        return self if self.lanes == 1 else self.bits() != 0

    def bits(self) -> Value:
        """A mask as an int64, with the first lane as its lowest bit."""
        bits = self.k.builder.bitcast(self.ir, ir.IntType(self.lanes))
        return Value(self.k, self.k.builder.zext(bits, ir.IntType(64)), dtypes.int64)

    def trailing_zeros(self) -> Value:
        return self.like(self.k.builder.cttz(self.ir, ir.IntType(1)(1)))

    def picked(self, lanes: Value) -> Value:
        """For each lane, the one of this value that `lanes` names there."""
        builder, result = self.k.builder, self.ir
        for at in range(self.lanes):  # LLVM makes one permutation of this
            result = builder.insert_element(
                result, builder.extract_element(self.ir, lanes.lane(at).ir), _I32(at)
            )
        return self.like(result)

    def reinterpret(self, of: dtype) -> Value:
        return self.like(self.k.builder.bitcast(self.ir, llvm_type(of, self.lanes)), of)

    def to(self, of: dtype) -> Value:
        """Convert as PyTorch does. A half is rounded to its precision and held as float32."""
        source, builder = self.dtype, self.k.builder
        if of is source:
            return self
        if of is not dtypes.arithmetic(of):
            return self.to(dtypes.float32).narrowed(of).widened(of)
        if of is dtypes.bool_:
            return self != 0
        if source.is_floating_point and not of.is_floating_point:
            return self._truncated(dtypes.int64 if of.itemsize == 8 else dtypes.int32).to(of)
        if source.is_floating_point:
            convert = builder.fpext if of.itemsize > source.itemsize else builder.fptrunc
        elif of.is_floating_point:
            convert = builder.sitofp if source.is_signed else builder.uitofp
        elif source.kind is Kind.BOOL or of.itemsize > source.itemsize:
            convert = builder.sext if source.is_signed else builder.zext
        else:
            convert = builder.trunc
        return self.like(convert(self.ir, llvm_type(of, self.lanes)), of)

    def _truncated(self, of: dtype) -> Value:
        # LLVM leaves the out-of-range result undefined, which could defeat an index check.
        limit = 2 ** (8 * of.itemsize - 1)
        whole = self.like(self.k.builder.fptosi(self.ir, llvm_type(of, self.lanes)), of)
        return where(abs(self) < float(limit), whole, -limit)

    def narrowed(self, half: dtype) -> Value:
        """The int16 bits of the nearest float16 or bfloat16."""
        if half is dtypes.float16 and not self.k.target.converts_float16:
            return _float16_bits(self)
        if half is dtypes.float16:
            return self.like(self.k.builder.fptrunc(self.ir, self._half)).reinterpret(dtypes.int16)
        bits = self.reinterpret(dtypes.int32)
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return where(self.isnan(), 0x7FC0, nearest_even).to(dtypes.int16)

    def widened(self, half: dtype) -> Value:
        """The float32 for the int16 bits of a float16 or bfloat16."""
        if half is dtypes.bfloat16:
            return (self.to(dtypes.int32) << 16).reinterpret(dtypes.float32)
        if not self.k.target.converts_float16:
            return _float16_value(self)
        halves = self.k.builder.bitcast(self.ir, self._half)
        wide = self.k.builder.fpext(halves, llvm_type(dtypes.float32, self.lanes))
        return self.like(wide, dtypes.float32)

    @property
    def _half(self) -> ir.Type:
        return ir.HalfType() if self.lanes == 1 else ir.VectorType(ir.HalfType(), self.lanes)

    def isnan(self) -> Value:
        return self != self

    def below(self, limit: Operand) -> Value:
        """Whether an integer is in `range(limit)`."""
        a, b = unify(self, limit)
        return a.like(self.k.builder.icmp_unsigned("<", a.ir, b.ir), dtypes.bool_)

    def _emit(self, other: Operand, on_floats: str, on_integers: str, swap: bool = False) -> Value:
        a, b = unify(other, self) if swap else unify(self, other)
        name = on_floats if a.dtype.is_floating_point else on_integers
        return a.like(getattr(self.k.builder, name)(a.ir, b.ir))

    def _compare(self, symbol: str, other: Operand) -> Value:
        a, b = unify(self, other)
        builder = self.k.builder
        if a.dtype.is_floating_point:
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if a.dtype.is_signed else builder.icmp_unsigned
        return a.like(compare(symbol, a.ir, b.ir), dtypes.bool_)

    def __add__(self, other: Operand) -> Value:
        return self._emit(other, "fadd", "or_" if self.dtype is dtypes.bool_ else "add")

    def __sub__(self, other: Operand) -> Value:
        return self._emit(other, "fsub", "sub")

    def __rsub__(self, other: Operand) -> Value:
        return self._emit(other, "fsub", "sub", swap=True)

    def __mul__(self, other: Operand) -> Value:
        return self._emit(other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> Value:
        return self._emit(other, "fdiv", "")

    def __rtruediv__(self, other: Operand) -> Value:
        return self._emit(other, "fdiv", "", swap=True)

    def __floordiv__(self, other: Operand) -> Value:
        return self._emit(other, "", "sdiv" if self.dtype.is_signed else "udiv")

    def __mod__(self, other: Operand) -> Value:
        return self._emit(other, "frem", "srem" if self.dtype.is_signed else "urem")

    def __and__(self, other: Operand) -> Value:
        return self._emit(other, "", "and_")

    def __or__(self, other: Operand) -> Value:
        return self._emit(other, "", "or_")

    def __xor__(self, other: Operand) -> Value:
        return self._emit(other, "", "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._emit(other, "", "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._emit(other, "", "lshr")

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Value:
        return self.like(self.k.builder.fneg(self.ir)) if self.dtype.is_floating_point else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype is dtypes.bool_ else -1)

    def __abs__(self) -> Value:
        if self.dtype.is_floating_point:
            return intrinsic("fabs", self)
        return where(self < 0, -self, self)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Value:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare(">=", other)

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return self._compare("!=", other)

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known while it is built; use `k.when` or `where`.")


Operand = Value | int | float


def unify(*operands: Operand, lanes: int = 1) -> list[Value]:
    """Give all operands the type of the `Value`s among them, and the same number of lanes."""
    values = [each for each in operands if isinstance(each, Value)]
    first, lanes = values[0], max(lanes, *[each.lanes for each in values])
    assert all(each.dtype is first.dtype for each in values), [each.dtype for each in values]
    return [
        each.spread(lanes)
        if isinstance(each, Value)
        else first.k.constant(each, first.dtype, lanes)
        for each in operands
    ]


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    a, b = unify(chosen, otherwise, lanes=condition.lanes)
    return a.like(a.k.builder.select(condition.spread(a.lanes).ir, a.ir, b.ir))


def _float16_value(bits: Value) -> Value:
    word = bits.to(dtypes.int32)
    size = ((word & 0x7FFF) << 13).reinterpret(dtypes.float32) * 2.0**112  # from bias 15 to 127
    special = where(size < 2.0**16, size.reinterpret(dtypes.int32) * 0, 0x7F800000)
    return (size.reinterpret(dtypes.int32) | special | (word >> 31 << 31)).reinterpret(
        dtypes.float32
    )


def _float16_bits(x: Value) -> Value:
    word, size = x.reinterpret(dtypes.int32), abs(x).reinterpret(dtypes.int32)
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13  # to the nearest even
    subnormal = intrinsic("rint", abs(x) * 2.0**24).to(dtypes.int32)
    bits = where(abs(x) < 2.0**-14, subnormal, where(abs(x) < 2.0**16, normal, 0x7C00))
    return (where(x.isnan(), 0x7E00, bits) | (word >> 31 << 15)).to(dtypes.int16)


def intrinsic(name: str, *operands: Operand) -> Value:
    """Call `llvm.<name>`, whose operands and result share one type."""
    values = unify(*operands)
    first, kind = values[0], values[0].ir.type
    arguments = [each.ir for each in values]
    return first.like(first.k.call_external(f"llvm.{name}.{type_suffix(kind)}", kind, *arguments))


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c`, rounded once where the processor can."""
    x, y, z = unify(a, b, c)
    return intrinsic("fmuladd", x, y, z) if x.dtype.is_floating_point else x * y + z


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _BFloat()


def add_pair_products(a: Value, b: Value, total: Value) -> Value:
    """`total` plus, in each lane, the dot product of the bfloat16 pairs in `a` and `b`."""
    halves = [a.k.builder.bitcast(x.ir, ir.VectorType(_BFLOAT, 2 * x.lanes)) for x in (a, b)]
    name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * total.lanes}"
    return total.like(a.k.call_external(name, total.ir.type, total.ir, *halves))


def scaled(x: Value, exponent: Value) -> Value:
    """`x * 2 ** exponent` for a whole exponent, on AVX-512."""
    lanes = x.k.target.lanes(x.dtype)
    if x.lanes == 1:
        return scaled(x.spread(lanes), exponent.spread(lanes)).lane(0)
    if x.lanes < lanes:
        repeated = [at % x.lanes for at in range(lanes)]
        return scaled(x.shuffle(repeated), exponent.shuffle(repeated)).shuffle(range(x.lanes))
    if x.lanes > lanes:
        halves = range(x.lanes // 2), range(x.lanes // 2, x.lanes)
        low, high = (scaled(x.shuffle(half), exponent.shuffle(half)) for half in halves)
        return low.shuffle(range(x.lanes), high)
    name = f"llvm.x86.avx512.mask.scalef.p{'s' if x.dtype is dtypes.float32 else 'd'}.512"
    all_lanes, usual_rounding = ir.IntType(lanes)(-1), _I32(4)
    operands = x.ir, exponent.ir, x.ir, all_lanes, usual_rounding
    return x.like(x.k.call_external(name, x.ir.type, *operands))


def maximum(running: Value, new: Operand) -> Value:
    """The larger value, or NaN if either is. Quickest with an accumulator as `running`."""
    a, b = unify(running, new)
    larger = where(b > a, b, a)
    return where(b.isnan(), b, larger) if a.dtype.is_floating_point else larger


def minimum(running: Value, new: Operand) -> Value:
    """The smaller value, or NaN if either is."""
    a, b = unify(running, new)
    smaller = where(b < a, b, a)
    return where(b.isnan(), b, smaller) if a.dtype.is_floating_point else smaller


def fold_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while vector.lanes > 2:
        half = vector.lanes // 2
        vector = combine(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return combine(vector.lane(0), vector.lane(1)) if vector.lanes == 2 else vector


def transposed(rows: Sequence[Value]) -> list[Value]:
    """Transpose a square of vectors, by swapping ever larger blocks across the diagonal."""
    rows, lanes = list(rows), len(rows)
    block = 1
    while block < lanes:
        low = [i if not i & block else lanes + i - block for i in range(lanes)]
        high = [i + block for i in low]
        for top in (i for i in range(lanes) if not i & block):
            upper, lower = rows[top], rows[top + block]
            rows[top], rows[top + block] = upper.shuffle(low, lower), upper.shuffle(high, lower)
        block *= 2
    return rows
