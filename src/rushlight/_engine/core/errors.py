"""Exceptions. Each derives from the type PyTorch raises, so its handlers still catch them."""


class ShapeError(RuntimeError):
    """The shapes of the operands do not fit the operation."""


class DTypeError(RuntimeError):
    """The element types of the operands do not fit the operation."""


class DeviceError(RuntimeError):
    """The operands are not all on one device."""


class UnavailableError(RuntimeError, AssertionError):
    """A device was needed that is not there. PyTorch raises either base, depending on the call."""


class AutogradError(RuntimeError):
    """A gradient was asked for that cannot be computed correctly."""


class OutOfRangeError(IndexError, RuntimeError):
    """A tensor held an index or a label outside its valid range."""


class OutOfMemoryError(RuntimeError):
    """The machine could not provide the memory for a tensor."""
