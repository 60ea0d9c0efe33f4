"""Moves a storage's bytes between a file and a device, and chooses that device: `map_location`."""

import mmap
from collections.abc import Callable, Mapping
from typing import IO, TypeAlias

import numpy as np

from rushlight._engine import api as rl

MapLocation: TypeAlias = (
    Callable[[rl.UntypedStorage, str], rl.UntypedStorage | None]
    | Mapping[str, str]
    | rl.device
    | str
    | None
)

_CHUNK = 1 << 22  # streams copy what passes through them, so it goes piece by piece


def check_map_location(map_location: object) -> None:
    """Refuse a `map_location` of a kind that `place` does not know."""
    if not (callable(map_location) or isinstance(map_location, Mapping | rl.device | str | None)):
        raise TypeError(
            f"load: got map_location={map_location!r}, but needs a device, a dict or a function."
        )


def place(storage: rl.UntypedStorage, saved_on: str, where: MapLocation) -> rl.UntypedStorage:
    """Return the storage to use for one that was just read, and was saved on device `saved_on`."""
    target: rl.device | str = saved_on
    if isinstance(where, Mapping):
        target = where.get(saved_on, saved_on)
    elif isinstance(where, rl.device | str):
        target = where
    elif where is not None and (placed := where(storage, saved_on)) is not None:
        return placed
    try:
        return storage.to(device=target)
    except RuntimeError as error:
        raise RuntimeError(
            f"a tensor saved on {saved_on} cannot go to {target}. {error} To load it on the CPU, "
            "pass map_location='cpu'."
        ) from error


def fill(storage: rl.UntypedStorage, source: IO[bytes]) -> rl.UntypedStorage:
    """Read all the bytes of a storage in main memory."""
    room = storage.numpy().data
    while room:
        piece = source.read(min(len(room), _CHUNK))
        if not piece:
            raise ValueError(f"it is cut off: {len(room):,} bytes of a tensor are missing.")
        room[: len(piece)] = piece
        room = room[len(piece) :]
    return storage


class MappedFile:
    """A file whose pages are read when they are first used, and copied when first written to."""

    def __init__(self, stream: IO[bytes]) -> None:
        pages = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        self.bytes = np.frombuffer(pages, np.uint8)

    def storage(self, start: int, nbytes: int, itemsize: int) -> rl.UntypedStorage:
        """The storage that lies at `start`."""
        if start + nbytes > len(self.bytes):
            raise ValueError("it is cut off: a tensor lies past its end.")
        if nbytes and start % itemsize:
            raise ValueError("its tensors are not aligned, so mmap=True cannot be used with it.")
        storage = rl.from_numpy(self.bytes[start : start + nbytes]).untyped_storage()
        storage._storage.exports = None  # nobody holds the array, so compile need not copy it
        return storage


class Sequential:
    """Offers nothing of a stream but `write`.

    `zipfile` then never goes back to fill in a header, which would fail in a gzip stream and
    would corrupt a file that is open for appending.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def write(self, content: bytes | memoryview) -> int:
        rest = memoryview(content)
        while rest:
            written = self._stream.write(rest[:_CHUNK])  # an unbuffered file may take only part
            rest = rest[_CHUNK if written is None else written :]
        return len(content)

    def flush(self) -> None:
        self._stream.flush()
