"""The choice of attention kernels. It is a hint: one implementation serves every backend."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Sequence

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's implementations of `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(
    backends: Sequence[SDPBackend] | SDPBackend, set_priority: bool = False
) -> Iterator[None]:
    """A block that prefers these `backends`. All of them compute the same, so nothing changes."""
    listed = backends if isinstance(backends, list | tuple) else [backends]
    if not all(isinstance(each, SDPBackend) for each in listed):
        raise AssertionError(f"sdpa_kernel: needs an SDPBackend or a list, but got {backends!r}.")
    yield
