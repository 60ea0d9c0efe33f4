"""The kernel language. Python runs once to build a function: its loops unroll, `k.loop` runs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from llvmlite import ir

from ..core import dtypes
from ..core.dtypes import dtype, int64
from .memory import ADDRESS, Pointer, Variable
from .target import Target
from .values import Operand, Value, llvm_type, where

ENTRY = "kernel"
_WORD = ir.IntType(64)


class _Attributes(ir.FunctionAttributes):
    # Without these two, LLVM splits 512-bit vectors in half on some processors.
    WIDE = ('"prefer-vector-width"="512"', '"min-legal-vector-width"="512"')
    _known = ir.FunctionAttributes._known | frozenset(WIDE)


@functools.lru_cache(maxsize=4096)
def _literal(value: str, of: dtype, lanes: int) -> ir.Constant:
    kind = llvm_type(of)
    scalar = kind(float(value) if of.is_floating_point else int(value))
    return scalar if lanes == 1 else ir.Constant(llvm_type(of, lanes), [scalar] * lanes)


class Kernel:
    """A native function under construction.

    Its C signature is `int64 kernel(int64 *arguments, int64 *fault)`. Arguments are declared by
    name, as they are first needed; `names` gives their order. A kernel reports bad data by
    writing a check's number and the offending value to `fault`.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.module = ir.Module()
        self.module.triple = target.triple
        self.names: list[str] = []
        self._arguments: dict[str, Value] = {}
        self._begin(self.declare(ENTRY, 2, exported=True))
        self.words, self.fault = (self.pointer_to(word, int64) for word in self.parameters)

    def declare(self, name: str, parameters: int, exported: bool = False) -> ir.Function:
        """Announce a function of 64-bit words, so that it can be called before it is defined."""
        function = ir.Function(self.module, ir.FunctionType(_WORD, [_WORD] * parameters), name)
        function.linkage = "" if exported else "internal"
        function.attributes = _Attributes(("nounwind", *_Attributes.WIDE))
        return function

    def _begin(self, function: ir.Function) -> None:
        self._entry = function.append_basic_block()
        body = function.append_basic_block()
        ir.IRBuilder(self._entry).branch(body)
        self.builder = ir.IRBuilder(body)
        self.parameters = [Value(self, each, int64) for each in function.args]

    @contextlib.contextmanager
    def define(self, function: ir.Function) -> Iterator[list[Value]]:
        """Write the body of a declared function. Yields its parameters."""
        outer = self._entry, self.builder, self.parameters
        self._begin(function)
        yield self.parameters
        self.finish()
        self._entry, self.builder, self.parameters = outer

    def finish(self, result: Value | int = 0) -> None:
        """Return from the current function."""
        if not self.builder.block.is_terminated:
            self.builder.ret(self.value(result, int64).ir)

    # ---- Arguments and constants

    def argument(self, name: str, of: dtype = int64) -> Value:
        """An int64 or float64 that is given when the kernel is called."""
        if name not in self._arguments:
            with self._at_entry():
                words = self.pointer_to(self.parameters[0], of)
                self._arguments[name] = words[len(self.names)]
            self.names.append(name)
        return self._arguments[name]

    def arguments(self, *names: str) -> list[Value]:
        return [self.argument(name) for name in names]

    def pointer(self, name: str, of: dtype) -> Pointer:
        """An address that is given when the kernel is called."""
        return self.pointer_to(self.argument(name), of)

    def pointer_to(self, address: Value, of: dtype) -> Pointer:
        return Pointer(self, self.builder.inttoptr(address.ir, ADDRESS), of)

    def constant(self, value: float, of: dtype, lanes: int = 1) -> Value:
        exact = float(value) if of.is_floating_point else int(value)
        return Value(self, _literal(repr(exact), of, lanes), of, lanes)  # as text, -0.0 is not 0.0

    def value(self, operand: Operand, of: dtype) -> Value:
        return operand.to(of) if isinstance(operand, Value) else self.constant(operand, of)

    def lane_numbers(self, lanes: int, of: dtype = int64) -> Value:
        return Value(self, ir.Constant(llvm_type(of, lanes), list(range(lanes))), of, lanes)

    def first_lanes(self, count: Value, lanes: int) -> Value:
        """A mask of the first `count` lanes. `count` may exceed `lanes` but not be negative."""
        count = where(count < lanes, count, lanes)
        if not self.target.cheap_masks or lanes < 8:
            return self.lane_numbers(lanes, dtypes.int32) < count.to(dtypes.int32)
        bits = self.builder.trunc(((self.constant(1, int64) << count) - 1).ir, ir.IntType(lanes))
        mask = self.builder.bitcast(bits, llvm_type(dtypes.bool_, lanes))
        return Value(self, mask, dtypes.bool_, lanes)

    # ---- Local memory

    @contextlib.contextmanager
    def _at_entry(self) -> Iterator[None]:
        with self.builder.goto_block(self._entry):
            yield

    def reserve(self, kind: ir.Type, align: int | None = None) -> ir.Value:
        with self._at_entry():
            slot = self.builder.alloca(kind)
        slot.type, slot.align = ADDRESS, align
        return slot

    def array(self, of: dtype, count: int) -> Pointer:
        """Uninitialised room on the stack."""
        return Pointer(self, self.reserve(ir.ArrayType(ir.IntType(8), count * of.itemsize), 64), of)

    def variable(self, initial: Operand, of: dtype = int64, lanes: int = 1) -> Variable:
        """A variable of the type of `initial`, or of the type given if that is a Python number."""
        return Variable(
            initial if isinstance(initial, Value) else self.constant(initial, of, lanes)
        )

    # ---- Control flow

    @contextlib.contextmanager
    def loop(
        self, stop: Value | int, start: Value | int = 0, step: Value | int = 1
    ) -> Iterator[Value]:
        """Run the body for each index in `range(start, stop, step)`."""
        builder = self.builder
        first, limit = self.value(start, int64), self.value(stop, int64)
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch((first < limit).ir, body, after)
        before = builder.block
        builder.position_at_end(body)
        index = first.like(builder.phi(_WORD))
        yield index
        following = index + step
        index.ir.add_incoming(first.ir, before)
        index.ir.add_incoming(following.ir, builder.block)
        builder.cbranch((following < limit).ir, body, after)
        builder.position_at_end(after)

    @contextlib.contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        builder = self.builder
        test = builder.append_basic_block()
        builder.branch(test)
        builder.position_at_end(test)
        with self.when(condition()):
            yield
            builder.branch(test)

    @contextlib.contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.ir, likely):
            yield

    def vectors(
        self, count: Value, lanes: int, tail_apart: bool = False
    ) -> Iterator[tuple[Value, Value | None]]:
        """Cover `range(count)` with vectors: `for start, mask in k.vectors(count, lanes)`."""
        if lanes == 1 or (self.target.cheap_masks and not tail_apart):
            with self.loop(count, step=lanes) as start:
                yield start, None if lanes == 1 else self.first_lanes(count - start, lanes)
            return
        whole = count & -lanes
        with self.loop(whole, step=lanes) as start:
            yield start, None
        with self.when(whole < count):
            yield whole, self.first_lanes(count - whole, lanes)

    # ---- Calls

    def call(self, function: ir.Function | Value, *arguments: Value | Pointer | int) -> Value:
        """Call a declared function, or the one at an address, with 64-bit words."""
        if isinstance(function, Value):
            signature = ir.FunctionType(_WORD, [_WORD] * len(arguments))
            function = self.builder.inttoptr(function.ir, signature.as_pointer())
        return Value(self, self.builder.call(function, self._words(arguments)), int64)

    def address_of(self, function: ir.Function) -> Value:
        return Value(self, self.builder.ptrtoint(function, _WORD), int64)

    def call_system(self, name: str, *arguments: Value | Pointer | int) -> None:
        """Call a C library function whose parameters are addresses and integers."""
        self.call_external(name, ir.VoidType(), *self._words(arguments))

    def call_external(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        if name not in self.module.globals:
            signature = ir.FunctionType(result, [each.type for each in arguments])
            ir.Function(self.module, signature, name)
        return self.builder.call(self.module.globals[name], arguments)

    def pause(self) -> None:
        """Tell the processor that this is a spin loop."""
        if self.target.is_x86:
            self.call_external("llvm.x86.sse2.pause", ir.VoidType())
        else:
            self.call_external("llvm.aarch64.hint", ir.VoidType(), ir.IntType(32)(1))

    def _words(self, arguments: Sequence[Value | Pointer | int]) -> list[ir.Value]:
        words = (each.address if isinstance(each, Pointer) else each for each in arguments)
        return [self.value(each, int64).ir for each in words]
