"""The optional packages: importing them, and saying how to install one that is missing."""

import importlib
import shlex
import sys
from typing import Any

REQUIREMENTS = {
    "cuda": [
        "cuda-pathfinder>=1.8.4",
        "cupy-cuda13x[ctk]>=14.2,<15",
        "nvidia-cudnn-cu13>=9.16",
        "nvidia-cudnn-frontend~=1.18.0",
        "nvidia-nvvm~=13.0",
    ],
    "hub": ["huggingface-hub>=1"],
    "mpi": ["mpi4py>=4.1"],
    "onnx": ["onnx>=1.18"],
    "plot": ["matplotlib>=3.8"],
    "tensorboard": ["pillow>=10.1", "tensorboard>=2.20"],
    "vision": ["pillow>=10.1"],
}
"""As in pyproject.toml. Advice names these, since `rushlight[plot]` is on no package index."""


def install_command(*requirements: str) -> str:
    """It names this very Python, whose environment may not be the active one."""
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


def advice(extra: str) -> str:
    return f"Install the {extra} extra with: {install_command(*REQUIREMENTS[extra])}"


def require(module: str, extra: str, need: str) -> Any:
    """Import `module`. If it is missing, the error states the `need` and how to meet it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{need}. {advice(extra)}", name=error.name) from error
