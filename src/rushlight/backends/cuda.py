"""Switches for NVIDIA GPUs. `matmul.allow_tf32` is only stored: it does not concern the CPU."""

from types import SimpleNamespace

matmul = SimpleNamespace(allow_tf32=False)


def is_built() -> bool:
    """Whether this version supports CUDA."""
    return False
