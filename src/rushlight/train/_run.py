"""A training run as callbacks see it, and its state as checkpoints keep it."""

from __future__ import annotations

import collections
import copy
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from rushlight._engine.api import Tensor
from rushlight.optim import Optimizer
from rushlight.train._callback import Callback
from rushlight.train._history import History, plain
from rushlight.train._randomness import Randomness
from rushlight.train._scoring import Scorer, Totals


class Pass:
    """An epoch that is under way."""

    def __init__(self, names: list[str], start: dict[str, Any]) -> None:
        self.start = start
        self.marks: list[int] = []  # see `Randomness.fast_forward`
        self.totals = Totals(names)
        self.lr: float | None = None
        self.awaits_validation = False
        self.began = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began

    def state_dict(self) -> dict[str, Any]:
        state = vars(self) | {"totals": vars(self.totals), "seconds": self.seconds}
        del state["began"]
        return state

    @classmethod
    def restored(cls, names: list[str], state: dict[str, Any]) -> Pass:
        state = copy.deepcopy(state)
        if state["totals"]["names"] != names:
            raise ValueError(
                f"fit: the saved run is in the middle of measuring {state['totals']['names']}, "
                f"but this one measures {names}. Resume with the same metrics."
            )
        self = cls(names, state["start"])
        vars(self.totals).update(state.pop("totals"))
        self.began -= state.pop("seconds")
        vars(self).update(state)
        return self


class Run:
    """What `fit` hands to its callbacks.

    `model`, `optimizer`, `data`, `valid` and `epochs` are its arguments, and `history` will be its
    result. `epoch` counts from 1, `step` is the number of updates so far, and `loss` is the loss
    of the latest. `logs` is the row of the latest epoch that has finished. `rank` is this
    process's number among the `world_size` that train together.
    """

    rank, world_size = 0, 1
    _batches_in_a_step = 1  # over all ranks
    _batches_dealt = 1  # how many of `data`'s a step uses up

    def __init__(
        self,
        scorer: Scorer,
        optimizer: Optimizer,
        data: Iterable,
        valid: Iterable | None,
        epochs: int,
        callbacks: list[Callback],
    ) -> None:
        self.model, self.optimizer = scorer.model, optimizer
        self.data, self.valid, self.epochs, self.callbacks = data, valid, epochs, callbacks
        self.history = History()
        self.epoch = self.step = 0
        self.loss = float("nan")
        self._names = scorer.names
        self._randomness = Randomness(data, valid)
        self._pass: Pass | None = None

    @property
    def logs(self) -> dict[str, Any]:
        """The latest row of the history."""
        return self.history.rows[-1] if self.history.rows else {}

    @property
    def batch(self) -> int:
        """How many steps the epoch under way has taken."""
        return len(self._pass.marks) if self._pass else 0

    def means(self) -> dict[str, float]:
        """The loss and the metrics over the steps of the epoch under way."""
        return self._pass.totals.means() if self._pass and self._pass.marks else {}

    def parameters(self) -> list[Tensor]:
        """The tensors that the optimizer updates."""
        return [param for group in self.optimizer.param_groups for param in group["params"]]

    def stop(self, reason: str = "a callback asked for it") -> None:
        """Take no further step. `reason` becomes `history.stopped`."""
        self.history.stopped = reason

    def _keyed_callbacks(self) -> Iterator[tuple[str, Callback]]:
        seen: collections.Counter[str] = collections.Counter()
        for callback in self.callbacks:
            name = type(callback).__name__
            seen[name] += 1
            yield f"{name} {seen[name]}", callback

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs."""
        callbacks = {key: callback.state_dict() for key, callback in self._keyed_callbacks()}
        return {
            "state_dict": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "history": [plain(row) for row in self.history.rows],
            "run": {
                "step": self.step,
                "loss": self.loss,
                "random": self._randomness.get_state(),
                "pass": self._pass and self._pass.state_dict(),
                "batches_in_a_step": self._batches_in_a_step,
                "callbacks": {key: state for key, state in callbacks.items() if state},
            },
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go to where `state_dict` was taken."""
        saved = state["run"]
        self._pass = saved["pass"] and Pass.restored(self._names, saved["pass"])
        regrouped = saved.get("batches_in_a_step", 1) != self._batches_in_a_step
        if regrouped and self._pass and not self._pass.awaits_validation:
            self._pass = None  # its steps were other steps, so the epoch starts again
        self.model.load_state_dict(state["state_dict"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.history.rows = copy.deepcopy(state["history"])
        self.epoch = len(self.history.rows) + (self._pass is not None)
        self.step, self.loss = saved["step"], saved["loss"]
        unclaimed = dict(saved["callbacks"])
        for key, callback in self._keyed_callbacks():
            if key in unclaimed:
                callback.load_state_dict(copy.deepcopy(unclaimed.pop(key)))
        for key in unclaimed:
            message = f"fit: the saved run had a {key.split()[0]} callback that this one lacks."
            warnings.warn(message, stacklevel=2)
        self._randomness.set_state(saved["random"])
