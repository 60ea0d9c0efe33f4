"""Lets Ctrl-C stop a long program, which Python would otherwise wait for.

The calling thread asks Python a few times a second whether SIGINT has come, and stops the program
as a failed check would. No handler runs meanwhile, since it could see tensors half written.
"""

from __future__ import annotations

import signal
import threading

from llvmlite import ir

from ...core.dtypes import int32, int64
from ...kernels.language import Kernel
from ...kernels.memory import Pointer
from ...kernels.values import Value
from .threads import clock

LONG_WORK = 1 << 30
"""The `Step.work` that takes a fraction of a second at worst, and so need not be cut short."""
_PERIOD_NANOSECONDS = 250_000_000
# After the two words that kernels write, a run's fault record has these.
_STOPS_WITH, _NEXT_LOOK = 2, 3


def is_awaited() -> bool:
    """Whether Ctrl-C would raise `KeyboardInterrupt` in this thread."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def reset(fault: Pointer) -> None:
    fault[_STOPS_WITH] = fault[_NEXT_LOOK] = 0


def allow(k: Kernel, fault: Pointer, number: Value) -> None:
    """From here on Ctrl-C stops the run with the fault `number`, or has to wait if that is 0."""
    fault[_STOPS_WITH] = number
    with k.when(fault[_NEXT_LOOK] == 0):
        fault[_NEXT_LOOK] = clock(k) + _PERIOD_NANOSECONDS


def look(k: Kernel, fault: Pointer, thread: Value | int = 0) -> None:
    """Stop the run if that is allowed and Ctrl-C was pressed. Only thread 0, the caller, looks."""
    may_stop = (fault[_STOPS_WITH] != 0) & (k.value(thread, int64) == 0)
    with k.when(may_stop, likely=False), k.when((now := clock(k)) > fault[_NEXT_LOOK]):
        fault[_NEXT_LOOK] = now + _PERIOD_NANOSECONDS
        state = k.call_external("PyGILState_Ensure", ir.IntType(32))
        pressed = Value(k, k.call_external("PyOS_InterruptOccurred", ir.IntType(32)), int32)
        k.call_external("PyGILState_Release", ir.VoidType(), state)
        with k.when(pressed != 0):
            fault.atomic("xchg", fault[_STOPS_WITH])
