"""The one kernel behind every contraction: a block of a matrix product, in register tiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...core.dtypes import dtype, int64
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.memory import Pointer
from ...kernels.target import Target
from ...kernels.values import Value, add_pair_products, fma, minimum, transposed, where
from .caches import LINE_BYTES

MOST_ROWS = 8
"""Each row of a tile takes an address register."""


class Tile(NamedTuple):
    """How many sums stay in registers: `rows` of them down, `vectors` across."""

    rows: int
    vectors: int


def tiles(target: Target) -> list[Tile]:
    """The family of tiles, narrowest first."""
    widest = 4 if target.registers >= 32 else 2
    return [Tile(min(MOST_ROWS, (target.registers - n - 1) // n), n) for n in range(1, widest + 1)]


@kernel
def multiply(k: Kernel, of: dtype, pairs: bool, most_rows: int, streams_a: bool) -> None:
    """`out = a @ b`, plus `out` if `accumulate`, or else plus `addend` unless null or skipped.

    `a` is read where it lies. Its row `i` starts at `row_table[i]`, or without a table at
    `i * a_row`. Its depth is `segments` runs of `run` elements `a_depth` apart, and segment `j`
    starts at `segment_table[j]`. The rows of `b`, `out` and `addend` are contiguous.
    With `pairs`, the bits of each element of `a` and `b` are two bfloat16. With `streams_a`,
    `a` comes from memory in one segment, and each tile fetches the rows of the next. Unless it is
    null, `coming` is the next panel to be packed, with rows `coming_row` apart.
    """
    lanes, add_product = k.target.lanes(of), add_pair_products if pairs else fma
    family = [tile._replace(rows=min(tile.rows, most_rows)) for tile in tiles(k.target)]
    columns, panel = k.arguments("columns", "panel")
    left = k.variable(0)
    with k.repeat_while(lambda: left.value < columns):
        width = minimum(columns - left.value, panel)
        whole = family[-1].vectors * lanes
        # Where masks are slow, the common case has code without them.
        unmasked = (width == whole) & (not k.target.cheap_masks)
        if not k.target.cheap_masks:
            with k.when(unmasked):
                _panel(k, of, add_product, family[-1], left.value, None, streams_a)
        for tile in family:
            in_last = width - (tile.vectors - 1) * lanes
            with k.when((in_last - 1).below(lanes) & ~unmasked):
                mask = k.first_lanes(in_last, lanes)
                _panel(k, of, add_product, tile, left.value, mask, streams_a)
        left.value += panel


def _panel(
    k: Kernel,
    of: dtype,
    add_product: Callable[[Value, Value, Value], Value],
    tile: Tile,
    left: Value,
    last_mask: Value | None,
    streams_a: bool,
) -> None:
    lanes = k.target.lanes(of)
    masks = [*[None] * (tile.vectors - 1), last_mask]
    rows, out_row, accumulate = k.arguments("rows", "out_row", "accumulate")
    out = k.pointer("out", of) + left
    addend = where(k.argument("skip_addend") != 0, 0, k.argument("addend"))
    addend = where(accumulate != 0, k.argument("out"), addend)
    addend_row = where(accumulate != 0, out_row, k.argument("addend_row"))

    def load(row: Pointer) -> list[Value]:
        return [(row + at * lanes).load(lanes, mask) for at, mask in enumerate(masks)]

    with k.loop(rows, step=tile.rows) as top:
        # Past the last row, the tile repeats it: the same sums go to the same place again.
        numbers = [minimum(rows - 1, top + at) for at in range(tile.rows)]
        starts = _row_starts(k, k.pointer("a", of), numbers)
        for number in numbers:  # what the next tile will write
            for at in range(0, tile.vectors * lanes, LINE_BYTES // of.itemsize):
                (out + (number + tile.rows) * out_row + at).prefetch()
        sums = [[k.variable(0, of, lanes) for _ in masks] for _ in numbers]
        b = k.variable((k.pointer("b", of) + left).address)
        ahead = _LookAhead(k, of, top, tile)
        with k.loop(k.argument("segments")) as segment:
            offset = k.variable(k.pointer("segment_table", int64)[segment])
            with k.loop(k.argument("run")):
                across = load(k.pointer_to(b.value, of))
                for start, row_sums in zip(starts, sums, strict=True):
                    factor = start[offset.value].spread(lanes)
                    for total, values in zip(row_sums, across, strict=True):
                        total.value = add_product(factor, values, total.value)
                if streams_a:  # the rows take turns
                    turn = (offset.value & (MOST_ROWS - 1)) + tile.rows
                    (starts[0] + (turn * k.argument("a_row") + offset.value)).prefetch()
                else:
                    ahead.advance()
                offset.value += k.argument("a_depth")
                b.value += k.argument("b_row") * of.itemsize
        with k.when(addend != 0):
            for number, row_sums in zip(numbers, sums, strict=True):
                extra = load(k.pointer_to(addend, of) + left + number * addend_row)
                for total, values in zip(row_sums, extra, strict=True):
                    total.value += values
        for number, row_sums in zip(numbers, sums, strict=True):
            row = out + number * out_row
            for at, (total, mask) in enumerate(zip(row_sums, masks, strict=True)):
                (row + at * lanes).store(total.value, mask)


class _LookAhead:
    """Sweeps what is needed next into the cache: more of `a` if that is dense, or else `coming`.

    The tiles share `coming` evenly, since a burst of fetches would hold up the loads of `b`. A
    small tile has no time for the arithmetic that this takes.
    """

    _ROW_BITS = 8
    """A row of the widest panel has 2 ** 8 bytes."""

    def __init__(self, k: Kernel, of: dtype, top: Value, tile: Tile) -> None:
        rows, run, a_row, a_depth = k.arguments("rows", "run", "a_row", "a_depth")
        by_rows, by_columns = a_row == run, (a_row == 1) & (a_depth == rows)
        is_dense, row_bytes = by_rows | by_columns, 1 << self._ROW_BITS
        next_of_a = where(is_dense, (top + where(by_rows, tile.rows, rows)) * run, 0)
        self.start = (k.pointer("a", of) + next_of_a).address
        self.step = is_dense.to(int64) * (tile.rows * of.itemsize)
        self.swept, self.gap = k.variable(0), None
        if tile.vectors * k.target.vector_bytes == row_bytes:
            fetches = ~is_dense & (k.argument("coming") != 0)
            share = minimum((rows + row_bytes * tile.rows) // rows, LINE_BYTES)
            self.start = where(fetches, k.argument("coming"), self.start)
            self.step = where(fetches, share, self.step)
            self.gap = where(fetches, k.argument("coming_row") * of.itemsize - row_bytes, 0)
            self.swept.value = where(fetches, top // tile.rows * run * share, 0)

    def advance(self) -> None:
        address = self.start + (swept := self.swept.value)
        if self.gap is not None:
            address += (swept >> self._ROW_BITS) * self.gap
        swept.k.pointer_to(address, int64).prefetch()
        self.swept.value += self.step


def _row_starts(k: Kernel, a: Pointer, numbers: list[Value]) -> list[Pointer]:
    starts = [k.variable((a + number * k.argument("a_row")).address) for number in numbers]
    with k.when(k.argument("row_table") != 0):
        for start, number in zip(starts, numbers, strict=True):
            start.value = (a + k.pointer("row_table", int64)[number]).address
    return [k.pointer_to(start.value, a.dtype) for start in starts]


@kernel
def pack_transposed(k: Kernel, of: dtype) -> None:
    """Turn `count` runs of `length` elements, `pitch` apart, into the columns of `packed`.

    Its rows are `packed_row` apart, and are written in whole vectors. Runs are read a few at a
    time and to their ends, which is the order that memory serves fastest.
    """
    lanes = k.target.lanes(of)
    count, length, pitch, packed_row = k.arguments("count", "length", "pitch", "packed_row")
    with k.loop(count, step=lanes) as first:
        runs = [
            k.pointer("source", of) + minimum(count - 1, first + n) * pitch for n in range(lanes)
        ]
        for start, mask in k.vectors(length, lanes):
            square = transposed([(run + start).load(lanes, mask) for run in runs])
            for run in runs:
                (run + (start + lanes * pitch)).prefetch()
            for n in reversed(range(lanes)):  # rows past the end land on the last, before it does
                row = minimum(length - 1, start + n)
                (k.pointer("packed", of) + (row * packed_row + first)).store(square[n])
