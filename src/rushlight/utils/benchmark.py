"""Times a piece of code, apart from the compilation that its first call pays for."""

from __future__ import annotations

import dataclasses
import statistics
import time
from collections.abc import Callable

from rushlight._engine.tensor.state import flush

__all__ = ["Measurement", "measure"]


def _shown(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g} {unit}"


@dataclasses.dataclass(frozen=True, repr=False)
class Measurement:
    """How long each call took. All figures are in seconds."""

    times: tuple[float, ...]

    @property
    def median(self) -> float:
        """The typical time, which interruptions disturb less than they do the mean."""
        return statistics.median(self.times)

    @property
    def mean(self) -> float:
        """The average time."""
        return statistics.fmean(self.times)

    @property
    def min(self) -> float:
        """The shortest time."""
        return min(self.times)

    @property
    def max(self) -> float:
        """The longest time."""
        return max(self.times)

    def __repr__(self) -> str:
        figures = [f"{x} {_shown(getattr(self, x))}" for x in ("median", "mean", "min", "max")]
        return f"{', '.join(figures)} ({len(self.times)} calls)"


def measure(
    fn: Callable[[], object],
    repeat: int | None = None,
    *,
    warmup: int = 3,
    min_run_time: float = 0.2,
) -> Measurement:
    """Time `repeat` calls of `fn`, or as many as fill `min_run_time` seconds and at least five.

    The `warmup` calls before them, in which kernels are compiled, do not count.

    >>> len(measure(lambda: sum(range(100)), repeat=10).times)
    10
    """
    if (repeat is not None and repeat < 1) or warmup < 0:
        raise ValueError(f"measure: needs repeat >= 1 and warmup >= 0, not {repeat} and {warmup}.")

    def timed() -> float:
        flush()
        start = time.perf_counter()
        fn()
        flush()  # inside `compile`, the call has only recorded its work
        return time.perf_counter() - start

    for _ in range(warmup):
        timed()
    end = time.perf_counter() + min_run_time
    times = [timed() for _ in range(repeat or 5)]
    while repeat is None and time.perf_counter() < end:
        times.append(timed())
    return Measurement(tuple(times))
