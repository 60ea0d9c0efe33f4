"""The native interpreter that runs a whole schedule of kernel calls in one call from Python.

Code is a sequence of int64 instructions: call a kernel, loop, loop in parallel, test a flag, or
say whether Ctrl-C may stop the run. Each instruction is a header and then the recipe for its
arguments, each of which is

    min(cap, frame[slot] + constant + sum(stride * variable))

where the frame holds the addresses and numbers of this run, and the variables are the thread's
number and the indices of the enclosing loops.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

from llvmlite import ir

from ...core.dtypes import int64
from ...kernels.jit import Routine, kernel
from ...kernels.language import Kernel
from ...kernels.memory import Pointer
from ...kernels.values import minimum
from . import ctrl_c, threads

MAX_ARGUMENTS = 512
MAX_VARIABLES = 24
THREAD = 0
"""The variable that holds the thread's number."""

# A frame starts with these slots, and the program's own arguments follow.
ZERO, CODE, ARENA, REPORT, FIRST_ARGUMENT = range(5)
# Code starts with these words, and the instructions follow.
LENGTH, POOL, TIMINGS, HEEDS_CTRL_C, FIRST_INSTRUCTION = range(5)
# An instruction's header. For a loop, `TARGET` is its first variable and `BODY` where that starts.
KIND, NEXT, BODY, TARGET, LABEL, ARGUMENTS, TERMS, CAPS, HEADER = range(9)
CALL, SERIAL, PARALLEL, CONDITIONAL, ALLOW_STOP = range(5)
# What is recorded for each label while profiling.
ELAPSED, NEGATED_START, END, TIMING_WORDS = range(4)
# A thread's context. A parallel job is a context with its instruction and loop counts filled in.
_FRAME, _FAULT, _INSTRUCTION, _COUNTS, _VARIABLES = range(5)
_CONTEXT_WORDS = _VARIABLES + MAX_VARIABLES


def _evaluate_arguments(k: Kernel, instruction: Pointer, context: Pointer, into: Pointer) -> None:
    frame = k.pointer_to(context[_FRAME], int64)
    recipe = instruction + HEADER
    with k.loop(instruction[ARGUMENTS]) as index:
        slot, constant = recipe[2 * index], recipe[2 * index + 1]
        into[index] = frame[slot] + constant
    recipe += 2 * instruction[ARGUMENTS]
    with k.loop(3 * instruction[TERMS], step=3) as term:
        index, variable, stride = (recipe[term + field] for field in range(3))
        into[index] += context[variable + _VARIABLES] * stride
    recipe += 3 * instruction[TERMS]
    with k.loop(2 * instruction[CAPS], step=2) as cap:
        into[recipe[cap]] = minimum(into[recipe[cap]], recipe[cap + 1])


def _call_kernel(
    k: Kernel, instruction: Pointer, arguments: Pointer, fault: Pointer, code: Pointer
) -> None:
    timings, start = code[TIMINGS], k.variable(0)
    with k.when(timings != 0, likely=False):
        start.value = threads.clock(k)
    k.call(instruction[TARGET], arguments, fault)
    with k.when(timings != 0, likely=False):
        entry, end = (
            k.pointer_to(timings, int64) + instruction[LABEL] * TIMING_WORDS,
            threads.clock(k),
        )
        (entry + ELAPSED).atomic("add", end - start.value)
        (entry + NEGATED_START).atomic("max", -start.value)
        (entry + END).atomic("max", end)


def _define_run_block(k: Kernel, run_block: ir.Function, run_chunk: ir.Function) -> None:
    with k.define(run_block) as parameters:
        first, end, context = (k.pointer_to(each, int64) for each in parameters)
        fault = k.pointer_to(context[_FAULT], int64)
        code = k.pointer_to(k.pointer_to(context[_FRAME], int64)[CODE], int64)
        arguments, position = k.array(int64, MAX_ARGUMENTS), k.variable(first.address)
        with k.repeat_while(lambda: (position.value < end.address) & (fault.atomic_load() == 0)):
            instruction = k.pointer_to(position.value, int64)
            body, following = instruction + instruction[BODY], instruction + instruction[NEXT]
            _evaluate_arguments(k, instruction, context, arguments)
            with k.when(instruction[KIND] == CALL):
                _call_kernel(k, instruction, arguments, fault, code)
            with k.when(instruction[KIND] == SERIAL), k.loop(arguments[0]) as index:
                context[instruction[TARGET] + _VARIABLES] = index
                k.call(run_block, body, following, context)
            with k.when(instruction[KIND] == CONDITIONAL):
                flag = k.pointer_to(arguments[0], int64).load()
                with k.when(flag == arguments[1]):
                    k.call(run_block, body, following, context)
            with k.when(instruction[KIND] == PARALLEL):
                chunks = k.variable(1)
                with k.loop(instruction[ARGUMENTS]) as axis:
                    chunks.value *= arguments[axis]
                context[_INSTRUCTION], context[_COUNTS] = instruction.address, arguments.address
                pool = k.pointer_to(code[POOL], int64)
                look = functools.partial(ctrl_c.look, k, fault)
                threads.run_job(k, pool, k.address_of(run_chunk), context, chunks.value, look)
            with k.when(instruction[KIND] == ALLOW_STOP, likely=False):
                ctrl_c.allow(k, fault, instruction[TARGET] * code[HEEDS_CTRL_C])
            with k.when(context[_VARIABLES + THREAD] == 0):
                ctrl_c.look(k, fault)
            position.value = following.address


def _define_run_chunk(k: Kernel, run_block: ir.Function, run_chunk: ir.Function) -> None:
    with k.define(run_chunk) as (job, chunk, thread):
        context = k.array(int64, _CONTEXT_WORDS)
        context.store(k.pointer_to(job, int64).load(_CONTEXT_WORDS))
        context[_VARIABLES + THREAD] = thread
        instruction, counts = (k.pointer_to(context[at], int64) for at in (_INSTRUCTION, _COUNTS))
        rest = k.variable(chunk)
        with k.loop(instruction[ARGUMENTS]) as from_last:
            axis = instruction[ARGUMENTS] - 1 - from_last
            context[instruction[TARGET] + axis + _VARIABLES] = rest.value % counts[axis]
            rest.value //= counts[axis]
        k.call(run_block, instruction + instruction[BODY], instruction + instruction[NEXT], context)


@kernel
def run_frame(k: Kernel) -> None:
    """Run the code that a frame names. Returns the number of the fault that stopped it, or 0."""
    run_block, run_chunk = k.declare("run_block", 3), k.declare("run_chunk", 3)
    _define_run_block(k, run_block, run_chunk)
    _define_run_chunk(k, run_block, run_chunk)
    frame, context = k.words, k.array(int64, _CONTEXT_WORDS)
    fault = k.array(int64, ctrl_c.FAULT_WORDS)
    code = k.pointer_to(frame[CODE], int64)
    fault[0] = context[_VARIABLES + THREAD] = 0
    ctrl_c.reset(fault)
    context[_FRAME], context[_FAULT] = frame.address, fault.address
    k.call(run_block, code + FIRST_INSTRUCTION, code + code[LENGTH], context)
    with k.when(fault[0] != 0, likely=False):
        k.pointer_to(frame[REPORT], int64).store(fault[1])
    k.finish(fault[0])


@functools.cache
def entry_point() -> tuple[Callable[[bytes], int], Routine]:
    """`run_frame` as a Python function, and the routine that keeps it loaded."""
    routine = run_frame()
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(routine.address), routine
