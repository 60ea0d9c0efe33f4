"""Replace a file in one step, so that a failed write leaves the old one."""

import functools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_DRAFT = ".{}.partial"
_DIGITS = 16
# Age tells a dead draft from a live one even across hosts, which locks and process ids do not.
_SECONDS_TO_ABANDON = 3600
_SECONDS_BETWEEN_SWEEPS = 600


@contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a stream whose content appears at `path` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:  # a pipe or a device must be written to, not replaced
            yield stream
        return
    target = Path(path).resolve()  # a symbolic link goes on pointing at the checkpoint
    if not target.parent.is_dir():
        raise RuntimeError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not os.access(target, os.W_OK):  # renaming would not ask
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    _sweep(target.parent, time.monotonic() // _SECONDS_BETWEEN_SWEEPS)
    draft = target.with_name(_DRAFT.format(os.urandom(_DIGITS // 2).hex()))
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@functools.lru_cache(maxsize=256)
def _sweep(folder: Path, period: float) -> None:
    """Delete the drafts of killed processes. Once a `period`, since a folder may be huge."""
    for draft in folder.glob(_DRAFT.format("[0-9a-f]" * _DIGITS)):
        with suppress(OSError):  # it has just been renamed, or is another user's
            if time.time() - draft.stat().st_mtime > _SECONDS_TO_ABANDON:
                draft.unlink()
