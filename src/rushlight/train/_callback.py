"""The base class of callbacks, and what the built-in ones share."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rushlight.train._run import Run


class Callback:
    """Acts at points of a training run. Override the methods that you need.

    Callbacks run by rising `order`, and otherwise as they were listed. Logs have order 1 and
    checkpoints order 2, so that they record what the others did. In a job of several ranks, a
    callback whose `every_rank` is False runs on rank 0 alone, as those that write or print do.
    """

    order = 0
    every_rank = True

    def on_fit_begin(self, run: Run) -> None:
        """Before the first step. A resumed run has been restored by now."""

    def on_epoch_begin(self, run: Run) -> None:
        """Before an epoch's first batch is read, and again if it is resumed in the middle."""

    def on_gradients(self, run: Run) -> None:
        """Between the backward pass and the update, inside the compiled step."""

    def on_step_end(self, run: Run) -> None:
        """After the update. `run.loss` is this step's loss."""

    def on_epoch_end(self, run: Run) -> None:
        """After validation. `run.logs` is this epoch's row of the history, and may be added to."""

    def on_interrupt(self, run: Run) -> None:
        """When Ctrl-C, or `run.stop` within an epoch, leaves a run that can be resumed."""

    def on_fit_end(self, run: Run) -> None:
        """Before `fit` returns."""

    def close(self) -> None:
        """Release what the callback holds. This is called after an exception too."""

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must keep: tensors, numbers, strings and containers of them."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what `state_dict` gave. By default its entries become attributes."""
        vars(self).update(state)


def monitored(run: Run, monitor: str | None, owner: object) -> float:
    """This epoch's value of `monitor`: by default the validation loss if there is one."""
    name = monitor or ("valid_loss" if "valid_loss" in run.logs else "loss")
    if name not in run.logs:
        raise ValueError(
            f"{type(owner).__name__}: monitor={name!r} is not among {', '.join(run.logs)}."
        )
    return float(run.logs[name])


def check_count(owner: str, **counts: object) -> None:
    """Refuse anything but whole numbers above zero."""
    for name, count in counts.items():
        if not isinstance(count, int) or isinstance(count, bool) or count < 1:
            raise ValueError(f"{owner}: got {name}={count!r}, but needs an int > 0.")


class Watcher(Callback):
    """Keeps the best value that one column of the history has had."""

    def __init__(self, monitor: str | None, mode: str | None, min_delta: float = 0.0) -> None:
        if mode is None and (monitor is None or monitor.endswith("loss")):
            mode = "min"
        elif mode is None and monitor and monitor.endswith("accuracy"):
            mode = "max"
        if mode not in ("min", "max"):
            raise ValueError(
                f"{type(self).__name__}: got mode={mode!r}, but needs 'min' or 'max' to say "
                f"which way {monitor or 'the loss'} improves."
            )
        if not min_delta >= 0:
            raise ValueError(f"{type(self).__name__}: got min_delta={min_delta}, but needs >= 0.")
        self.monitor, self.mode, self.min_delta = monitor, mode, min_delta
        self._forget()

    def _forget(self) -> None:
        self.best = math.inf if self.mode == "min" else -math.inf
        self.best_epoch = 0

    def on_fit_begin(self, run: Run) -> None:
        if not run.step:  # the callback may have served another run
            self._forget()

    def improved(self, run: Run) -> bool:
        """Take in this epoch's value, and say whether it is the new best."""
        value = monitored(run, self.monitor, self)
        gain = self.best - value if self.mode == "min" else value - self.best
        if gain > self.min_delta:
            self.best, self.best_epoch = value, run.epoch
        return gain > self.min_delta

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "best_epoch": self.best_epoch}
