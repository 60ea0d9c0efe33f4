"""The transforms of Winograd's F(4x4, 3x3): 36 multiplications give what takes 144 directly.

A tile is 4 x 4 outputs and the 6 x 6 inputs under them. Each transform works on rows and then on
columns, with channels along the vectors. Its 36 results go to as many *planes*, and planes are
multiplied pairwise as matrices.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from ...core.dtypes import float32, int64
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.memory import Pointer
from ...kernels.values import Value, fma, where

TAPS, OUTPUTS, POINTS = 3, 4, 6
PLANES = POINTS * POINTS

# Polynomials are evaluated at 0, at plus and minus these, and at infinity. Points whose product is
# near 1 keep all powers near 1, and lose a third as much accuracy as the usual 1 and 2.
_NEAR, _FAR = 0.625, 1.5
_GAP = _FAR**2 - _NEAR**2
_WEIGHTS = [(_NEAR * _FAR) ** -2, *[-0.5 / (_NEAR**2 * _GAP)] * 2, *[0.5 / (_FAR**2 * _GAP)] * 2, 1]

Line = Sequence[Value]


def _plus_minus(even: Value, odd: Value, point: float) -> list[Value]:
    return [fma(odd, point, even), fma(odd, -point, even)]


def _evaluated(terms: Line) -> Line:
    """A polynomial of three or four terms at the six points."""
    values = [terms[0]]
    for point in (_NEAR, _FAR):
        odd = fma(terms[3], point**2, terms[1]) if len(terms) > 3 else terms[1]
        values += _plus_minus(fma(terms[2], point**2, terms[0]), odd, point)
    return [*values, terms[-1]]


def _power_sums(values: Line, count: int) -> Line:
    """The transpose of `_evaluated`: the values times each power of their points, summed."""
    near, far = ((a + b, a - b) for a, b in (values[1:3], values[3:5]))
    sums = [values[0] + near[0] + far[0]]
    for power in range(1, count):
        weighted = near[power % 2], _NEAR**power
        first = fma(*weighted, values[5]) if power == count - 1 else weighted[0] * weighted[1]
        sums.append(fma(far[power % 2], _FAR**power, first))
    return sums


def _interpolated(data: Line) -> Line:
    """The transpose of interpolation through the six points, short of their `_WEIGHTS`."""

    def end(at: int) -> Value:
        middle = fma(data[at + 2], -(_NEAR**2 + _FAR**2), data[at + 4])
        return fma(data[at], (_NEAR * _FAR) ** 2, middle)

    values = [end(0)]
    for point, other in ((_NEAR, _FAR), (_FAR, _NEAR)):
        even, odd = (fma(data[at], -(other**2), data[at + 2]) for at in (2, 1))
        values += _plus_minus(even, odd, point)
    return [*values, end(1)]


def _weighted(values: Line) -> Line:
    return [x if weight == 1 else x * weight for x, weight in zip(values, _WEIGHTS, strict=True)]


def _both_ways(
    transform: Callable[[Line], Line], read: Callable[[int], Value], side: int
) -> Iterator[Value]:
    """Transform a square in row-major order. It is lazy at both ends, which saves registers."""
    columns = [transform([read(row * side + at) for row in range(side)]) for at in range(side)]
    for row in zip(*columns, strict=True):
        yield from transform(row)


def _corners(k: Kernel, tile: Value, side: int) -> list[Pointer]:
    """The channels of each pixel of a tile. Those beyond the image's edge are at `outside`."""
    across, down = k.arguments("tiles_across", "tiles_down")
    strip = tile // across
    top = strip % down * OUTPUTS - k.argument("above")
    left = tile % across * OUTPUTS - k.argument("beside")
    image = k.pointer("images", float32) + strip // down * k.argument("image_pitch")
    pixels = []
    for row in (top + at for at in range(side)):
        start = image + row * k.argument("row_pitch")
        for column in (left + at for at in range(side)):
            inside = row.below(k.argument("height")) & column.below(k.argument("width"))
            address = (start + column * k.argument("pixel_pitch")).address
            pixels.append(k.pointer_to(where(inside, address, k.argument("outside")), float32))
    return pixels


class _Planes:
    """Steps through the planes at one row and channel."""

    def __init__(self, k: Kernel, row: Value, channel: Value) -> None:
        self.first = k.pointer("planes", float32) + (row * k.argument("plane_row") + channel)
        self.pitch, self.lanes = k.argument("plane_pitch"), k.target.lanes(float32)

    def load(self, plane: int) -> Value:
        return (self.first + self.pitch * plane).load(self.lanes)

    def store(self, values: Iterator[Value]) -> None:
        place = self.first
        for value in values:
            place.store(value)
            place += self.pitch


class _Watch:
    """Raises the flag at `spoiled` if any value it is shown is not finite."""

    def __init__(self, k: Kernel) -> None:
        self.k, self.zeros = k, k.variable(0, float32, k.target.lanes(float32))

    def see(self, values: Line, mask: Value | None) -> None:
        total = sum(values[1:], values[0])
        self.zeros.value += (total if mask is None else where(mask, total, 0)) * 0

    def report(self) -> None:
        with self.k.when(self.zeros.value.isnan().any(), likely=False):
            self.k.pointer("spoiled", int64).store(1)


@kernel
def spread_tiles(k: Kernel, kind: Literal["inputs", "gradients"]) -> None:
    """Transform `count` tiles from `first` on, each into one row of the planes."""
    transform, side = (_interpolated, POINTS) if kind == "inputs" else (_evaluated, OUTPUTS)
    lanes = k.target.lanes(float32)
    with k.loop(k.argument("count")) as row:
        pixels = _corners(k, k.argument("first") + row, side)
        for channel, mask in k.vectors(k.argument("channels"), lanes):
            values = [(pixel + channel).load(lanes, mask) for pixel in pixels]
            _Planes(k, row, channel).store(_both_ways(transform, values.__getitem__, side))


@kernel
def collect_tiles(k: Kernel) -> None:
    """Turn rows of the planes into the outputs of `count` tiles from `first` on, plus `bias`."""
    lanes, watch = k.target.lanes(float32), _Watch(k)
    with k.loop(k.argument("count")) as row:
        pixels = _corners(k, k.argument("first") + row, OUTPUTS)
        for channel, mask in k.vectors(k.argument("channels"), lanes):
            planes, bias = (
                _Planes(k, row, channel),
                (k.pointer("bias", float32) + channel).load(lanes, mask),
            )
            values = list(_both_ways(lambda line: _power_sums(line, OUTPUTS), planes.load, POINTS))
            watch.see(values, mask)
            for pixel, value in zip(pixels, values, strict=True):
                (pixel + channel).store(value + bias, mask)
    watch.report()


def _taps(k: Kernel, row: Value, channel: Value) -> list[Pointer]:
    first = k.pointer("filters", float32) + (row * k.argument("filter_row") + channel)
    return [first + k.argument("tap_pitch") * tap for tap in range(TAPS * TAPS)]


@kernel
def spread_filters(k: Kernel) -> None:
    """Transform the filters of `count` input channels, each into one row of the planes."""
    lanes = k.target.lanes(float32)
    with k.loop(k.argument("count")) as row:
        for channel, mask in k.vectors(k.argument("channels"), lanes):
            taps = [tap.load(lanes, mask) for tap in _taps(k, row, channel)]
            values = _both_ways(lambda line: _weighted(_evaluated(line)), taps.__getitem__, TAPS)
            _Planes(k, row, channel).store(values)


@kernel
def collect_filters(k: Kernel) -> None:
    """The transpose of `spread_filters`."""
    lanes, watch = k.target.lanes(float32), _Watch(k)
    with k.loop(k.argument("count")) as row:
        for channel, mask in k.vectors(k.argument("channels"), lanes):
            planes = _Planes(k, row, channel)
            values = list(
                _both_ways(lambda line: _power_sums(_weighted(line), TAPS), planes.load, POINTS)
            )
            watch.see(values, mask)
            for tap, value in zip(_taps(k, row, channel), values, strict=True):
                tap.store(value, mask)
    watch.report()


@kernel
def find_mask(k: Kernel) -> None:
    """Set the flag at `spoiled` to whether a tap of one filter is zero for all `count` channels."""
    found = k.variable(0)
    with k.loop(TAPS * TAPS) as tap:
        weights, at = k.pointer("filters", float32) + tap * k.argument("tap_pitch"), k.variable(0)
        last = k.argument("count") - 1

        def is_zero() -> Value:
            return weights[at.value * k.argument("filter_row")] == 0

        with k.repeat_while(lambda: is_zero() & (at.value < last)):
            at.value += 1
        found.value |= is_zero().to(int64)
    k.pointer("spoiled", int64).store(found.value)
