"""Read PyTorch's zip format, checking every size and checksum on the way."""

import io
import struct
import sys
import zipfile
from typing import IO, Any

from rushlight._engine import api as rl
from rushlight.serialization._storages import MapLocation, MappedFile, fill, place
from rushlight.serialization._unpicklers import Unpickle
from rushlight.serialization._vocabulary import Reference

MAGIC = b"PK\x03\x04"
_MOST_EXPANSION = 32
"""A checkpoint that someone compressed may unpack to so many times its size."""
_ALLOWANCE = 1 << 20
_HEADER = struct.Struct("<26xHH")  # before an entry's name and extra field, and with their lengths


def read(stream: IO[bytes], where: MapLocation, unpickle: Unpickle, mmap: bool) -> Any:
    """Rebuild the object in `stream`."""
    start = stream.tell()
    size = stream.seek(0, io.SEEK_END) - start
    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile as error:
        raise ValueError(
            "its table of contents is unreadable: it is cut off or damaged."
        ) from error
    with archive:
        _check_contents(archive.infolist(), start, size)
        entries = _Entries(archive, size, where, MappedFile(stream) if mmap else None)
        description = entries.record("data.pkl")
        return unpickle(io.BytesIO(description), len(description), entries.storage)


def _check_contents(entries: list[zipfile.ZipInfo], start: int, size: int) -> None:
    """Refuse what could take far more memory than the file's size suggests."""
    if min(entry.header_offset for entry in entries) != start:
        raise ValueError("it is damaged, or holds several checkpoints where one was expected.")
    if any(x.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for x in entries):
        raise ValueError("it is damaged, or compressed by a method other than deflate.")
    is_packed = any(entry.compress_type == zipfile.ZIP_DEFLATED for entry in entries)
    claimed = sum(entry.file_size for entry in entries)
    if claimed > (_MOST_EXPANSION * size + _ALLOWANCE if is_packed else size):
        remedy = " If you trust it, zip it again without compression." * is_packed
        raise ValueError(f"it has {size:,} bytes, but claims to hold {claimed:,}.{remedy}")
    if not any(entry.CRC for entry in entries):  # PyTorch can be told to leave the checksums out
        for entry in entries:
            del entry.CRC


class _Entries:
    """The storages of one archive, each read once, however many tensors share it."""

    def __init__(
        self, archive: zipfile.ZipFile, size: int, where: MapLocation, mapped: MappedFile | None
    ) -> None:
        self._archive, self._size, self._where, self._mapped = archive, size, where, mapped
        self._loaded: dict[str, rl.UntypedStorage] = {}
        names = archive.namelist()
        self._folder = names[0].partition("/")[0]
        if f"{self._folder}/constants.pkl" in names:
            raise ValueError("it is a TorchScript program. From PyTorch, save its state_dict().")
        if f"{self._folder}/data.pkl" not in names:
            raise ValueError("it is a zip archive, but not a checkpoint: it has no data.pkl.")
        order = self.record("byteorder") if f"{self._folder}/byteorder" in names else b"little"
        if order != sys.byteorder.encode():
            raise ValueError(f"its byte order is {order[:9]!r}, but {sys.byteorder!r} is needed.")

    def record(self, name: str) -> bytes:
        """The content of an entry that is not a storage."""
        entry = self._archive.getinfo(f"{self._folder}/{name}")
        if entry.file_size > self._size + _ALLOWANCE:
            raise ValueError(f"it has {self._size:,} bytes, but its {name} {entry.file_size:,}.")
        with self._archive.open(entry) as source:
            return source.read(entry.file_size)  # with no limit, a false size would not bound it

    def storage(self, reference: Reference) -> rl.UntypedStorage:
        """Resolve one of the pickle's references to a storage."""
        if reference.key not in self._loaded:
            storage = self._read(reference)
            self._loaded[reference.key] = place(storage, reference.location, self._where)
        return self._loaded[reference.key]

    def _read(self, reference: Reference) -> rl.UntypedStorage:
        key, nbytes = reference.key, reference.nbytes
        entry = self._archive.getinfo(f"{self._folder}/data/{key}")
        if entry.file_size != nbytes:
            raise ValueError(f"storage {key} has {entry.file_size} bytes, but needs {nbytes}.")
        with self._archive.open(entry) as source:  # which checks the entry's header
            if self._mapped is None:
                return fill(rl.UntypedStorage(nbytes), source)
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError("it is compressed, so mmap=True cannot be used with it.")
        lengths = _HEADER.unpack_from(self._mapped.bytes.data, entry.header_offset)
        start = entry.header_offset + _HEADER.size + sum(lengths)
        return self._mapped.storage(start, nbytes, reference.itemsize)
