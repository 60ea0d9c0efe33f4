"""Lets Ctrl-C stop a long program, which Python would otherwise wait for.

The calling thread asks Python a few times a second whether SIGINT has come, and stops the program
as a failed check would. No handler runs meanwhile, since it could see tensors half written.
"""

from __future__ import annotations

import signal
import threading

from llvmlite import ir

from ...core.dtypes import int32
from ...kernels.language import Kernel
from ...kernels.memory import Pointer
from ...kernels.values import Value, minimum, where
from .threads import clock

LONG_WORK = 1 << 30
"""The `Step.work` that takes a fraction of a second at worst, and so need not be cut short."""
_PERIOD_NANOSECONDS = 250_000_000
_SOON_NANOSECONDS = 500_000
_LONGEST_STRIDE = 64
# Words of a run's fault record, away from the cache line that all threads keep reading.
_STOPS_WITH, _NEXT_QUESTION, _LAST_READING, _STRIDE, _COUNTDOWN, FAULT_WORDS = range(16, 22)


def is_awaited() -> bool:
    """Whether Ctrl-C would raise `KeyboardInterrupt` in this thread."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def reset(fault: Pointer) -> None:
    fault[_STOPS_WITH] = fault[_NEXT_QUESTION] = fault[_LAST_READING] = 0


def allow(k: Kernel, fault: Pointer, number: Value) -> None:
    """From here on Ctrl-C stops the run with the fault `number`, or has to wait if that is 0."""
    fault[_STOPS_WITH] = number
    fault[_STRIDE] = fault[_COUNTDOWN] = 1
    with k.when(fault[_NEXT_QUESTION] == 0):
        fault[_NEXT_QUESTION] = clock(k) + _PERIOD_NANOSECONDS


def look(k: Kernel, fault: Pointer) -> None:
    """On the calling thread, stop the run if that is allowed and Ctrl-C was pressed."""
    with k.when(fault[_STOPS_WITH] != 0):
        fault[_COUNTDOWN] -= 1
        with k.when(fault[_COUNTDOWN] == 0, likely=False):
            now = clock(k)  # too dear to read after each of many short kernels
            is_soon = now - fault[_LAST_READING] < _SOON_NANOSECONDS
            stride = where(is_soon, minimum(2 * fault[_STRIDE], _LONGEST_STRIDE), 1)
            fault[_LAST_READING], fault[_STRIDE], fault[_COUNTDOWN] = now, stride, stride
            with k.when(now > fault[_NEXT_QUESTION]):
                fault[_NEXT_QUESTION] = now + _PERIOD_NANOSECONDS
                with k.when(_was_pressed(k)):
                    fault.atomic("xchg", fault[_STOPS_WITH])


def _was_pressed(k: Kernel) -> Value:
    state = k.call_external("PyGILState_Ensure", ir.IntType(32))
    answer = k.call_external("PyOS_InterruptOccurred", ir.IntType(32))
    k.call_external("PyGILState_Release", ir.VoidType(), state)
    return Value(k, answer, int32) != 0
