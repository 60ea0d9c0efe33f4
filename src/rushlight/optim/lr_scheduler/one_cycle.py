"""The one-cycle schedule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.optim.lr_scheduler.base import LRScheduler, per_group
from rushlight.optim.lr_scheduler.cosine import cosine_between
from rushlight.optim.optimizer import Group, Optimizer

# A stage names the group's entries that hold its rate and its momentum.
_START = ("initial_lr", "max_momentum")
_PEAK = ("max_lr", "base_momentum")
_END = ("min_lr", "max_momentum")


def _phase(start: tuple[str, str], end: tuple[str, str], end_step: float) -> dict[str, Any]:
    return {
        "end_step": end_step,
        "start_lr": start[0],
        "end_lr": end[0],
        "start_momentum": start[1],
        "end_momentum": end[1],
    }


def _count_steps(total_steps: int | None, epochs: int | None, steps_per_epoch: int | None) -> int:
    counts = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
    total = 1
    for count in counts:
        if not isinstance(count, int) or count <= 0:
            raise ValueError(
                "OneCycleLR: needs total_steps, or epochs and steps_per_epoch, as positive "
                f"integers, but got {total_steps}, {epochs} and {steps_per_epoch}"
            )
        total *= count
    return total


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr`, then lower it far below its start. Step it after every batch.

    It starts at `max_lr / div_factor`, peaks after the share `pct_start` of the steps and ends
    `final_div_factor` times below the start. Momentum moves the other way if `cycle_momentum`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.total_steps = _count_steps(total_steps, epochs, steps_per_epoch)
        if not 0 <= pct_start <= 1:
            raise ValueError(f"OneCycleLR: pct_start is {pct_start}, but must be between 0 and 1")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"OneCycleLR: anneal_strategy {anneal_strategy!r} is not 'cos' or 'linear'"
            )
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError(
                f"OneCycleLR: {type(optimizer).__name__} has no momentum; pass cycle_momentum=False"
            )
        peak, last = float(pct_start * self.total_steps) - 1, self.total_steps - 1
        descent = [_phase(_PEAK, _END, last)]
        if three_phase:
            descent = [_phase(_PEAK, _START, 2 * peak), _phase(_START, _END, last)]
        self._schedule_phases = [_phase(_START, _PEAK, peak), *descent]
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum
        self.use_beta1 = "betas" in optimizer.defaults
        settings = {"max_lr": max_lr}
        if cycle_momentum:
            settings.update(max_momentum=max_momentum, base_momentum=base_momentum)
        columns = {name: per_group(value, optimizer, name) for name, value in settings.items()}
        for i, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: column[i] for name, column in columns.items()})
            group["initial_lr"] = group["max_lr"] / div_factor
            group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def _present(self, group: Group, quantity: str) -> float:
        """Interpolate "lr" or "momentum" within the phase that `last_epoch` falls in."""
        begin, phase = 0.0, self._schedule_phases[0]
        for following in self._schedule_phases[1:]:
            if self.last_epoch > phase["end_step"]:
                begin, phase = phase["end_step"], following
        span = phase["end_step"] - begin
        progress = (self.last_epoch - begin) / span if span else 1.0
        start: float = group[phase[f"start_{quantity}"]]
        end: float = group[phase[f"end_{quantity}"]]
        if self._anneal_func_type == "cos":
            return cosine_between(start, end, progress)
        return start + (end - start) * progress

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR: this is step {self.last_epoch}, but total_steps is {self.total_steps}"
            )
        groups = self.optimizer.param_groups
        for group in groups if self.cycle_momentum else ():
            momentum = self._present(group, "momentum")
            if self.use_beta1:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum
        return [self._present(group, "lr") for group in groups]
