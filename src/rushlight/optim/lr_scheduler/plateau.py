"""The schedule that watches a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from rushlight.optim.lr_scheduler.base import LRScheduler, per_group
from rushlight.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a metric has not improved for over `patience` epochs.

    An improvement must exceed `threshold`, relatively ("rel") or absolutely ("abs"). After a cut,
    `cooldown` epochs are not counted. Rates stop at `min_lr`, and cuts below `eps` are skipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor is {factor}, but must be below 1")
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                f"ReduceLROnPlateau: mode={mode!r} must be 'min' or 'max', "
                f"and threshold_mode={threshold_mode!r} must be 'rel' or 'abs'"
            )
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs = per_group(min_lr, optimizer, "min_lr")
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._rates()

    @property
    def in_cooldown(self) -> bool:
        """Whether epochs are being passed over after a cut."""
        return self.cooldown_counter > 0

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def _cut_rates(self) -> list[Any]:
        has_new_groups = len(self.min_lrs) != len(self.optimizer.param_groups)
        if has_new_groups and self.default_min_lr is not None:
            self.min_lrs = per_group(self.default_min_lr, self.optimizer, "min_lr")
        rates = []
        floors = per_group(self.min_lrs, self.optimizer, "min_lr")
        for rate, floor in zip(self._rates(), floors, strict=True):
            lower = max(float(rate) * self.factor, floor)
            rates.append(lower if rate - lower > self.eps else rate)
        return rates

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Record this epoch's value of the metric, and cut the rates if it has stalled."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        value = float(metrics)
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        stalled = self.num_bad_epochs > self.patience
        if stalled:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_rates(self._cut_rates() if stalled else self._rates())
