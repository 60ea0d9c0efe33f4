"""Tools around training: data loading, activation checkpointing, logging and timing."""

from typing import TYPE_CHECKING

from rushlight import _lazy

if TYPE_CHECKING:
    from rushlight.utils import benchmark, checkpoint, data, tensorboard

_lazy.watch(__name__, lazy=["benchmark", "checkpoint", "data", "tensorboard"])
