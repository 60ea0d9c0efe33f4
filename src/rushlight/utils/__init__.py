"""Tools around training: data loading, activation checkpointing and logging."""

from typing import TYPE_CHECKING

from rushlight import _lazy

if TYPE_CHECKING:
    from rushlight.utils import checkpoint, data, tensorboard

_lazy.watch(__name__, lazy=["checkpoint", "data", "tensorboard"])
