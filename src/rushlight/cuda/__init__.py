"""Questions about NVIDIA GPUs, which this version does not support.

What scripts call to choose a device, to seed or to report memory works. What needs a GPU raises.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from rushlight._engine.api import OutOfMemoryError, Tensor
from rushlight._engine.core import dtypes
from rushlight._engine.core.device import DeviceLike
from rushlight._engine.core.device import device as _Device
from rushlight._engine.tensor.legacy import tensor_type


class UnavailableError(RuntimeError, AssertionError):
    """A GPU was needed. PyTorch raises either base for that, depending on the call."""


def _unavailable(name: str) -> NoReturn:
    raise UnavailableError(
        f"cuda.{name} needs a GPU, and this version of rushlight runs on the CPU only. "
        f"Check cuda.is_available() first."
    )


def _select(name: str, wanted: DeviceLike) -> None:
    if isinstance(wanted, int) and wanted < 0:  # stands for no device
        return
    if wanted is not None and _Device(wanted).type != "cuda":
        raise ValueError(f"cuda.{name}: needs a CUDA device, but got '{wanted}'.")
    _unavailable(name)


def is_available() -> bool:
    """Whether tensors can be put on a GPU."""
    return device_count() > 0


def is_initialized() -> bool:
    """Whether a GPU has been used."""
    return False


def device_count() -> int:
    """How many GPUs can be used."""
    return 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU that computes in bfloat16."""
    return False


def current_device() -> int:
    """The index of the selected GPU."""
    _unavailable("current_device")


def set_device(device: DeviceLike) -> None:
    """Select a GPU, or with a negative index do nothing."""
    _select("set_device", device)


class device:
    """Select a GPU inside a `with` statement, or with a negative index do nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self._wanted = device

    def __enter__(self) -> None:
        _select("device", self._wanted)

    def __exit__(self, *exception: object) -> None:
        pass


def get_device_name(device: DeviceLike = None) -> str:
    """A GPU's product name."""
    _unavailable("get_device_name")


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """A GPU's compute capability."""
    _unavailable("get_device_capability")


def get_device_properties(device: DeviceLike = None) -> Any:
    """A GPU's name, memory and other properties."""
    _unavailable("get_device_properties")


def synchronize(device: DeviceLike = None) -> None:
    """Wait for a GPU's work."""
    _unavailable("synchronize")


class Event:
    """A point in a GPU's stream of work."""

    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        _unavailable("Event")


def manual_seed(seed: int) -> None:
    """Seed the selected GPU, if there is one."""


def manual_seed_all(seed: int) -> None:
    """Seed every GPU that there is."""


def get_rng_state_all() -> list[Tensor]:
    """The generator state of every GPU."""
    return []


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Restore the generator state of every GPU that there is."""


def empty_cache() -> None:
    """Return unused memory to every GPU that there is."""


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors take on a GPU."""
    return 0


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The most bytes that tensors have taken on a GPU."""
    return 0


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes held on a GPU, in use or cached."""
    return 0


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The most bytes that have been held on a GPU."""
    return 0


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Start the peaks again from the present amounts."""


BoolTensor, ByteTensor, CharTensor, ShortTensor, IntTensor, LongTensor = (
    tensor_type(each, True) for each in dtypes.ALL[:6]
)
HalfTensor, BFloat16Tensor, FloatTensor, DoubleTensor = (
    tensor_type(each, True) for each in dtypes.ALL[6:]
)
