"""Flat dicts of tensors in the safetensors format."""

import math
from collections.abc import Mapping
from typing import IO

import numpy as np
import safetensors.numpy

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.shapes import dense_strides
from rushlight.serialization._storages import MapLocation, MappedFile, fill, place
from rushlight.serialization._vocabulary import TypedStorage, rebuild_tensor

_DTYPES = {
    "BOOL": rl.bool,
    "U8": rl.uint8,
    "I8": rl.int8,
    "I16": rl.int16,
    "I32": rl.int32,
    "I64": rl.int64,
    "F16": rl.float16,
    "BF16": rl.bfloat16,
    "F32": rl.float32,
    "F64": rl.float64,
}


def begins(head: bytes) -> bool:
    """Whether a file starts with the 64-bit length of a header, and that header's brace."""
    return head[4:9] == b"\0\0\0\0{"


def write(obj: object, stream: IO[bytes]) -> None:
    """Write each tensor in full under its name, so that any reader finds tied weights too."""
    needed = "but a .safetensors file holds a flat dict from names to tensors. Use a .pt path."
    if not isinstance(obj, Mapping):
        raise TypeError(f"save: got a {type(obj).__name__}, {needed}")
    arrays = {}
    for name, value in obj.items():
        if not isinstance(name, str) or not isinstance(value, Tensor):
            raise TypeError(f"save: got a {type(value).__name__} under the key {name!r}, {needed}")
        if name == "__metadata__":
            raise ValueError("save: a .safetensors file keeps the name '__metadata__' for itself.")
        # The library ignores strides: it would write a transposed array wrongly, in silence.
        arrays[name] = np.asarray(value.detach().cpu().numpy(), order="C")
    stream.write(safetensors.numpy.save(arrays, metadata={"format": "pt"}))


def read(stream: IO[bytes], path: str, where: MapLocation, mmap: bool) -> dict[str, Tensor]:
    """The library checks the header, and that the tensors follow it without a gap."""
    with safetensors.safe_open(path, "np") as file:
        slices = {name: file.get_slice(name) for name in file.offset_keys()}
        layouts = {name: (x.get_dtype(), x.get_shape()) for name, x in slices.items()}
    start = stream.seek(8 + int.from_bytes(stream.read(8), "little"))
    tensors, mapped = {}, MappedFile(stream) if mmap else None
    for name, (code, shape) in layouts.items():
        dtype = _dtype(name, code)
        nbytes = math.prod(shape) * dtype.itemsize
        storage = (
            mapped.storage(start, nbytes, dtype.itemsize)
            if mapped
            else fill(rl.UntypedStorage(nbytes), stream)
        )
        tensors[name] = _tensor(storage, dtype, shape, where)
        start += nbytes
    return tensors


def read_bytes(content: bytes, where: MapLocation) -> dict[str, Tensor]:
    """The same for a file that has no path."""
    tensors = {}
    for name, found in sorted(safetensors.deserialize(content)):
        storage = rl.tensor(
            np.frombuffer(found.pop("data"), np.uint8), device="cpu"
        ).untyped_storage()
        tensors[name] = _tensor(storage, _dtype(name, found["dtype"]), found["shape"], where)
    return tensors


def _dtype(name: str, code: str) -> rl.dtype:
    if code not in _DTYPES:
        raise ValueError(f"{name} has the dtype {code}, but rushlight has {', '.join(_DTYPES)}.")
    return _DTYPES[code]


def _tensor(
    storage: rl.UntypedStorage, dtype: rl.dtype, shape: list[int], where: MapLocation
) -> Tensor:
    data = TypedStorage(place(storage, "cpu", where), dtype)
    return rebuild_tensor(data, 0, tuple(shape), dense_strides(shape))
