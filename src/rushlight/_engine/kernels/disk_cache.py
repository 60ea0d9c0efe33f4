"""Compiled kernels on disk. Whatever goes wrong here costs a recompilation and nothing else."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
from pathlib import Path

import platformdirs

LIMIT_BYTES = 32 << 20
"""About 20,000 kernels. A process that compiles any has to list them all once."""
_DIGEST_BYTES = hashlib.sha256().digest_size
_room: dict[Path, int] = {}
"""How many bytes this process may add to a directory before it has to trim it again."""


def directory() -> Path:
    try:
        return Path(os.environ.get("RUSHLIGHT_CACHE") or platformdirs.user_cache_dir("rushlight"))
    except RuntimeError:  # a user without a home, as in some containers, keeps nothing
        return Path(os.devnull)


def _path(key: str) -> Path:
    return directory() / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.kernel"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def read(key: str) -> bytes | None:
    """The payload stored under `key`, if it is there and whole."""
    try:
        content = _path(key).read_bytes()
    except OSError:
        return None
    payload = content[_DIGEST_BYTES:]
    return payload if content[:_DIGEST_BYTES] == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    path = _path(key)
    partial = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}.kernel")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_room(path.parent, _DIGEST_BYTES + len(payload))
        try:
            partial.write_bytes(_checksum(key, payload) + payload)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def entries() -> list[tuple[Path, os.stat_result]]:
    found = []
    with contextlib.suppress(OSError):
        for path in directory().glob("*.kernel"):
            with contextlib.suppress(OSError):  # another process may be trimming
                found.append((path, path.stat()))
    return found


def trim(limit: int) -> None:
    """Delete the least recently read entries until the rest fit in `limit` bytes."""
    for path, status in sorted(entries(), key=lambda entry: -entry[1].st_atime):
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)


def _make_room(folder: Path, nbytes: int) -> None:
    """Trimming lists the whole directory, so it makes room for many entries at a time."""
    if _room.get(folder, 0) < nbytes:
        _room[folder] = nbytes + LIMIT_BYTES // 16
        trim(LIMIT_BYTES - _room[folder])
    _room[folder] -= nbytes
