"""Collectives as operations, so that under `compile` they are library calls on the tape.

Each also reads and writes a token. To the compiler that is state like any other, so it neither
drops a collective nor moves one past another.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.layout import Layout
from rushlight._engine.kernels.expressions import View
from rushlight._engine.kernels.steps import LibraryCall, Step
from rushlight._engine.tensor.dispatch import Primitive
from rushlight._engine.tensor.state import flush, using
from rushlight.distributed import _nccl
from rushlight.distributed._channel import Channel, Exchange, drain

_started: dict[int, Any] = {}
"""By its array's address, the future or the CUDA event of each exchange that is under way."""
_latest_device: rl.device | None = None


class _InPlace(Primitive):
    """`action(array, **settings)` on the memory of a flat tensor."""

    writes = (0, 1)
    differentiable = False

    def __init__(self, action: Callable[..., None]) -> None:
        super().__init__(f"{action.__name__.strip('_')}_collective")
        self.action = action

    def infer(self, flat: Layout, token: Layout, **_: Any) -> None:
        assert flat.ndim == 1 and flat.is_contiguous

    def lower(self, flat: View, token: View, **settings: Any) -> list[Step]:
        def call(*arrays: Any) -> tuple[Any, ...]:
            self.action(arrays[0], **settings)
            return arrays

        return [LibraryCall(call, [flat, token], [flat, token])]

    def batch(self, *operands: Any, **settings: Any) -> None:
        raise RuntimeError("A collective cannot be called inside vmap.")


@_InPlace
def _run(array: Any, *, channel: Channel, exchange: Exchange) -> None:
    drain()
    if type(array) is np.ndarray:
        channel.run(exchange, array)
    else:
        _nccl.finish(_nccl.start(channel, exchange, array))


@_InPlace
def _start(array: Any, *, channel: Channel, exchange: Exchange) -> None:
    if type(array) is np.ndarray:
        _started[array.ctypes.data] = channel.start(exchange, array)
    else:
        drain()
        _started[array.data.ptr] = _nccl.start(channel, exchange, array)


@_InPlace
def _finish(array: Any) -> None:
    """Nothing is under way if the program that was to start it failed first."""
    if type(array) is np.ndarray:
        if future := _started.pop(array.ctypes.data, None):
            future.result()
    elif event := _started.pop(array.data.ptr, None):
        _nccl.finish(event)


@functools.cache
def _token(device: rl.device) -> Tensor:
    with using(tape=None):
        return rl.zeros(1, dtype=rl.uint8, device=device)


def _in_turn(device: rl.device) -> Tensor:
    """The device's token. Each device has its own, so a change of device first runs the tape."""
    global _latest_device
    if device != _latest_device:
        flush()
        _latest_device = device
    return _token(device)


def run(channel: Channel, exchange: Exchange, flat: Tensor) -> None:
    """Do an exchange in place."""
    _run(flat, _in_turn(flat.device), channel=channel, exchange=exchange)


def start(channel: Channel, exchange: Exchange, flat: Tensor) -> None:
    """Begin an exchange. Keep `flat` alive and untouched until `finish`."""
    _start(flat, _in_turn(flat.device), channel=channel, exchange=exchange)


def finish(flat: Tensor) -> None:
    """Wait for the exchange that was started on `flat`."""
    _finish(flat, _in_turn(flat.device))
