"""Callbacks that write the history as it grows: to a CSV file and to TensorBoard."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from rushlight.train._callback import Callback, check_count
from rushlight.train._checkpoints import prepare_file
from rushlight.train._history import numbers_of
from rushlight.train._run import Run

if TYPE_CHECKING:
    from rushlight.utils.tensorboard import SummaryWriter


class CSVLogger(Callback):
    """Keep the history in a CSV file. It is written whole, so resuming repeats no row."""

    order, every_rank = 1, False

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def on_fit_begin(self, run: Run) -> None:
        prepare_file(self, self.path)

    def on_epoch_end(self, run: Run) -> None:
        run.history.to_csv(self.path)


class TensorBoardLogger(Callback):
    """Log each epoch's numbers to `log_dir`, and "step_loss" after every `every_steps` steps."""

    order, every_rank = 1, False

    def __init__(
        self, log_dir: str | os.PathLike[str] | None = None, *, every_steps: int = 50
    ) -> None:
        check_count("TensorBoardLogger", every_steps=every_steps)
        self.log_dir, self.every_steps = log_dir, every_steps
        self.writer: SummaryWriter

    def on_fit_begin(self, run: Run) -> None:
        from rushlight.utils.tensorboard import SummaryWriter

        # A resumed run takes again the steps that followed its checkpoint.
        self.writer = SummaryWriter(self.log_dir, purge_step=run.step + 1 if run.step else None)

    def on_step_end(self, run: Run) -> None:
        if run.step % self.every_steps == 0:
            self.writer.add_scalar("step_loss", run.loss, run.step)

    def on_epoch_end(self, run: Run) -> None:
        for name, value in numbers_of(run.logs).items():
            self.writer.add_scalar(name, value, run.step)
        self.writer.flush()

    def close(self) -> None:
        if hasattr(self, "writer"):
            self.writer.close()
