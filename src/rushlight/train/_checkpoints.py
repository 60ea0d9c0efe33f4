"""Callbacks that save: the whole run as it goes, and the best weights."""

from __future__ import annotations

import os
import sys
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rushlight.serialization import save
from rushlight.train._callback import Callback, Watcher, check_count
from rushlight.train._run import Run


def prepare_file(owner: object, path: Path) -> None:
    """Make the file's folder, so that a bad path fails before training and not after an epoch."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        raise IsADirectoryError(f"{type(owner).__name__}: {path} is a folder, but must be a file.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{type(owner).__name__}: cannot write in {path.parent}.")


class Checkpoint(Callback):
    """Keep in `path` all that `fit(resume=...)` needs to go on as if it had never stopped.

    The file is replaced after every `every_epochs` epochs, at the end and on Ctrl-C. Within an
    epoch it is replaced too if `every_steps` or `every_seconds` is given. The weights are under
    the key "state_dict", and the entries of `extra` are saved beside them.
    """

    order, every_rank = 2, False
    _saved_step: int | None = None

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        every_epochs: int = 1,
        every_steps: int | None = None,
        every_seconds: float | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        check_count("Checkpoint", every_epochs=every_epochs)
        if every_steps is not None:
            check_count("Checkpoint", every_steps=every_steps)
        if every_seconds is not None and not every_seconds > 0:
            raise ValueError(f"Checkpoint: got every_seconds={every_seconds}, but needs > 0.")
        self.path = Path(path)
        if self.path.suffix == ".safetensors":
            raise ValueError(f"Checkpoint: {path} could hold only tensors. Name a .pt file.")
        self.every_epochs, self.every_steps = every_epochs, every_steps
        self.every_seconds = every_seconds
        self.extra = {} if extra is None else extra

    def on_fit_begin(self, run: Run) -> None:
        if taken := sorted(self.extra.keys() & run.state_dict().keys()):
            raise ValueError(f"Checkpoint: extra has the keys {taken}, which the run needs.")
        prepare_file(self, self.path)
        self._saved_at = time.monotonic()

    def on_step_end(self, run: Run) -> None:
        if (self.every_steps and run.step % self.every_steps == 0) or (
            self.every_seconds and time.monotonic() - self._saved_at >= self.every_seconds
        ):
            self.save(run)

    def on_epoch_end(self, run: Run) -> None:
        if run.epoch % self.every_epochs == 0 or run.epoch == run.epochs or run.history.stopped:
            self.save(run)

    def on_interrupt(self, run: Run) -> None:
        self.save(run)
        if (
            isinstance(ctrl_c := sys.exception(), KeyboardInterrupt)
            and self._saved_step == run.step
        ):
            ctrl_c.add_note(f"The run is saved in {self.path}, after step {run.step:,}.")

    def save(self, run: Run) -> None:
        """Replace the file, unless that would trade sound weights for NaN."""
        if any(param.isnan().any() for param in run.parameters()):
            warnings.warn(f"Checkpoint: {self.path} is not saved: a weight is NaN.", stacklevel=2)
        else:
            save({**self.extra, **run.state_dict()}, self.path)
            self._saved_step = run.step
        self._saved_at = time.monotonic()


class BestCheckpoint(Watcher):
    """Save the model's `state_dict` to `path` whenever `monitor` is better than ever.

    `monitor` and `mode` are as for `EarlyStopping`.
    """

    order = 1  # before `Checkpoint`, which saves the best value
    every_rank = False

    def __init__(
        self, path: str | os.PathLike[str], *, monitor: str | None = None, mode: str | None = None
    ) -> None:
        super().__init__(monitor, mode)
        self.path = Path(path)

    def on_fit_begin(self, run: Run) -> None:
        super().on_fit_begin(run)
        prepare_file(self, self.path)

    def on_epoch_end(self, run: Run) -> None:
        if self.improved(run):
            save(run.model.state_dict(), self.path)
