"""What the kernel language needs on a GPU: threads, shared memory, shuffles and atomics."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from ...core import dtypes
from ...core.dtypes import dtype, int32, int64
from ...kernels.language import ENTRY, Kernel
from ...kernels.memory import ADDRESS, Pointer
from ...kernels.steps import Combine
from ...kernels.target import Target
from ...kernels.values import Value

BLOCK_BITS, WARP_BITS = 8, 5
THREADS = 1 << BLOCK_BITS
_GLOBAL, _SHARED = 1, 3
_ROOM = "shared_room"
_I32 = ir.IntType(32)


class _ByValue(ir.ArgumentAttributes):
    """Marks the parameter as an array of words that is copied at the launch."""

    words = 1

    def _to_list(self, kind: ir.Type) -> list[str]:
        return [f"byval({ir.ArrayType(ir.IntType(64), self.words)})", "align 8"]


class GpuKernel(Kernel):
    """A function that each of the `THREADS` threads in each block of a grid runs.

    It has arguments for several `copies` of its work, and a block's third index picks one.
    Addresses and numbers are `relocated`, so that a captured launch can be given new ones.
    """

    def __init__(self, target: Target, copies: int) -> None:
        self.target, self.copies = target, copies
        self.module = ir.Module()
        self.module.triple = target.triple
        self.names, self._arguments = [], {}
        self._relocated: dict[str, Value] = {}
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [ADDRESS]), ENTRY)
        function.calling_convention = "ptx_kernel"
        function.args[0].attributes = self._by_value = _ByValue()
        limit = [function, "maxntidx", _I32(THREADS)]  # or it might want more registers than fit
        self.module.add_named_metadata("nvvm.annotations", limit)
        self._begin(function)
        with self._at_entry():
            self.words = Pointer(self, function.args[0], int64) + (
                self.block(2) if copies > 1 else 0
            )
            self.thread = self._register("tid.x")
        self.fault = self.pointer_to(self.argument("fault"), int64)
        with self.when(self.fault[0] != 0, likely=False):
            self.finish()

    def finish(self, result: Value | int = 0) -> None:
        self._by_value.words = len(self.names) * self.copies
        if not self.builder.block.is_terminated:
            self.builder.ret_void()

    def fail(self, number: Value, value: Value) -> None:
        """Report a failed check unless another thread has, and end this one."""
        with self.when(self._swapped(self.fault, self.constant(0, int64), number) == 0):
            self.fault[1] = value
        self.finish()

    # ---- Arguments

    def argument(self, name: str, of: dtype = int64) -> Value:
        if name not in self._arguments:
            with self._at_entry():
                self._arguments[name] = self.words[len(self.names) * self.copies]
            self.names.append(name)
        return self._arguments[name].reinterpret(of)

    def relocated(self, name: str, of: dtype = int64) -> Value:
        """An argument, plus the word in the GPU's memory that a second argument points to."""
        if name not in self._relocated:
            base, offset = self.arguments(f"{name}@", name)
            with self._at_entry():
                self._relocated[name] = self.pointer_to(base, int64).load() + offset
        return self._relocated[name].reinterpret(of)

    def pointer(self, name: str, of: dtype) -> Pointer:
        return self.pointer_to(self.relocated(name), of)

    def pointer_to(self, address: Value, of: dtype) -> Pointer:
        in_global = self.builder.inttoptr(address.ir, ir.PointerType(addrspace=_GLOBAL))
        return Pointer(self, self.builder.addrspacecast(in_global, ADDRESS), of)

    # ---- Threads

    def _register(self, name: str) -> Value:
        found = self.call_external(f"llvm.nvvm.read.ptx.sreg.{name}", _I32)
        return Value(self, found, int32).to(int64)

    def block(self, dim: int) -> Value:
        return self._register(f"ctaid.{'xyz'[dim]}")

    def blocks(self, dim: int) -> Value:
        return self._register(f"nctaid.{'xyz'[dim]}")

    def shared(self, of: dtype) -> Pointer:
        """An element for each thread of the block. All types share the memory."""
        if _ROOM not in self.module.globals:
            kind = ir.ArrayType(ir.IntType(64), THREADS)
            room = ir.GlobalVariable(self.module, kind, _ROOM, _SHARED)
            room.linkage, room.initializer, room.align = "internal", kind(ir.Undefined), 8
        return Pointer(self, self.builder.addrspacecast(self.module.globals[_ROOM], ADDRESS), of)

    def barrier(self) -> None:
        """Wait for all threads of the block, and see what they have written."""
        self.call_external("llvm.nvvm.barrier.cta.sync.aligned.all", ir.VoidType(), _I32(0))

    def exchanged(self, value: Value, distance: Value) -> Value:
        """That of the thread whose number is this one's xor `distance`. A whole warp must ask."""

        def shuffled(word: Value) -> Value:
            arguments = _I32(-1), word.ir, distance.to(int32).ir, _I32(31)
            return word.like(self.call_external("llvm.nvvm.shfl.sync.bfly.i32", _I32, *arguments))

        of = value.dtype
        if of.itemsize < 4:
            return shuffled(value.to(int32)).to(of)
        if of.itemsize == 4:
            return shuffled(value.reinterpret(int32)).reinterpret(of)
        bits = value.reinterpret(int64)
        low, high = (shuffled(half.to(int32)).to(int64) for half in (bits, bits >> 32))
        return (high << 32 | low & 0xFFFFFFFF).reinterpret(of)

    # ---- Atomics

    def combine_atomically(self, target: Pointer, combine: Combine, value: Value) -> None:
        if combine is Combine.SUM and target.dtype.itemsize >= 4:
            operation = "fadd" if target.dtype.is_floating_point else "add"
            self.builder.atomic_rmw(operation, target.ir, value.to(target.dtype).ir, "monotonic")
        else:
            self._update(target, lambda old: combine(old, value.to(old.dtype)))

    def _update(self, target: Pointer, change: Callable[[Value], Value]) -> None:
        """Swap the word that holds an element, again and again until no other interferes."""
        of = int64 if target.dtype.itemsize == 8 else int32
        skipped = target.address & (of.itemsize - 1)
        word, draft = self.pointer_to(target.address - skipped, of), self.array(of, 1)
        element = Pointer(self, (Pointer(self, draft.ir, dtypes.uint8) + skipped).ir, target.dtype)
        seen, is_done = self.variable(word.load()), self.variable(False, dtypes.bool_)
        with self.repeat_while(lambda: ~is_done.value):
            draft.store(expected := seen.value)
            element.store(change(element.load()))
            seen.value = self._swapped(word, expected, draft.load())
            is_done.value = seen.value == expected

    def _swapped(self, word: Pointer, expected: Value, new: Value) -> Value:
        """Store `new` if `expected` is there, and return what was there."""
        outcome = self.builder.cmpxchg(word.ir, expected.ir, new.ir, "monotonic")
        return expected.like(self.builder.extract_value(outcome, 0))
