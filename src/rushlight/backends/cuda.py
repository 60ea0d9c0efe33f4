"""Switches for NVIDIA GPUs. `matmul.allow_tf32` lets products round float32 factors to TF32."""

import importlib.util

from rushlight.backends._options import option


class _Matmul:
    allow_tf32 = option("tf32_products")


matmul = _Matmul()


def is_built() -> bool:
    """Whether the `cuda` extra is installed."""
    return importlib.util.find_spec("cupy") is not None
