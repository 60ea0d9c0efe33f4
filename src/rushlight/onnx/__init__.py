"""Exchange models with other frameworks and runtimes, as ONNX files. Needs the `onnx` extra."""

from rushlight.onnx._import import load, supported_operators


def is_in_onnx_export() -> bool:
    """Whether the calling code is being run by `export`."""
    return False
