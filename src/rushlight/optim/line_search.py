"""A line search for the strong Wolfe conditions (Nocedal and Wright, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rushlight._engine.api import Tensor

_DECREASE = 1e-4  # the share of the predicted decrease that a step must achieve
_FLATNESS = 0.9  # the share of the first slope that may remain


class Point(NamedTuple):
    """The objective at distance `t` along the search direction."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Minimise, within `[low, high]`, the cubic that has the values and slopes of two points."""
    if a.t > b.t:
        a, b = b, a
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.t - a.t)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        t = b.t - (b.t - a.t) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):  # the cubic has no minimum
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, t: float, resolution: float, retries: int
) -> Point:
    """Find a point that is low enough and flat enough, trying `t` and at most `retries` others.

    The search ends early, at its best point, once it has narrowed to less than `resolution`.
    """

    def too_high(point: Point) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.t * start.slope

    def flat(point: Point) -> bool:
        return abs(point.slope) <= -_FLATNESS * start.slope

    # Walk outwards until an acceptable point must lie between the last two.
    previous, point = start, probe(t)
    for taken in range(retries):
        if too_high(point) or (taken > 1 and point.loss >= previous.loss):
            break
        if flat(point):
            return point
        if point.slope >= 0:
            break
        t = _cubic_minimum(previous, point, point.t + 0.01 * (point.t - previous.t), 10 * point.t)
        previous, point = point, probe(t)
    else:
        return point if point.loss < start.loss else start

    best, other = (point, previous) if point.loss < previous.loss else (previous, point)
    stalled = False
    for _ in range(retries - taken):
        low, high = sorted((best.t, other.t))
        if high - low < resolution:
            break
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        # A trial close to an end barely narrows the interval, so allow no two in a row.
        near_end = min(high - t, t - low) < margin
        stalled = near_end and not stalled and low < t < high
        if near_end and not stalled:
            t = min(max(t, low + margin), high - margin)
        point = probe(t)
        if too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best
