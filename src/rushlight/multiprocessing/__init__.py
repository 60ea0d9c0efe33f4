"""`spawn`, which starts ranks, and those parts of Python's module that set up a loader's workers.

PyTorch's `Process`, `Queue` and `Pool` share the tensors that they are given, and are left out.
"""

from multiprocessing import (
    Manager,
    cpu_count,
    current_process,
    freeze_support,
    get_all_start_methods,
    get_context,
    get_start_method,
    set_start_method,
)

from rushlight import _lazy
from rushlight.multiprocessing._spawn import (
    ProcessContext,
    ProcessException,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
)

__all__ = [
    "Manager", "ProcessContext", "ProcessException", "ProcessExitedException",
    "ProcessRaisedException", "cpu_count", "current_process", "freeze_support",
    "get_all_start_methods", "get_context", "get_start_method", "set_sharing_strategy",
    "set_start_method", "spawn",
]  # fmt: skip


def set_sharing_strategy(new_strategy: str) -> None:
    """A hint. A loader's workers send their batches through pipes."""


_lazy.watch(__name__)
