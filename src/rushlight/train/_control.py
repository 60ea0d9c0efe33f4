"""Callbacks that steer a run: schedules, clipping and reasons to stop."""

from __future__ import annotations

import copy
import math
from typing import Any

from rushlight.nn.utils import clip_grad_norm_, clip_grad_value_
from rushlight.optim.lr_scheduler import LRScheduler, OneCycleLR, ReduceLROnPlateau
from rushlight.train._callback import Callback, Watcher, check_count, monitored
from rushlight.train._run import Run


class Schedule(Callback):
    """Advance a learning-rate scheduler after `every` "step" or "epoch".

    The default is "step" for `OneCycleLR` and "epoch" for the others. `ReduceLROnPlateau` is given
    the column `monitor` of the history, by default the validation loss.
    """

    def __init__(
        self, scheduler: LRScheduler, every: str | None = None, monitor: str | None = None
    ) -> None:
        if every is None:
            every = "step" if isinstance(scheduler, OneCycleLR) else "epoch"
        if every not in ("step", "epoch"):
            raise ValueError(f"Schedule: got every={every!r}, but needs 'step' or 'epoch'.")
        if isinstance(scheduler, ReduceLROnPlateau):
            if every == "step":
                raise ValueError("Schedule: ReduceLROnPlateau needs every='epoch'.")
        elif monitor is not None:
            raise ValueError("Schedule: got a monitor, which only ReduceLROnPlateau reads.")
        self.scheduler, self.every, self.monitor = scheduler, every, monitor

    def on_fit_begin(self, run: Run) -> None:
        if self.scheduler.optimizer is not run.optimizer:
            raise ValueError("Schedule: the scheduler drives another optimizer than fit's.")

    def on_step_end(self, run: Run) -> None:
        if self.every == "step":
            self.scheduler.step()

    def on_epoch_end(self, run: Run) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(monitored(run, self.monitor, self))
        elif self.every == "epoch":
            self.scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        return self.scheduler.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if isinstance(self.scheduler, OneCycleLR):
            saved, wanted = state.get("total_steps", 0), self.scheduler.total_steps
            if saved != wanted:  # the saved cycle would run out early, or never come down
                raise ValueError(
                    f"Schedule: the saved run has a cycle of {saved} steps, but this one has "
                    f"{wanted}. Resume with the same number of steps, or start a new run."
                )
        self.scheduler.load_state_dict(state)


class ClipGradients(Callback):
    """Limit the gradients' joint norm to `max_norm`, or each element to `±max_value`."""

    def __init__(self, max_norm: float | None = None, *, max_value: float | None = None) -> None:
        limits = [limit for limit in (max_norm, max_value) if limit is not None]
        if len(limits) != 1 or not limits[0] > 0:
            raise ValueError(
                f"ClipGradients: got max_norm={max_norm} and max_value={max_value}, "
                "but needs one of the two, above 0."
            )
        self.max_norm, self.max_value = max_norm, max_value

    def on_gradients(self, run: Run) -> None:
        if self.max_norm is not None:
            clip_grad_norm_(run.parameters(), self.max_norm)
        elif self.max_value is not None:
            clip_grad_value_(run.parameters(), self.max_value)


class StopOnNaN(Callback):
    """Stop after the first step whose loss is NaN or infinite."""

    def on_step_end(self, run: Run) -> None:
        if not math.isfinite(run.loss):
            run.stop(f"the loss became {run.loss} in epoch {run.epoch}")


class EarlyStopping(Watcher):
    """Stop once `monitor` has not improved by more than `min_delta` for `patience` epochs.

    `monitor` is a column of the history, by default the validation loss. `mode`, "min" or "max",
    is needed unless its name ends in "loss" or "accuracy". With `restore_best`, `fit` leaves the
    model with the weights of the best epoch.
    """

    def __init__(
        self,
        patience: int = 3,
        *,
        monitor: str | None = None,
        mode: str | None = None,
        min_delta: float = 0.0,
        restore_best: bool = True,
    ) -> None:
        check_count("EarlyStopping", patience=patience)
        super().__init__(monitor, mode, min_delta)
        self.patience, self.restore_best = patience, restore_best

    def _forget(self) -> None:
        super()._forget()
        self.weights: dict[str, Any] | None = None

    def on_fit_begin(self, run: Run) -> None:
        super().on_fit_begin(run)
        self._stop_if_stalled(run)  # a run that had stopped stays so when it is resumed

    def on_epoch_end(self, run: Run) -> None:
        if self.improved(run) and self.restore_best:
            self.weights = copy.deepcopy(run.model.state_dict())
        self._stop_if_stalled(run)

    def _stop_if_stalled(self, run: Run) -> None:
        if len(run.history.rows) - self.best_epoch >= self.patience:
            run.stop(f"{self.monitor or 'the loss'} has not improved since epoch {self.best_epoch}")

    def on_fit_end(self, run: Run) -> None:
        if self.restore_best and self.weights is not None:
            run.model.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"weights": self.weights}
