"""Collectives on CuPy arrays, by NCCL. They have a stream of their own, to overlap other work."""

from __future__ import annotations

import functools
from typing import Any

from rushlight.distributed._channel import Channel, Exchange

_REDUCIBLE = {"int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"}


@functools.cache
def _connect(channel: Channel, device: int) -> tuple[Any, Any]:
    from cupy.cuda import Stream, nccl

    if not nccl.available:
        raise ImportError("Collectives on a GPU need NCCL: pip install nvidia-nccl-cu13")
    name = channel.comm.bcast(None if channel.rank else nccl.get_unique_id())
    return nccl.NcclCommunicator(channel.size, name, channel.rank), Stream(non_blocking=True)


def start(channel: Channel, exchange: Exchange, array: Any) -> Any:
    """Queue the exchange behind the current stream's work. Returns the event of its end."""
    from cupy.cuda import get_current_stream, nccl, runtime

    name = "uint8" if array.dtype == bool else array.dtype.name
    if exchange.op and (name not in _REDUCIBLE or not hasattr(nccl, f"NCCL_{exchange.op}")):
        raise TypeError(f"{exchange.purpose}: NCCL has no {exchange.op} of {name}.")
    channel.meet_for(exchange, array)
    comm, stream = _connect(channel, runtime.getDevice())
    stream.wait_event(get_current_stream().record())
    at, nbytes = array.data.ptr, array.nbytes
    if exchange.kind == "broadcast":
        comm.broadcast(at, at, nbytes, nccl.NCCL_UINT8, exchange.root, stream.ptr)
    elif exchange.kind == "all_gather":
        part = nbytes // channel.size
        comm.allGather(at + channel.rank * part, at, part, nccl.NCCL_UINT8, stream.ptr)
    else:
        of, op = (getattr(nccl, f"NCCL_{each}") for each in (name.upper(), exchange.op))
        comm.allReduce(at, at, array.size, of, op, stream.ptr)
    return stream.record()


def finish(event: Any) -> None:
    """Have the current stream's later work wait for an exchange."""
    from cupy.cuda import get_current_stream

    get_current_stream().wait_event(event)
