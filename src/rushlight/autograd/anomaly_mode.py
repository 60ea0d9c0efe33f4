"""Traces a failing or NaN gradient back to the line that recorded its operation."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rushlight._engine.tensor import graph


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return graph.detects_anomalies


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection treats a NaN gradient as an error."""
    return graph.checks_for_nan


class set_detect_anomaly:
    """Switch anomaly detection: at once, and back again at the end of a `with` statement.

    While it is on, which is slow, an error in the backward pass comes with a warning that shows
    where the operation was recorded. With `check_nan`, a NaN gradient is such an error.
    """

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = graph.detects_anomalies, graph.checks_for_nan
        graph.detects_anomalies, graph.checks_for_nan = bool(mode), bool(check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        graph.detects_anomalies, graph.checks_for_nan = self._before


@contextlib.contextmanager
def detect_anomaly(check_nan: bool = True) -> Iterator[None]:
    """Detect anomalies inside a `with` statement. See `set_detect_anomaly`."""
    with set_detect_anomaly(True, check_nan):
        yield
