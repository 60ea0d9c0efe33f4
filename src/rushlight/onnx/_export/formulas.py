"""Finds how a number that differs between recordings follows from the extents of tensors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rushlight._engine.core import dtypes
from rushlight.onnx._export.nodes import Node, constant, operator, where

_MOST_COMBINED = 16
_LONGEST_PERIOD = 4096
_EDGES_TESTED = 20
_ROUNDING = 1e-12


class Term(NamedTuple):
    """A number: its value in each recording, and a node that has it as its only element."""

    values: np.ndarray
    node: Node

    def scaled(self, factor: float, offset: float = 0) -> Term:
        node = self.node if factor == 1 else self.node * factor
        return Term(self.values * factor + offset, node + offset if offset else node)

    def plus(self, other: Term) -> Term:
        return Term(self.values + other.values, self.node + other.node)

    def times(self, other: Term) -> Term:
        return Term(self.values * other.values, self.node * other.node)

    def divided(self, divisor: int) -> Term:
        """ONNX rounds towards zero, so the quotient must be exact or not negative."""
        return Term(self.values // divisor, self.node / divisor) if divisor != 1 else self

    def limited(self, other: Term, above: bool) -> Term:
        beyond = self.node > other.node if above else self.node < other.node
        values = (np.minimum if above else np.maximum)(self.values, other.values)
        return Term(values, where(beyond, other.node, self.node))

    def real(self) -> Term:
        return Term(self.values.astype(float), self.node.to(dtypes.float64))


class Formula(NamedTuple):
    """It gives the right value in every recording. Those that it asks for would test it best."""

    node: Node
    asks: Sequence[tuple[np.ndarray, int]] = ()
    """Pairs of an extent and the value that it should have."""
    has_rivals: bool = False
    """Whether others fit as well, and would differ between the recorded sizes."""
    rounds: bool = False
    """Whether it rounds or clips, so that only a run of neighbouring sizes can confirm it."""


def formula_for(values: np.ndarray, extents: Sequence[Term]) -> Formula | None:
    """The simplest formula for `values`. `extents` has the likeliest first."""
    if not np.isfinite(values).all():
        return None
    if (values == np.round(values)).all() and np.abs(values).max() < 2**62:
        return next(_whole(values.astype(np.int64), extents), None)
    return next(map(Formula, _real(values.astype(float), extents)), None)


def _products(extents: Sequence[Term]) -> Iterator[Term]:
    for count, few in ((2, _MOST_COMBINED), (3, _MOST_COMBINED // 2), (4, 4)):
        for first, *others in itertools.combinations_with_replacement(extents[:few], count):
            for each in others:
                first = first.times(each)
            yield first


def _whole(values: np.ndarray, extents: Sequence[Term]) -> Iterator[Formula]:
    yield from (Formula(x.node) for x in extents if np.array_equal(x.values, values))
    for each in itertools.chain(extents, _products(extents)):
        if line := _line(values, each):
            yield Formula(line.node)
    for first, second in itertools.combinations(extents[:_MOST_COMBINED], 2):
        for found in _of_two(values, first, second):
            if np.array_equal(found.values, values):
                yield Formula(found.node)
    for each in extents:
        yield from _capped(values, each)
        yield from _wrapped(values, each)
    for each in extents[:_MOST_COMBINED]:
        for share in (0, 1, -1):  # as in `n // k`, `n % k` and `-n % k`
            yield from _stepped(values, each, share)
        for kind, factor in _roundings(values, each.values):
            yield Formula(operator(kind, each.real().node * factor), rounds=True)


def _line(values: np.ndarray, term: Term, on: np.ndarray | slice = slice(None)) -> Term | None:
    """`(a * term + b) / c`, if it gives the values that are `on` it without a remainder."""
    x, y = term.values[on], values[on]
    low, high = x.argmin(), x.argmax()
    if x[low] == x[high]:
        return None
    rise, run = Fraction(int(y[high] - y[low]), int(x[high]) - int(x[low])).as_integer_ratio()
    offset = int(y[low]) * run - int(x[low]) * rise
    if any(int(b) * run != int(a) * rise + offset for a, b in zip(x, y, strict=True)):
        return None
    return term.scaled(rise, offset).divided(run)


def _of_two(values: np.ndarray, first: Term, second: Term) -> Iterator[Term]:
    columns = np.stack([first.values, second.values, np.ones_like(values)], 1)
    a, b, c = map(round, np.linalg.lstsq(columns.astype(float), values.astype(float))[0])
    yield first.scaled(a, c).plus(second.scaled(b))
    yield first.limited(second, above=True)
    yield first.limited(second, above=False)
    for x, y in ((first, second), (second, first)):
        for shift in (-1, 1):
            if line := _line(values, x.times(y.scaled(1, shift))):
                yield line


def _capped(values: np.ndarray, term: Term) -> Iterator[Formula]:
    """A line that stops at a limit."""
    for limit, above in ((int(values.max()), True), (int(values.min()), False)):
        sloping = values != limit
        offset = int((values - term.values)[sloping][0])
        line = _line(values, term, sloping) or term.scaled(1, offset)
        found = line.limited(Term(np.full_like(values, limit), constant([limit])), above)
        if np.array_equal(found.values, values):
            order = line.values.argsort()
            knee = round(np.interp(limit, line.values[order], term.values[order]))
            yield Formula(
                found.node, [(term.values, knee + step) for step in (-1, 0, 1)], rounds=True
            )


def _wrapped(values: np.ndarray, term: Term) -> Iterator[Formula]:
    """A fixed number modulo the extent, as in the shift of `roll`."""
    last = term.values.argmax()
    for number in (int(values[last]), int(values[last] - term.values[last])):
        if term.values.all() and np.array_equal(number % term.values, values):
            yield Formula(operator("Mod", constant([number]), term.node))


def _stepped(values: np.ndarray, term: Term, share: int) -> Iterator[Formula]:
    """`share * term + height * ((a * term + b) // period) + floor`."""
    x, rest = term.values, values - share * term.values
    floor = int(rest[x.argmin()])
    height = math.gcd(*(rest - floor).tolist()) * int(np.sign(rest[x.argmax()] - floor))
    if not height:
        return
    steps, periods = (rest - floor) // height, np.arange(2, _LONGEST_PERIOD + 1)
    between = np.arange(x.min(), min(x.max(), x.min() + 64 * _LONGEST_PERIOD))
    for a in range(1, 10):
        gaps = periods[:, None] * steps - a * x
        least, most = gaps.max(1), gaps.min(1) + periods - 1
        if not (fitting := np.flatnonzero(least <= most)).size:
            continue
        at, middle = fitting[0], fitting[len(fitting) // 2]
        period, b = int(periods[at]), int(least[at])
        rival = (a * between + (least[middle] + most[middle] + 1) // 2) // periods[middle]
        disputed = between[rival != (a * between + b) // period]
        found = term.scaled(a, b % period).divided(period)
        found = found.scaled(height, floor + height * (b // period))
        found = found.plus(term.scaled(share)) if share else found
        exact = share * between + height * ((a * between + b) // period) + floor
        for in_floats in _roundings(values, x):
            disputed = disputed if disputed.size else between[in_floats.of(between) != exact]
        edges = between[:-1][np.diff((a * between + b) // period) > 0][:_EDGES_TESTED]
        asks = [(x, int(each)) for each in (*disputed[:1], *disputed[-1:], *edges, *edges + 1)]
        yield Formula(found.node, asks, has_rivals=bool(disputed.size), rounds=True)
        return


class _Rounding(NamedTuple):
    """`int(n * 1.4)` and its like, in floats, which make that 62 for 45 and not 63."""

    kind: str
    factor: float

    def of(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(getattr(np, self.kind.lower())(x * self.factor))


def _roundings(values: np.ndarray, x: np.ndarray) -> list[_Rounding]:
    factors = [round(float(values[x.argmax()] / x.max()), digits) for digits in (1, 2, 3)]
    choices = itertools.starmap(_Rounding, itertools.product(("Floor", "Ceil", "Round"), factors))
    return [each for each in choices if np.array_equal(each.of(x), values)]


def _real(values: np.ndarray, extents: Sequence[Term]) -> Iterator[Node]:
    for term in _curves(extents):
        low, high = term.values.argmin(), term.values.argmax()
        if not np.isfinite(term.values).all() or low == high:
            continue
        factor = (values[high] - values[low]) / (term.values[high] - term.values[low])
        proportion = values[high] / (term.values[high] or 1)
        for found in (
            term.scaled(proportion),
            term.scaled(factor, values[low] - factor * term.values[low]),
        ):
            if np.allclose(found.values, values, _ROUNDING, 0):
                yield found.node


def _curves(extents: Sequence[Term]) -> Iterator[Term]:
    """Powers, logarithms and ratios, as in the scale of a sum or the step of a grid."""
    shifted = [x.scaled(1, shift) for shift in (0, -1, 1) for x in extents[:_MOST_COMBINED]]
    for each in map(Term.real, itertools.chain(shifted, _products(extents))):
        with np.errstate(all="ignore"):
            root = Term(np.sqrt(each.values), operator("Sqrt", each.node))
            inverses = [Term(1 / x.values, 1 / x.node) for x in (each, root)]
            logarithm = Term(np.log(each.values), operator("Log", each.node))
        yield from (each, root, *inverses, logarithm)
    for above, below in itertools.permutations(map(Term.real, shifted), 2):
        if below.values.all():
            yield Term(above.values / below.values, above.node / below.node)
