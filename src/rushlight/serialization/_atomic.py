"""Replace a file in one step, so that a failed write leaves the old one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def open_atomic(path: str) -> Iterator[IO[bytes]]:
    """Yield a stream whose content appears at `path` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:  # a pipe or a device must be written to, not replaced
            yield stream
        return
    target = Path(path).resolve()  # a symbolic link goes on pointing at the checkpoint
    if not target.parent.is_dir():
        raise RuntimeError(f"save: cannot write {path}: the folder {target.parent} does not exist.")
    draft = target.with_name(f".{os.urandom(8).hex()}.partial")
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
