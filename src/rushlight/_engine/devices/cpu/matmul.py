"""Schedules for contractions: the split among threads, the cache blocks, and what is packed."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from ...core import shapes
from ...core.dtypes import dtype
from ...core.shapes import Ints, ceil_div, round_up
from ...kernels.steps import Combine
from ...kernels.target import host
from ...kernels.templates import Contraction
from . import caches, runs
from .loops import copy_block
from .matmul_kernel import MOST_ROWS, multiply, pack_transposed, tiles
from .schedule import Affine, Amount, Block, Schedule

_TASK_FLOPS = 1 << 20
"""The least work that is worth another thread's while."""
_TASKS_PER_THREAD = 4
_CALL_PRODUCTS = 1 << 33
"""The most multiplications that one call of the kernel should do, since Ctrl-C waits for it."""
_PANEL_BYTES = 256 << 10
"""How much of `b` a register tile streams through. It should stay in the second-level cache."""
_LEFT_BYTES = 4 << 20
"""How much of `a` meets every panel in turn. It should stay in the last-level cache."""
_NEAR_PITCH = 1024
"""Rows further apart than this many bytes crowd into few cache sets, and are worth packing."""
_OWN_ROWS = 256
"""With this many rows, a thread packs all of `b` rather than leave rows in another's cache."""
_SHORT_TILE = 5
"""The rows of a tile to use where the usual one would leave a tenth of its rows empty."""
_NO_SEGMENTS = np.zeros(1, np.int64)


class Matrix(NamedTuple):
    """An address and the distance between rows, whose elements are adjacent."""

    address: Affine
    pitch: int


@functools.lru_cache(maxsize=64)
def _offsets(shape: Ints, strides: Ints) -> np.ndarray:
    table = np.zeros(1, np.int64)
    for extent, stride in zip(shape, strides, strict=True):
        table = np.add.outer(table, np.arange(extent) * stride).ravel()
    return table


def _table(s: Schedule, shape: Ints, strides: Ints) -> Affine:
    s.constants.append(table := _offsets(shape, strides))
    return Affine(table.ctypes.data, unit=table.itemsize)


def panel_for(of: dtype, columns: int, rows: int = 0) -> tuple[int, int]:
    """The width of the panels that cover `columns` most evenly, and the height of their tile."""
    family, lanes = tiles(host()), host().lanes(of)
    vectors = ceil_div(columns, lanes)
    tile = family[ceil_div(vectors, ceil_div(vectors, len(family))) - 1]
    if tile.vectors > 3 and vectors >= 12:
        narrower = family[tile.vectors - 2]  # it is as fast, and may fit few rows better
        if 1.05 * round_up(rows, narrower.rows) < round_up(rows, tile.rows):
            tile = narrower
    return tile.vectors * lanes, tile.rows


def multiply_block(
    s: Schedule,
    of: dtype,
    a: Matrix,
    b: Matrix,
    out: Matrix,
    size: tuple[Amount, Amount, Amount],
    panel: int,
    pairs: bool = False,
    streams_a: bool = False,
    most_rows: int = MOST_ROWS,
    **options: Amount,
) -> None:
    """Multiply (rows, depth) by (depth, columns) on the current thread. See `multiply`."""
    plain: dict[str, Amount] = {"a_depth": 1, "row_table": 0, "segments": 1, "addend": 0}
    plain |= {"segment_table": _NO_SEGMENTS.ctypes.data, "addend_row": 0}
    plain |= {"accumulate": 0, "skip_addend": 0, "coming": 0, "coming_row": 0}
    plain |= {"a": a.address, "a_row": a.pitch, "b": b.address, "b_row": b.pitch, "panel": panel}
    plain |= {"out": out.address, "out_row": out.pitch}
    plain |= dict(zip(("rows", "run", "columns"), size, strict=True))
    most_rows = round_up(size[0], 2) if isinstance(size[0], int) and size[0] <= 4 else most_rows
    s.call(multiply(of, pairs, most_rows, streams_a), **(plain | options))


def pack(
    s: Schedule, of: dtype, source: Affine, strides: Ints, size: tuple[Amount, Amount], to: Matrix
) -> None:
    """Copy a matrix on the current thread. The rows of `to` must have room for whole vectors."""
    if strides[0] == 1 and strides[1] > 1:
        layout = {"source": source, "length": size[0], "count": size[1], "pitch": strides[1]}
        s.call(pack_transposed(of), packed=to.address, packed_row=to.pitch, **layout)
    else:
        copy_block(s, of, size, (source, strides), (to.address, (to.pitch, 1)))


def even_step(extent: int, most: int, multiple: int = 1) -> int:
    """The step that cuts `extent` into as few equal blocks as keep each near `most` or under."""
    return round_up(ceil_div(extent, ceil_div(extent, max(most, 1))), multiple)


class _Product:
    """One matrix product's geometry, and the blocking chosen for it.

    The depth is counted in units: elements if it is a single run in `a`, and whole runs otherwise.
    """

    def __init__(self, s: Schedule, step: Contraction, tasks: int, threads: int) -> None:
        self.s, self.step, self.dtype, self.threads = s, step, step.out.dtype, threads
        self.rows, self.columns = step.out.shape[-2:]
        self.panel, self.tile_rows = panel_for(self.dtype, self.columns, self.rows)
        a, first, middle = step.a, step.batch_dims, step.batch_dims + step.row_dims
        shape, (strides,) = shapes.coalesce(a.shape[first:middle], [a.strides[first:middle]])
        self.row_table = (shape, strides) if len(shape) > 1 else None
        self.a_row = strides[0] if len(shape) == 1 else 0
        shape, (strides,) = shapes.coalesce(a.shape[middle:], [a.strides[middle:]])
        self.segment_table = (shape[:-1], strides[:-1]) if len(shape) > 1 else None
        self.depth, self.a_depth = math.prod(shape), strides[-1] if shape else 1
        self.unit = shape[-1] if self.segment_table else 1
        self.units = self.depth // self.unit

        near = _NEAR_PITCH // self.dtype.itemsize
        self.b_strides = step.b.strides[-2], 1 if self.columns == 1 else step.b.strides[-1]
        b_is_reused = self.rows > 4 * self.tile_rows and self.depth > 32
        is_crowded = self.b_strides[0] % (near // 4) == 0 or self.depth > 128
        self.packs_b = self.b_strides[1] != 1 or (
            b_is_reused and is_crowded and self.b_strides[0] > near
        )
        a_is_transposed = self.a_row == 1 and not self.segment_table
        self.packs_a = a_is_transposed and self.a_depth >= near and self.columns >= 4 * self.panel

        parts = self._parts(tasks, a_is_transposed)
        # A small weight gradient is shared out by rows, as the weight's other work is. Each
        # thread then finds its part of both in its own cache.
        self.most_rows, share = MOST_ROWS, ceil_div(self.rows, tasks // parts)
        is_small = step.b.traffic + step.out.traffic // s.threads <= caches.private_bytes() // 2
        if a_is_transposed and is_small and share >= 12 and not (self.packs_a or self.packs_b):
            if 1.1 * round_up(share, _SHORT_TILE) < round_up(share, self.tile_rows):
                self.most_rows = self.tile_rows = min(_SHORT_TILE, self.tile_rows)
            self.row_step = round_up(share, self.tile_rows)
            self.column_step = round_up(self.columns, self.panel)
        else:
            self.row_step, self.column_step = self._split(tasks // parts, parts)
        # Down a transposed `a`, every step of the depth is another cache line.
        most = _PANEL_BYTES // (self.panel * self.dtype.itemsize) if self.a_depth == 1 else 256
        self.depth_step = even_step(ceil_div(self.units, parts), min(most, 1024) // self.unit)
        self.part_step = round_up(ceil_div(self.units, parts), self.depth_step)

    def _parts(self, tasks: int, a_is_transposed: bool) -> int:
        """Into how many parts to cut the depth. Each needs a copy of `out` for its sums."""
        rows, columns, threads = self.rows, self.columns, self.threads
        if not shapes.is_dense(self.step.out.shape, self.step.out.strides):
            return 1
        if 4 * rows * columns * tasks <= self.depth * max(rows, columns):
            return tasks
        # The depth of a weight's gradient is the samples, and each thread has its own in cache.
        moves_less = 2 * rows * columns * threads <= self.depth * (rows + columns)
        return threads if a_is_transposed and tasks >= threads and moves_less else 1

    def _split(self, tasks: int, parts: int) -> tuple[int, int]:
        """Steps along the rows and the columns that make about `tasks` tasks."""
        rows, columns, panels = self.rows, self.columns, ceil_div(self.columns, self.panel)
        if self.packs_a:
            # Each task packs its share of both, so there are few, and as square as can be.
            tasks = min(tasks, ceil_div(self.threads, parts))
            across = min(max(int(math.sqrt(tasks * columns / rows)), 1), tasks)
            most_rows = min(ceil_div(rows, ceil_div(tasks, across)), caches.private_bytes() // 1920)
        elif self.packs_b:  # each block of rows packs again, so the columns are cut first
            blocks = min(ceil_div(tasks, panels), max(self.s.threads, rows // 256))
            in_cache = min(max(_LEFT_BYTES // (self.depth * self.dtype.itemsize), 256), 2048)
            blocks = max(blocks, ceil_div(rows, in_cache))
            if parts == 1 and rows >= _OWN_ROWS * self.threads:
                blocks = round_up(blocks, self.threads)
            return round_up(ceil_div(rows, blocks), self.tile_rows), self.panel
        elif columns > rows and panels >= tasks:
            most_rows = rows
        else:
            in_one_call = _CALL_PRODUCTS // (max(self.unit, 1024) * columns)
            most_rows = min(ceil_div(rows, tasks), in_one_call)
            small_b = self.depth * columns * self.dtype.itemsize <= _PANEL_BYTES
            if small_b and panels > 1 and self.a_depth == 1:  # write `out` nearly in order
                most_rows = min(most_rows, 8 * self.tile_rows)
        row_step = even_step(rows, most_rows, self.tile_rows)
        column_blocks = ceil_div(tasks, ceil_div(rows, row_step))
        return row_step, round_up(ceil_div(columns, column_blocks), self.panel)

    def task(
        self, a: Affine, b: Affine, out: Affine, addend: Affine | None, *blocks: Block
    ) -> None:
        """Schedule one task's share of the product, block by block along the depth."""
        s, (rows, columns, part) = self.s, blocks
        out_row, (b_row, b_column) = self.step.out.strides[-2], self.b_strides
        with s.within(part, self.units, self.part_step, self.depth_step) as depth:
            left, options = self._left(a, rows, depth)
            options |= {"accumulate": depth.number, "skip_addend": part.number}
            width, count = self.panel if self.packs_b else self.column_step, depth.size * self.unit
            with s.within(columns, self.columns, self.column_step, width) as panel:
                right = Matrix(
                    b + depth.start * (self.unit * b_row) + panel.start * b_column, b_row
                )
                if self.packs_b:
                    if b_column == 1:
                        is_last = self.column_step == width
                        ahead = self.depth_step * self.unit * b_row if is_last else width
                        options |= {"coming": right.address + ahead, "coming_row": b_row}
                    right = self._packed(right.address, self.b_strides, (count, panel.size), width)
                if addend is not None and self.step.addend:
                    options["addend_row"] = pitch = self.step.addend.strides[-2]
                    options["addend"] = addend + rows.start * pitch + panel.start
                corner = Matrix(out + rows.start * out_row + panel.start, out_row)
                size = rows.size, count, panel.size
                multiply_block(
                    s,
                    self.dtype,
                    left,
                    right,
                    corner,
                    size,
                    self.panel,
                    self.step.a.dtype is not self.dtype,
                    streams_a=False,
                    most_rows=self.most_rows,
                    **options,
                )

    def _left(self, a: Affine, rows: Block, depth: Block) -> tuple[Matrix, dict[str, Amount]]:
        """A block of `a`, and the arguments that tell the kernel how to walk it."""
        options: dict[str, Amount] = {"a_depth": self.a_depth}
        a += rows.start * self.a_row
        if self.row_table:
            options["row_table"] = _table(self.s, *self.row_table) + rows.start
        if self.segment_table:
            options["segment_table"] = _table(self.s, *self.segment_table) + depth.start
            return Matrix(a, self.a_row), options | {"segments": depth.size, "run": self.unit}
        a += depth.start * self.a_depth
        if not self.packs_a:
            return Matrix(a, self.a_row), options
        pitch = round_up(self.row_step, 32) + 16  # an odd number of cache lines
        packed = self._packed(a, (self.a_depth, 1), (depth.size, rows.size), pitch)
        return Matrix(packed.address, 1), {"a_depth": pitch}

    def _packed(
        self, source: Affine, strides: Ints, size: tuple[Amount, Amount], pitch: int
    ) -> Matrix:
        packed = Matrix(self.s.scratch(self.dtype, self.depth_step * self.unit * pitch), pitch)
        pack(self.s, self.dtype, source, strides, size, packed)
        return packed


def count_tasks(s: Schedule, step: Contraction) -> int:
    tasks = max(1, step.flops // _TASK_FLOPS) if s.threads > 1 else 1
    plenty = s.threads * _TASKS_PER_THREAD
    return plenty if tasks >= 4 * plenty else min(tasks, s.threads)


def schedule_contraction(s: Schedule, step: Contraction) -> None:
    views = [step.a, step.b, step.out, *([step.addend] if step.addend else [])]
    batch, strides = shapes.coalesce(step.out.shape[:-2], [x.strides for x in views])
    tasks = count_tasks(s, step)
    product = _Product(s, step, *[ceil_div(each, math.prod(batch)) for each in (tasks, s.threads)])

    # A split depth leaves each part's sums in a copy of `out`, to be added up at the end.
    parts, results = ceil_div(product.units, product.part_step), math.prod(step.out.shape)
    merge = runs.merge(Combine.SUM, product.dtype, product.dtype)
    starts = [s.address(view) for view in views]
    if parts > 1:
        starts[2] = s.scratch(product.dtype, parts * results)
    grid = [(product.units, product.part_step), *[(extent, 1) for extent in batch]]
    grid += [(product.rows, product.row_step), (product.columns, product.column_step)]
    with s.parallel(*grid, worthwhile=tasks > 1) as (part, *blocks):
        a, b, out, *addend = (
            start + sum(block.start * stride for block, stride in zip(blocks, each, strict=False))
            for start, each in zip(starts, strides, strict=True)
        )
        out += part.number * results
        product.task(a, b, out, addend[0] if addend else None, *blocks[-2:], part)
    if parts > 1:
        with s.parallel((results, 1 << 13)) as (block,):
            source, target = starts[2] + block.start, s.address(step.out) + block.start
            s.call(
                merge, source=source, target=target, count=block.size, parts=parts, pitch=results
            )
