"""Refuses ranks that were handed different runs, which would drift apart or see the wrong data."""

from __future__ import annotations

import zlib
from collections.abc import Sized
from contextlib import suppress
from typing import Any

import numpy as np

from rushlight._engine.api import Tensor
from rushlight.distributed import DistError
from rushlight.distributed._channel import Channel
from rushlight.distributed._objects import met
from rushlight.train._run import Run
from rushlight.train._shares import sampler_of
from rushlight.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

_DATA_ADVICE = (
    "Call manual_seed before anything random, such as random_split, or pass parallel='presplit' "
    "if each rank has its own part of the data."
)


def _sketch(data: Any) -> Any:
    """Enough to tell data in memory apart, without reading a sample by the user's code."""
    if isinstance(data, Tensor | np.ndarray):
        rows = data[:: len(data) // 8 + 1] if data.ndim else data
        values = rows.detach().cpu().clone().numpy() if isinstance(rows, Tensor) else rows
        return tuple(data.shape), values.dtype.hasobject or zlib.crc32(values.tobytes())
    if isinstance(data, DataLoader):
        return _sketch(data.dataset)
    if isinstance(data, Subset):
        indices = data.indices if isinstance(data.indices, Tensor) else np.asarray(data.indices)
        return _sketch(indices), _sketch(data.dataset)
    if isinstance(data, TensorDataset | ConcatDataset):
        return list(map(_sketch, vars(data).get("tensors") or vars(data).get("datasets", ())))
    if isinstance(data, list | tuple):
        return len(data), list(map(_sketch, data[:2]))
    with suppress(TypeError):
        if isinstance(data, Sized) and not isinstance(data, str):  # a path may vary by host
            return len(data)
    return None


def check_agreement(run: Run, channel: Channel, presplit: bool) -> None:
    settings = [
        {name: value for name, value in group.items() if isinstance(value, int | float | str)}
        for group in run.optimizer.param_groups
    ]
    own = {"epochs": run.epochs, "optimizer": (type(run.optimizer).__name__, settings)}
    for name, data in {"data": run.data, "valid": run.valid}.items():
        own[name] = data is None, presplit or sampler_of(data) is not None or _sketch(data)
    everyones = met(channel, "the check of fit's arguments").allgather(own)
    for rank, theirs in zip(channel.ranks, everyones, strict=True):
        for name, value in theirs.items():
            if value != everyones[0][name]:
                advice = f"{_DATA_ADVICE} " if name in ("data", "valid") else ""
                raise DistError(
                    f"fit: rank {rank} got other {name}= than rank {channel.ranks[0]}. {advice}"
                    "For a separate run on each rank, pass parallel=False."
                )
