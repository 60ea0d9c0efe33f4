"""Names for the order in which a tensor's dimensions lie in memory."""

from __future__ import annotations

import enum

from .errors import ShapeError
from .shapes import Ints, channels_last_order

__all__ = [
    "channels_last", "channels_last_3d", "contiguous_format", "memory_format", "preserve_format",
]  # fmt: skip


class memory_format(enum.Enum):
    """How to arrange a new tensor's dimensions, as its strides will show."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()

    def __repr__(self) -> str:
        return f"rushlight.{self.name}"

    __str__ = __repr__

    def fits(self, ndim: int) -> bool:
        return ndim == {"channels_last": 4, "channels_last_3d": 5}.get(self.name, ndim)

    def order(self, ndim: int) -> Ints | None:
        """The dimensions from outermost to innermost, or None to keep them as they are."""
        if self is preserve_format:
            return None
        if self is contiguous_format:
            return tuple(range(ndim))
        if not self.fits(ndim):
            raise ShapeError(f"The {self.name} format does not fit a tensor of rank {ndim}.")
        return channels_last_order(ndim)


contiguous_format, preserve_format, channels_last, channels_last_3d = memory_format
