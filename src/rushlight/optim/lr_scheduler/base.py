"""The base class of learning-rate schedules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._engine.api import Tensor
from rushlight.optim.optimizer import Optimizer


def per_group(value: Any, optimizer: Optimizer, name: str) -> list[Any]:
    """Repeat a setting for each parameter group, unless it already has one entry for each."""
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} entries, but the optimizer has {count} groups")
    return list(value)


def _snapshot(rate: Any) -> Any:
    return rate.clone() if isinstance(rate, Tensor) else rate


class LRScheduler:
    """Sets an optimizer's learning rates. Call `step` after the optimizer's own.

    A subclass defines `get_lr`. To resume a run, load a state dict, or pass the `last_epoch`
    that was completed along with an optimizer that has been restored.
    """

    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for i, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"last_epoch={last_epoch} resumes a schedule, but group {i} has no "
                    "'initial_lr'; load the optimizer's state first"
                )
        self.base_lrs = [_snapshot(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"{type(self).__name__}: got a {type(optimizer).__name__}, but needs an Optimizer"
            )
        self.optimizer = optimizer

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _rates(self) -> list[Any]:
        return [_snapshot(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[Any]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} defines no get_lr")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates after a jump, for schedules whose `get_lr` builds on the previous rates."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """Return the rates that this schedule set last, one for each group."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Advance by one, or jump to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def state_dict(self) -> dict[str, Any]:
        """Return every attribute but the optimizer."""
        return {key: value for key, value in self.__dict__.items() if key != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a saved position. The present rates come with the optimizer's state."""
        self.__dict__.update(state_dict)
