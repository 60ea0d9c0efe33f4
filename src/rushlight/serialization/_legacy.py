"""PyTorch's format before 1.6, in which many weights were published. It has no checksums.

Five pickles follow each other: a magic number, a version, the machine's traits, the object and
the keys of its storages. Then comes each of those storages: a count of elements, and its bytes.
"""

import io
import pickle
import sys
from typing import IO, Any

from rushlight._engine import api as rl
from rushlight.serialization._storages import MapLocation, Sequential, fill, place
from rushlight.serialization._unpicklers import Unpickle
from rushlight.serialization._vocabulary import Reference
from rushlight.serialization._writer import Pickler

_MAGIC_NUMBER, _VERSION = 0x1950A86A20F9469CFC6C, 1001
MAGIC = pickle.encode_long(_MAGIC_NUMBER)
_TRAITS = {
    "protocol_version": _VERSION,
    "little_endian": sys.byteorder == "little",
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}


class _Pickler(Pickler):
    def persistent_id(self, obj: Any) -> tuple | None:
        reference = super().persistent_id(obj)
        return reference and (*reference, None)  # storages could once be views of others


def write(obj: object, stream: IO[bytes], protocol: int) -> None:
    """Write `obj` and the storages of the tensors in it."""
    target: Any = Sequential(stream)
    for part in (_MAGIC_NUMBER, _VERSION, _TRAITS):
        pickle.dump(part, target, protocol)
    pickler = _Pickler(target, protocol)
    pickler.dump(obj)
    pickle.dump([key for key, _ in pickler.storages.values()], target, protocol)
    for storage, (_, dtype) in pickler.storages.items():
        target.write((storage.nbytes() // dtype.itemsize).to_bytes(8, "little"))
        target.write(storage.cpu().numpy().data)


def read(stream: IO[bytes], where: MapLocation, unpickle: Unpickle, mmap: bool) -> Any:
    """Rebuild the object at the stream's position, and leave the stream just past it."""
    if mmap:
        raise ValueError("mmap=True needs the zip format of PyTorch 1.6 and later. Save it again.")
    start = stream.tell()
    size = stream.seek(0, io.SEEK_END) - start
    stream.seek(start)
    storages = _Storages(size, where)
    magic, version, traits, obj, keys = (unpickle(stream, size, storages.claim) for _ in range(5))
    kinds = list(map(type, (magic, version, traits, keys)))
    if kinds != [int, int, dict, list] or (magic, version) != (_MAGIC_NUMBER, _VERSION):
        raise ValueError("it is damaged, or in an unknown version of PyTorch's older format.")
    if traits["little_endian"] is not _TRAITS["little_endian"]:
        raise ValueError(f"it has the other byte order, but {sys.byteorder!r} is needed.")
    storages.fill(keys, stream)
    return obj


class _Storages:
    """Storages that tensors are laid over first, and whose bytes are read afterwards."""

    def __init__(self, size: int, where: MapLocation) -> None:
        self._room, self._where = size, where
        self._unfilled: dict[str, tuple[Reference, rl.UntypedStorage]] = {}

    def claim(self, reference: Reference) -> rl.UntypedStorage:
        if reference.key not in self._unfilled:
            self._room -= reference.nbytes
            if self._room < 0:
                raise ValueError("it is cut off or damaged: its tensors are larger than it is.")
            storage = place(rl.UntypedStorage(reference.nbytes), reference.location, self._where)
            self._unfilled[reference.key] = reference, storage
        return self._unfilled[reference.key][1]

    def fill(self, keys: list[Any], stream: IO[bytes]) -> None:
        if any(type(key) is not str for key in keys) or sorted(keys) != sorted(self._unfilled):
            raise ValueError("it is damaged: it lists other storages than its tensors use.")
        for reference, storage in map(self._unfilled.__getitem__, keys):
            if int.from_bytes(stream.read(8), "little") * reference.itemsize != reference.nbytes:
                raise ValueError(f"it is cut off or damaged at storage {reference.key}.")
            if (filled := fill(storage.cpu(), stream)) != storage:
                storage._as_tensor().copy_(filled._as_tensor())
