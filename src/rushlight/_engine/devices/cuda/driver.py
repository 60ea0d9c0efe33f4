"""Whether there are GPUs, and what to do about it if there are none."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any

from ...core import extras
from ...core.errors import UnavailableError

if TYPE_CHECKING:
    from ...core.device import device as Device
    from .gpu import Gpu

in_use: dict[Device, Gpu] = {}
_is_started = _is_forked = False


def cupy() -> Any:
    return importlib.import_module("cupy")


def cudnn() -> Any:
    return importlib.import_module("cudnn")


def has_cudnn() -> bool:
    return importlib.util.find_spec("cudnn") is not None


@functools.cache
def _survey() -> tuple[int, str]:
    """How many GPUs there are, and why there are no more."""
    global _is_started
    try:
        runtime = cupy().cuda.runtime
    except ImportError as error:
        return 0, f"{error}. {extras.advice('cuda')}"
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        return 0, f"it needs an NVIDIA GPU and a driver for CUDA 13, and found none ({error})"
    _is_started = True
    return count, f"this machine has {count} GPU{'s' * (count != 1)}, numbered from 0"


def device_count() -> int:
    return _survey()[0]


def checked_index(index: int | None) -> int:
    """The index of a GPU that is there. None stands for the one that this thread has selected."""
    count, reason = _survey()
    if (index or 0) >= count:
        name = "cuda" if index is None else f"cuda:{index}"
        raise UnavailableError(f"Device '{name}' is not available: {reason}")
    refuse_if_forked()
    return cupy().cuda.runtime.getDevice() if index is None else index


def refuse_if_forked() -> None:
    if _is_forked:
        raise UnavailableError(
            "A process that was forked after CUDA had started cannot use a GPU. Keep a data set "
            "on the CPU if the loader has workers, or start processes with the 'spawn' method."
        )


def _note_fork() -> None:
    global _is_forked
    _is_forked = _is_started


os.register_at_fork(after_in_child=_note_fork)
