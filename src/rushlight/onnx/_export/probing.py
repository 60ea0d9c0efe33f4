"""Chooses the sizes at which a model with dynamic axes is recorded.

Recording computes nothing, so huge sizes cost no more than small ones. A size at which the model
raises is one that it does not accept, and says nothing about the graph.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence

from rushlight._engine.core.shapes import Ints
from rushlight.onnx._export.axes import Axis
from rushlight.onnx._export.nodes import ExportError, Node, in_order

_FARTHEST = 1 << 18
_ROUND_SIZES = 1024, 201_600
"""Multiples of most strides and windows, where quotients step and remainders vanish."""
_MOST_GROUPS = 256
_JOINT_PROBES = 6
_SWEPT = 100


class Recording:
    """The graph of one run."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs, self.nodes = list(outputs), in_order(outputs)

    def differs_from(self, other: Recording) -> str | None:
        """Where the two are not wired alike. Only their numbers may differ."""
        for (ours, mine), (theirs, its) in zip(self._wiring(), other._wiring(), strict=False):
            if mine != its:
                return ours.origin if ours.origin != "the model" else theirs.origin
        return None

    def _wiring(self) -> Iterator[tuple[Node, object]]:
        numbers: dict[Node | None, int] = {node: at for at, node in enumerate(self.nodes)}
        for node in self.nodes:
            shape = node.noted_shape
            extents = shape if node.kind == "constant" or shape is None else len(shape)
            inputs = [numbers.get(each) for each in node.inputs]
            yield node, (node.kind, node.dtype, extents, inputs, node.attributes.get("name"))
        yield self.nodes[-1], [numbers[each] for each in self.outputs]


class Probes:
    """The recordings by the sizes of the dynamic axes. The first is that of the example."""

    def __init__(self, record: Callable[[Ints], Sequence[Node]], axes: Sequence[Axis]) -> None:
        self.record, self.axes = record, axes
        self.example = tuple(axis.example for axis in axes)
        self.recordings = {self.example: Recording(record(self.example))}
        self.failures: dict[Ints, Exception] = {}
        self.ways: list[Ints] = []
        """The directions in which the sizes can move."""
        self.lines: list[list[Ints]] = []
        """For each direction, the accepted sizes along it, smallest first."""

    def describe(self, sizes: Ints) -> str:
        return ", ".join(f"{x.name}={size}" for x, size in zip(self.axes, sizes, strict=True))

    def accepts(self, sizes: Ints) -> bool:
        pairs = zip(self.axes, sizes, strict=True)
        if sizes in self.failures or not all(x.least <= size <= x.most for x, size in pairs):
            return False
        if sizes in self.recordings:
            return True
        try:
            recording = Recording(self.record(sizes))
        except ExportError as error:
            raise ExportError(f"{error} This happens with {self.describe(sizes)}.") from error
        except Exception as error:
            self.failures[sizes] = error
            return False
        if place := recording.differs_from(self.recordings[self.example]):
            raise ExportError(
                f"onnx.export: with {self.describe(sizes)} the model does other operations than "
                f"with {self.describe(self.example)}, starting at {place}. One graph cannot hold "
                "a loop, a branch or a squeeze() that depends on a dynamic size. Make the axis "
                "static, or limit it in dynamic_shapes with Dim(name, min=..., max=...)."
            )
        self.recordings[sizes] = recording
        return True

    def explore(self) -> None:
        """Vary each axis from the least to the most, and then several at once."""
        base = self._clear_of_broadcasting()
        self.ways = self._directions(base)
        self.lines = [self._along(base, each) for each in self.ways]
        for at, axis in enumerate(self.axes):
            self.accepts((*base[:at], axis.least, *base[at + 1 :]))
        if len(self.lines) > 1:
            self._jointly(base)

    def _clear_of_broadcasting(self) -> Ints:
        """Sizes without a 1, which would go with any size of another axis."""
        if min(self.example, default=2) > 1:
            return self.example
        choices = (
            tuple(max(size, 2) for size in self.example),
            tuple(2 * size for size in self.example),
            tuple(size + 2 for size in self.example),
        )
        return next(filter(self.accepts, choices), self.example)

    def _directions(self, base: Ints) -> list[Ints]:
        """How the sizes can move. A mask, for one, must grow along with the tokens."""
        free = [at for at, axis in enumerate(self.axes) if axis.least < axis.most]
        found: dict[frozenset[int], Ints] = {}
        groups = (x for n in range(len(free)) for x in itertools.combinations(free, n + 1))
        for group in map(frozenset, itertools.islice(groups, _MOST_GROUPS)):
            if not any(each <= group for each in found) and (way := self._way_of(base, group)):
                found[group] = way
        for at in set(free).difference(*found):
            cause = next((x for sizes, x in self.failures.items() if sizes[at] != base[at]), None)
            raise ExportError(
                f"onnx.export: the axis {self.axes[at].name!r} is to be dynamic, but the model "
                f"accepts no other size than {self.example[at]} for it: {cause} Make the axis "
                "static, or give one name to all axes that must be equally long."
            ) from cause
        return list(found.values())

    def _way_of(self, base: Ints, group: frozenset[int]) -> Ints | None:
        sizes = [size * (at in group) for at, size in enumerate(base)]
        unit = math.gcd(*sizes) or 1
        alike = tuple(int(at in group) for at in range(len(base)))
        for way in (alike, tuple(size // unit for size in sizes)):
            for step in (1, -1, unit, -(unit // 2)):
                moved = _moved(base, way, step)
                is_clear = all(moved[at] > 1 or self.axes[at].most <= 2 for at in group)
                if moved != base and is_clear and self.accepts(moved):
                    return way
        return None

    def _along(self, base: Ints, way: Ints) -> list[Ints]:
        size = min(each // part for each, part in zip(base, way, strict=True) if part)
        unit, pairs = max(size, 1), zip(self.axes, way, strict=True)
        near = [size + 1, size + 2, size - 1, 1, 2, 3, size // 2, 2 * size, 3 * size, 5 * size + 3]
        edges = [each + step for each in _ROUND_SIZES for step in (-1, 0, 1)]
        limits = [x.most // part for x, part in pairs if part and x.most < math.inf]
        farthest = int(min(limits, default=max(_FARTHEST // unit, 128) * unit))
        steps = [each - size for each in (size, *near, 32 * unit, *edges, farthest)]
        accepted = {step for step in steps if self.accepts(_moved(base, way, step))}
        # Right up to where the model stops, as at the end of a table, it may change its ways.
        for sign, beyond in ((1, farthest - size + 1), (-1, size)):
            for grain in (unit, *[each for each in (32, 8, 2, 1) if unit % each == 0]):
                low, high = max(sign * x for x in accepted) // grain, -(-beyond // grain)
                while high - low > 1:
                    middle = (low + high) // 2
                    if self.accepts(_moved(base, way, sign * middle * grain)):
                        low, accepted = middle, accepted | {sign * middle * grain}
                    else:
                        high = middle
                beyond = min(beyond, high * grain)
        return [_moved(base, way, step) for step in sorted(accepted)]

    def _jointly(self, base: Ints) -> None:
        """Only sizes that differ in several ways at once tell a product from a sum."""
        rng, found = random.Random(0), 0
        others = [[each for each in line if each != base] for line in self.lines]
        for far in others:
            found += self._accepts_all(base, [x[-1 if x is far else len(x) // 4] for x in others])
        for attempt in range(8 * _JOINT_PROBES):
            if found >= _JOINT_PROBES + len(others) or (found and attempt > 2 * _JOINT_PROBES):
                return
            # Not the largest sizes, whose product is too much for a tensor.
            chosen = [rng.choice(line[: max(2 * len(line) // 3, 1)]) for line in others]
            found += self._accepts_all(base, chosen)
        if not found:
            raise ExportError(
                "onnx.export: the model accepts other sizes for each dynamic axis alone, but none "
                "were found for all at once. Make one of the axes static."
            )

    def _accepts_all(self, base: Ints, moved: Sequence[Ints]) -> bool:
        moves = zip(base, *moved, strict=True)
        return self.accepts(tuple(x + sum(y - x for y in rest) for x, *rest in moves))

    def sweep(self, values: Sequence[float]) -> bool:
        """Probe a run of neighbouring sizes, in each direction that changes `values`.

        Returns whether that gave a new recording.
        """
        known, count = dict(zip(self.recordings, values, strict=False)), len(self.recordings)
        for line, way in zip(self.lines, self.ways, strict=True):
            if changed := [x for x in line if x in known and known[x] != known.get(line[0])]:
                run = [_moved(changed[0], way, step) for step in range(-_SWEPT // 2, _SWEPT)]
                line[:] = sorted({*line, *filter(self.accepts, run)})
        return len(self.recordings) > count

    def approach(self, extents: Sequence[int], target: int) -> bool:
        """Probe near where a tensor's extent, known for each recording, would be `target`.

        Returns whether that gave a new recording.
        """
        known, count = dict(zip(self.recordings, extents, strict=False)), len(self.recordings)
        for line, way in zip(self.lines, self.ways, strict=True):
            for low, high in itertools.pairwise([each for each in line if each in known]):
                if known[low] < target < known[high]:
                    steps = (sum(high) - sum(low)) // sum(way)
                    share = (target - known[low]) / (known[high] - known[low])
                    sizes = _moved(low, way, min(max(round(share * steps), 1), steps - 1))
                    line[:] = sorted({*line, *filter(self.accepts, [sizes])})
                    break
        return len(self.recordings) > count


def _moved(sizes: Ints, way: Ints, step: int) -> Ints:
    return tuple(size + step * part for size, part in zip(sizes, way, strict=True))
