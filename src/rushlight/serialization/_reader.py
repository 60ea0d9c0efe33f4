"""Read PyTorch's zip format, checking every size and checksum on the way."""

import io
import sys
import zipfile
from typing import IO, Any

from rushlight._engine import api as rl
from rushlight.serialization._location import MapLocation, place
from rushlight.serialization._unpicklers import SafeUnpickler, TrustingUnpickler
from rushlight.serialization._vocabulary import StorageType, TypedStorage

_CHUNK = 1 << 22  # zipfile copies what it reads, so a storage is filled piece by piece


def read(stream: IO[bytes], where: MapLocation, trusted: bool, options: dict[str, Any]) -> Any:
    """Rebuild the object in `stream`. `options` go to the unpickler."""
    with _open_archive(stream) as archive:
        entries = _Entries(archive, where)
        description = io.BytesIO(archive.read(f"{entries.folder}/data.pkl"))
        unpickler = (TrustingUnpickler if trusted else SafeUnpickler)(description, **options)
        unpickler.persistent_load = entries.storage  # type: ignore[method-assign]
        return unpickler.load()


def _open_archive(stream: IO[bytes]) -> zipfile.ZipFile:
    start = stream.tell()
    if (magic := stream.read(4)) != b"PK\x03\x04":
        raise ValueError(
            f"found {magic!r} at byte {start}, where a zip archive should begin. It is damaged, "
            "not a checkpoint, or in the format of PyTorch before 1.6."
        )
    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile as error:
        raise ValueError(
            "its table of contents is unreadable: it is cut off or damaged."
        ) from error
    if min(entry.header_offset for entry in archive.infolist()) != start:
        raise ValueError("it is damaged, or holds several checkpoints where one was expected.")
    return archive


class _Entries:
    """The storages of one archive, each read once, however many tensors share it."""

    def __init__(self, archive: zipfile.ZipFile, where: MapLocation) -> None:
        self.folder = archive.namelist()[0].partition("/")[0]
        self._archive, self._where = archive, where
        self._loaded: dict[str, rl.UntypedStorage] = {}
        marker = f"{self.folder}/byteorder"
        order = archive.read(marker).decode() if marker in archive.namelist() else "little"
        if order != sys.byteorder:
            raise ValueError(f"its byte order is {order!r}, but {sys.byteorder!r} is needed.")

    def storage(self, reference: tuple) -> TypedStorage | rl.UntypedStorage:
        """Resolve one of the pickle's references to a storage."""
        _, kind, key, device, count = reference
        typed = isinstance(kind, StorageType)
        if key not in self._loaded:
            storage = self._read(key, count * kind.dtype.itemsize if typed else count)
            self._loaded[key] = place(storage, device, self._where)
        return TypedStorage(self._loaded[key], kind.dtype) if typed else self._loaded[key]

    def _read(self, key: str, nbytes: int) -> rl.UntypedStorage:
        entry = self._archive.getinfo(f"{self.folder}/data/{key}")
        if entry.file_size != nbytes:
            raise ValueError(f"storage {key} has {entry.file_size} bytes, but needs {nbytes}.")
        storage = rl.UntypedStorage(nbytes)
        target = storage.numpy().data
        with self._archive.open(entry) as source:
            for start in range(0, nbytes, _CHUNK):
                piece = target[start : start + _CHUNK]
                content = source.read(len(piece))
                if len(content) != len(piece):
                    raise ValueError(f"storage {key} ends before its {nbytes} bytes.")
                piece[:] = content
        return storage
