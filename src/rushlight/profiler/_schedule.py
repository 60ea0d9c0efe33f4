"""Which steps of a loop are recorded."""

from __future__ import annotations

import enum
from collections.abc import Callable


class ProfilerAction(enum.Enum):
    """What the profiler does during one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def schedule(
    *,
    wait: int,
    warmup: int,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles of `wait`, `warmup` and then `active` recorded steps.

    There are `repeat` cycles, or no end of them if that is 0. With `skip_first_wait`, the first
    cycle starts at its warm-up.
    """
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise AssertionError(  # PyTorch's type
            f"schedule: active must be positive and no count negative, but got {wait=}, "
            f"{warmup=}, {active=}, {repeat=}, {skip_first=}."
        )
    period = wait + warmup + active

    def action(step: int) -> ProfilerAction:
        cycle, phase = divmod(step - skip_first + (wait if skip_first_wait else 0), period)
        if step < skip_first or 0 < repeat <= cycle or phase < wait:
            return ProfilerAction.NONE
        if phase < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if phase < period - 1 else ProfilerAction.RECORD_AND_SAVE

    return action
