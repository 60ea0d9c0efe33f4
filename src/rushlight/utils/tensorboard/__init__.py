"""Writes logs for TensorBoard. Needs the `tensorboard` extra."""

from rushlight._engine.core import extras as _extras

_extras.require("tensorboard", "tensorboard", "SummaryWriter needs the tensorboard package")
_extras.require("PIL", "tensorboard", "SummaryWriter needs Pillow")

from rushlight.utils.tensorboard.writer import SummaryWriter  # noqa: E402

__all__ = ["SummaryWriter"]
