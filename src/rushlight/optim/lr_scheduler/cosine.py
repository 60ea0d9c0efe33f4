"""Schedules that follow half a cosine wave."""

from __future__ import annotations

import math

from rushlight.optim.lr_scheduler.base import LRScheduler
from rushlight.optim.optimizer import Optimizer


def cosine_between(start: float, end: float, progress: float) -> float:
    """Ease from `start` at progress 0 to `end` at progress 1."""
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along a cosine over `T_max` epochs; it then rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates, epoch, floor = self._rates(), self.last_epoch, self.eta_min
        if self._is_initial:
            return rates
        now, before = (cosine_between(1, 0, at / self.T_max) for at in (epoch, epoch - 1))
        if before == 0:  # leaving the bottom, where there is no height to scale
            pairs = zip(rates, self.base_lrs, strict=True)
            return [rate + (base - floor) * now for rate, base in pairs]
        return [floor + (rate - floor) * now / before for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        progress = self.last_epoch / self.T_max
        return [cosine_between(base, self.eta_min, progress) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lower the rate along a cosine, restarting after `T_0` epochs, then `T_mult` times as many."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} is {value!r}, but must be a positive integer")
        self.T_0 = T_0
        self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [cosine_between(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Advance by one, or jump to `epoch`, which may be fractional."""
        if epoch is None:
            self.last_epoch += 1
            self.T_cur += 1
        elif epoch < 0:
            raise ValueError(f"epoch is {epoch}, but must be at least 0")
        else:
            self.last_epoch = math.floor(epoch)
            self.T_i, self.T_cur = self.T_0, epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
        self._set_rates(self.get_lr())
