"""A run's checkpoint, which never goes on top of another run's."""

import itertools
import os
import pickle
from pathlib import Path
from typing import Any

from rushlight.cli.errors import CommandError
from rushlight.cli.models import CLASSES, MODELS, SIDE
from rushlight.serialization import load
from rushlight.train import Checkpoint, Run

# What a checkpoint means if it does not say.
_DIGITS = {"classes": list(map(str, range(CLASSES))), "channels": 1, "size": SIDE, "on_black": True}


def check_destination(out: Path) -> None:
    """Fail before training, and not after it, if `out` cannot take a checkpoint."""
    if _names_file(out) and out.exists():
        raise CommandError(f"{out} exists already. Give --out a new name, or a folder.")
    folder = out.parent if _names_file(out) else out
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise CommandError(f"cannot save to {out}: {existing} is not a writable folder.")


def claim_path(out: Path, stem: str) -> Path:
    """Create `out` if it names a file, else the first free `out/stem-N.pt`. Return the path."""
    folder, wanted = out, []
    if _names_file(out):  # numbered names remain, should another run have taken it meanwhile
        folder, wanted, stem = out.parent, [out], out.stem
    folder.mkdir(parents=True, exist_ok=True)
    numbered = (folder / f"{stem}-{number}.pt" for number in itertools.count(1))
    return next(filter(_claim, itertools.chain(wanted, numbered)))


class Keeper(Checkpoint):
    """Saves from the start and every minute, with the model's card and its latest accuracy."""

    def __init__(self, path: Path, card: dict[str, Any]) -> None:
        super().__init__(path, every_seconds=60, extra=card)

    def on_fit_begin(self, run: Run) -> None:
        super().on_fit_begin(run)
        if not run.step:
            self.save(run)

    def save(self, run: Run) -> None:
        if not run.history.stopped:  # here only a loss that is not finite stops a run
            self.extra = {**self.extra, "accuracy": run.logs.get("valid_accuracy")}
            super().save(run)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Load what `rushlight train` saved."""
    try:
        saved = load(path, map_location="cpu")
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise CommandError(str(error).removeprefix("load: ")) from None
    needed = {"model", "state_dict", "mean", "std"}
    if not isinstance(saved, dict) or needed - saved.keys() or str(saved["model"]) not in MODELS:
        raise CommandError(f"{path} is not a checkpoint of `rushlight train`.")
    return _DIGITS | saved


def _names_file(out: Path) -> bool:
    return out.suffix in (".pt", ".pth")


def _claim(path: Path) -> bool:
    """Create `path` if it is free, in one step, so that runs side by side get different names."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
