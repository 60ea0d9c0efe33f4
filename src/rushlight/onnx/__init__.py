"""Exchange models with other frameworks and runtimes, as ONNX files. Needs the `onnx` extra."""

from rushlight.onnx._export import (
    Dim,
    ExportError,
    ONNXProgram,
    TrainingMode,
    export,
    is_in_onnx_export,
)
from rushlight.onnx._import import load, supported_operators

__all__ = [
    "Dim", "ExportError", "ONNXProgram", "TrainingMode", "export", "is_in_onnx_export", "load",
    "supported_operators",
]  # fmt: skip
