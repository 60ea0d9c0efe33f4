"""Where a run's checkpoint goes: never on top of an earlier one."""

import itertools
import os
from pathlib import Path

from rushlight.cli.errors import CommandError
from rushlight.serialization import save


def check_destination(out: Path) -> None:
    """Fail before training, and not after it, if `out` cannot take a checkpoint."""
    if _names_file(out) and out.exists():
        raise CommandError(f"{out} exists already. Give --out a new name, or a folder.")
    folder = out.parent if _names_file(out) else out
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise CommandError(f"cannot save to {out}: {existing} is not a writable folder.")


def save_checkpoint(checkpoint: dict, out: Path, stem: str) -> Path:
    """Save to `out` if it names a file, else to the first free `out/stem-N.pt`. Return the path."""
    folder, wanted = out, []
    if _names_file(out):  # numbered names remain, should another run have taken it meanwhile
        folder, wanted, stem = out.parent, [out], out.stem
    folder.mkdir(parents=True, exist_ok=True)
    numbered = (folder / f"{stem}-{number}.pt" for number in itertools.count(1))
    path = next(filter(_claim, itertools.chain(wanted, numbered)))
    try:
        save(checkpoint, path)
    except BaseException:
        path.unlink()
        raise
    return path


def _names_file(out: Path) -> bool:
    return out.suffix in (".pt", ".pth")


def _claim(path: Path) -> bool:
    """Create `path` if it is free, in one step, so that runs side by side get different names."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
