"""Whether there are GPUs, and what to do about it if there are none."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from ...core import extras
from ...core.errors import UnavailableError

if TYPE_CHECKING:
    from ...core.device import device as Device
    from .gpu import Gpu

in_use: dict[Device, Gpu] = {}


def cupy() -> Any:
    return importlib.import_module("cupy")


def cudnn() -> Any:
    return importlib.import_module("cudnn")


def has_cudnn() -> bool:
    return importlib.util.find_spec("cudnn") is not None


@functools.cache
def _survey() -> tuple[int, str]:
    """How many GPUs there are, and why there are no more."""
    try:
        runtime = cupy().cuda.runtime
    except ImportError as error:
        return 0, f"{error}. {extras.advice('cuda')}"
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        return 0, f"it needs an NVIDIA GPU and a driver for CUDA 13, and found none ({error})"
    return count, f"this machine has {count} GPU{'s' * (count != 1)}, numbered from 0"


def device_count() -> int:
    return _survey()[0]


def checked_index(index: int | None) -> int:
    """The index of a GPU that is there. None stands for the one that this thread has selected."""
    count, reason = _survey()
    if (index or 0) >= count:
        name = "cuda" if index is None else f"cuda:{index}"
        raise UnavailableError(f"Device '{name}' is not available: {reason}.")
    return cupy().cuda.runtime.getDevice() if index is None else index
