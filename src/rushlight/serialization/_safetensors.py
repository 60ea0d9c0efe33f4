"""Flat dicts of tensors in the safetensors format."""

from collections.abc import Mapping
from typing import IO

import numpy as np
import safetensors.numpy

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.serialization._location import MapLocation, place


def write(obj: object, stream: IO[bytes]) -> None:
    """Write each tensor in full under its name, so that any reader finds tied weights too."""
    needed = "but a .safetensors file holds a flat dict from names to tensors. Use a .pt path."
    if not isinstance(obj, Mapping):
        raise TypeError(f"save: got a {type(obj).__name__}, {needed}")
    arrays = {}
    for name, value in obj.items():
        if not isinstance(name, str) or not isinstance(value, Tensor):
            raise TypeError(f"save: got a {type(value).__name__} under the key {name!r}, {needed}")
        # The library ignores strides: it would write a transposed array wrongly, in silence.
        arrays[name] = np.asarray(value.detach().cpu().numpy(), order="C")
    stream.write(safetensors.numpy.save(arrays, metadata={"format": "pt"}))


def read(path: str, where: MapLocation) -> dict[str, Tensor]:
    """Read every tensor of the file into memory of its own."""
    tensors = {}
    with safetensors.safe_open(path, "np") as file:
        for name in file.offset_keys():
            tensor = rl.from_numpy(file.get_tensor(name)).clone()
            storage = place(tensor.untyped_storage(), "cpu", where)
            tensors[name] = tensor.set_(storage, 0, tensor.shape, tensor.stride())
    return tensors
