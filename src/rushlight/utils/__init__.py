"""Tools around training: data loading, activation checkpointing, logging and timing."""

import typing as _typing

from rushlight import _lazy

if _typing.TYPE_CHECKING:
    from . import benchmark, checkpoint, data, hooks, tensorboard

_lazy.watch(__name__, lazy=["benchmark", "checkpoint", "data", "hooks", "tensorboard"])
