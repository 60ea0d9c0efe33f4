"""What `fit` prints: a line for each epoch, and a bar for whoever is watching."""

from __future__ import annotations

import math
import sys
import time
import warnings
from collections.abc import Sized
from contextlib import suppress
from typing import Any

from rushlight.train._callback import Callback
from rushlight.train._history import BOOKKEEPING, numbers_of
from rushlight.train._run import Run

_QUIET_SECONDS = 60.0  # how long a log goes without a line


def _bar(title: str, done: int, total: int | None) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a notebook without widgets gets a text bar
        from tqdm.auto import tqdm
    return tqdm(desc=title, initial=done, total=total, leave=False, unit="step")


def _steps(run: Run) -> int | None:
    with suppress(TypeError):  # a loader over a stream has `__len__`, but no length
        if isinstance(run.data, Sized):
            return math.ceil(len(run.data) / run._batches_dealt)
    return None


class Progress(Callback):
    """Lines go to standard output. Only terminals and notebooks get the bar."""

    order, every_rank = 1, False
    _bar: Any = None

    def on_fit_begin(self, run: Run) -> None:
        if (done := len(run.history.rows)) >= run.epochs:
            print(f"Nothing to train: the saved run has finished epoch {done}.", flush=True)
        elif run.step:
            print(f"Resuming in epoch {done + 1}, after step {run.step:,}.", flush=True)

    def on_epoch_begin(self, run: Run) -> None:
        self._title, self._spoke_at = f"Epoch {run.epoch}/{run.epochs}", time.monotonic()
        if "ipykernel" in sys.modules or (sys.stdout.isatty() and sys.stderr.isatty()):
            self._bar = _bar(self._title, run.batch, _steps(run))

    def on_step_end(self, run: Run) -> None:
        if self._bar is not None:
            if self._bar.update():
                self._bar.set_postfix_str(f"loss {run.means()['loss']:.4f}", refresh=False)
        elif time.monotonic() - self._spoke_at > _QUIET_SECONDS:
            self._spoke_at = time.monotonic()
            print(f"{self._title}, step {run.batch}: loss {run.means()['loss']:.4f}", flush=True)

    def on_epoch_end(self, run: Run) -> None:
        self.close()
        numbers = numbers_of(run.logs)
        scores = [f"{name} {x:.4f}" for name, x in numbers.items() if name not in BOOKKEEPING]
        print(f"{self._title}: {', '.join(scores)}, {numbers['seconds']:.1f} s", flush=True)

    def on_fit_end(self, run: Run) -> None:
        self.close()
        if run.history.stopped:
            print(f"Stopped: {run.history.stopped}.", flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
