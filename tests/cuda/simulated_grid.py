"""Runs a GPU kernel's own IR on the host, block by block.

Blocks and threads run last to first, so that what relies on the CPU's order goes wrong.
Where a kernel has barriers or shuffles, each thread is a fibre. A warp runs on until it meets a
barrier, so a missing one shows, and threads that disagree about where to meet are an error.
Fibres take their turns in either order, from one block to the next.
"""

import ctypes
import functools
import itertools
import re

import numpy as np
from llvmlite import binding as llvm

from rushlight._engine.core.dtypes import int64
from rushlight._engine.devices.cuda.language import THREADS
from rushlight._engine.kernels import jit
from rushlight._engine.kernels.language import Kernel
from rushlight._engine.kernels.target import host

TAG = 1 << 62
"""Marks an address as the GPU's. A processor that follows the other's address then faults."""

_WARP, _STACK_BYTES, _CONTEXT_WORDS = 32, 1 << 17, 1024
_ENDED, _SHUFFLE, _BARRIER = range(3)
_REGISTERS = ["tid.x", *[f"{name}.{dim}" for name in ("ctaid", "nctaid") for dim in "xyz"]]
_THREAD, _BLOCK, _GRID, _KERNEL, _WORDS, _REASON, _ERRORS = 0, 1, 4, 7, 8, 9, 10
_DIVERGED, _MISALIGNED = 1, 2

_state = np.zeros(16, np.int64)
_offers = np.zeros((2, THREADS), np.int64)
_turns = np.zeros(THREADS, np.int64)
_contexts = np.zeros((THREADS + 1, _CONTEXT_WORDS), np.int64)
_stacks = np.empty((THREADS, _STACK_BYTES), np.uint8)
_names = (f"simulated{number}" for number in itertools.count())


def _write_runtime(k):
    def at(array):
        return k.pointer_to(k.constant(array.ctypes.data, int64), int64)

    def context(thread):
        return at(_contexts) + thread * _CONTEXT_WORDS

    def complain(about, if_so):
        with k.when(if_so):
            at(_state)[_ERRORS] |= about

    pause, fibre = k.declare("pause", 1, exported=True), k.declare("fibre", 0, exported=True)
    with k.define(pause) as (reason,):
        at(_state)[_REASON] = reason
        k.call_system("swapcontext", context(at(_state)[_THREAD]), context(THREADS))
    with k.define(fibre), k.loop(2**62):
        k.call(at(_state)[_KERNEL], at(_state)[_WORDS])
        k.call(pause, _ENDED)
    with k.define(k.declare("shuffle", 2, exported=True)) as (value, distance):
        thread = at(_state)[_THREAD]
        complain(_DIVERGED, distance >= _WARP)
        at(_turns)[thread] = turn = at(_turns)[thread] ^ 1  # a neighbour may not have read the last
        at(_offers)[turn * THREADS + thread] = value
        k.call(pause, _SHUFFLE)
        k.finish(at(_offers)[turn * THREADS + (thread ^ distance % _WARP)])
    with k.define(k.declare("access", 2, exported=True)) as (address, alignment):
        complain(_MISALIGNED, address % alignment != 0)

    def in_step(count, run, again):
        """Run all of `count` parts, for as long as they all stop for the reason `again`."""
        reason = k.variable(again)
        with k.repeat_while(lambda: reason.value == again), k.loop(count) as part:
            run(part)
            complain(_DIVERGED, (part > 0) & (at(_state)[_REASON] != reason.value))
            reason.value = at(_state)[_REASON]

    def resume(thread):
        at(_state)[_THREAD] = thread
        k.call_system("swapcontext", context(THREADS), context(thread))

    state, (has_fibres, _) = at(_state), k.parameters
    with k.loop(state[_GRID + 2]) as z, k.loop(state[_GRID + 1]) as y, k.loop(state[_GRID]) as x:
        for dim, index in enumerate((x, y, z)):
            state[_BLOCK + dim] = state[_GRID + dim] - 1 - index
        turn = (state[_BLOCK] & 1) * (THREADS - 1)
        with k.when(has_fibres == 0), k.loop(THREADS) as thread:
            state[_THREAD] = THREADS - 1 - thread
            k.call(state[_KERNEL], state[_WORDS])
        with k.when(has_fibres != 0):
            in_step(
                THREADS // _WARP,
                lambda warp: in_step(_WARP, lambda x: resume((warp * _WARP + x) ^ turn), _SHUFFLE),
                _BARRIER,
            )


def _linked(code, exports, imports):
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    return builder.link(jit._linker(), next(_names))


@functools.cache
def _runtime():
    _write_runtime(k := Kernel(host()))
    library = _linked(jit.machine_code(k), ["kernel", "fibre", "pause", "shuffle", "access"], {})
    libc = ctypes.CDLL(None)
    for context, stack in zip(_contexts, _stacks, strict=False):
        libc.getcontext(ctypes.c_void_p(context.ctypes.data))
        context[1:5] = 0, stack.ctypes.data, 0, _STACK_BYTES  # uc_link, and then uc_stack
        libc.makecontext(ctypes.c_void_p(context.ctypes.data), ctypes.c_void_p(library["fibre"]), 0)
    return library


@functools.cache
def _machine():
    return llvm.Target.from_triple(host().triple).create_target_machine(
        host().cpu, host().features, opt=0, reloc="pic", codemodel="small"
    )


_STAND_INS = f"""
declare i64 @pause(i64)
declare i64 @shuffle(i64, i64)
declare i64 @access(i64, i64)
define internal void @nvvm.barrier.cta.sync.aligned.all(i32 %barrier) {{
  call i64 @pause(i64 {_BARRIER})
  ret void
}}
define internal i32 @nvvm.shfl.sync.bfly.i32(i32 %members, i32 %value, i32 %distance, i32 %last) {{
  %1 = zext i32 %value to i64
  %2 = zext i32 %distance to i64
  %3 = call i64 @shuffle(i64 %1, i64 %2)
  %4 = trunc i64 %3 to i32
  ret i32 %4
}}
"""


def _for_the_host(text):
    def register(match):
        address = _state.ctypes.data + 8 * _REGISTERS.index(match[1])
        return f"load volatile i32, ptr inttoptr (i64 {address} to ptr)"

    for pattern, replacement in [
        (r"(?m)^(target .*|declare .*llvm\.nvvm.*|!.*)$|, !prof .*", ""),
        (r'call i32 @"llvm\.nvvm\.read\.ptx\.sreg\.([a-z.]+)"\(\)', register),
        (r"llvm\.nvvm", "nvvm"),
        (r"llvm\.fmuladd", "llvm.fma"),
        (r"ptx_kernel|byval\(.*?\)", ""),
        (
            r'%"(\S+)" = inttoptr (i64 \S+) (to ptr addrspace\(1\))',
            rf'%"\1x" = xor \2, {TAG}\n%"\1" = inttoptr i64 %"\1x" \3',
        ),
        (r'%"(\S+)" = (ptrtoint .*)', rf'%"\1x" = \2\n%"\1" = xor i64 %"\1x", {TAG}'),
        (
            r"(.*(?:load|store) <.*, (ptr \S+), align )(\d+)",
            r"call i64 @access(\2, i64 \3)\n\g<1>1",
        ),
    ]:
        text = re.sub(pattern, replacement, text)
    return text + _STAND_INS


class SimulatedKernel:
    def __init__(self, source):
        self.words = int(re.search(r"byval\(\[(\d+) x i64", source)[1])
        self.has_fibres = "llvm.nvvm.shfl" in source or "llvm.nvvm.barrier" in source
        self.source = source

    @functools.cached_property
    def _library(self):
        imports = {name: _runtime()[name] for name in ("pause", "shuffle", "access")}
        module = llvm.parse_assembly(_for_the_host(self.source))
        return _linked(_machine().emit_object(module), ["kernel"], imports)

    def run(self, grid, words):
        _state[_GRID : _GRID + 3], _state[_ERRORS] = grid, 0
        _state[_KERNEL], _state[_WORDS] = self._library["kernel"], words.ctypes.data
        ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(_runtime()["kernel"])(
            self.has_fibres, 0
        )
        assert not _state[_ERRORS] & _DIVERGED, "threads did not meet at a barrier or a shuffle"
        assert not _state[_ERRORS] & _MISALIGNED, "a wide access was not aligned"
