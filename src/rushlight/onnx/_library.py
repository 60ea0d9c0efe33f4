"""The `onnx` package, which is optional, and its names for element types."""

from typing import Any

from rushlight._engine.core import dtypes, extras

DTYPES = {
    1: dtypes.float32,
    2: dtypes.uint8,
    3: dtypes.int8,
    5: dtypes.int16,
    6: dtypes.int32,
    7: dtypes.int64,
    9: dtypes.bool_,
    10: dtypes.float16,
    11: dtypes.float64,
    16: dtypes.bfloat16,
}
"""rushlight's dtypes by their number in `onnx.TensorProto.DataType`, which the format fixes."""

ELEMENT_TYPES = {of: number for number, of in DTYPES.items()}
"""The number of each of rushlight's dtypes."""


def library() -> Any:
    """The `onnx` package, or an error that says how to get it."""
    return extras.require("onnx", "onnx", "ONNX files need the onnx package")
