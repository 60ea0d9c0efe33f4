"""Schedules for 3x3 convolutions by Winograd's method.

Of the tiles and the filters, the smaller is transformed whole. The larger is transformed a block
at a time, just before it is multiplied, and so never leaves the cache.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ...core.dtypes import float32, int64
from ...core.shapes import ceil_div, round_up
from ...kernels.expressions import View
from ...kernels.steps import Combine
from ...kernels.templates import Convolution3x3, FilterGradient3x3
from . import caches, runs
from .loops import copy_block
from .matmul import Matrix, even_step, multiply_block, pack, panel_for
from .schedule import Affine, Amount, Block, Schedule
from .winograd_kernel import (
    OUTPUTS,
    PLANES,
    TAPS,
    collect_filters,
    collect_tiles,
    find_mask,
    spread_filters,
    spread_tiles,
)

_ROW_BYTES = PLANES * float32.itemsize
"""What one channel of one tile or filter takes up, once transformed."""
_FILTER_ROWS = 16
_Kind = Literal["inputs", "gradients"]


class _Planes(NamedTuple):
    """36 matrices, `pitch` apart."""

    address: Affine
    row: int
    pitch: int

    @classmethod
    def of(cls, s: Schedule, rows: int, columns: int, copies: int = 1) -> _Planes:
        row = caches.odd_lines(columns, 4) if columns >= 128 else round_up(columns, 16)
        pitch = caches.odd_lines(rows * row, 4)
        return cls(s.scratch(float32, copies * PLANES * pitch), row, pitch)

    def at(self, row: Amount = 0, column: Amount = 0, copy: Amount = 0) -> _Planes:
        return self._replace(
            address=self.address + row * self.row + column + copy * (PLANES * self.pitch)
        )

    def matrix(self, plane: Amount) -> Matrix:
        return Matrix(self.address + plane * self.pitch, self.row)

    @property
    def arguments(self) -> dict[str, Amount]:
        return {"planes": self.address, "plane_row": self.row, "plane_pitch": self.pitch}


@functools.lru_cache(maxsize=64)
def _zeros(count: int) -> np.ndarray:
    return np.zeros(count, np.float32)


class _Layer:
    """The sizes of a convolution, and the kernel calls that its schedules are made of."""

    def __init__(
        self, s: Schedule, step: Convolution3x3 | FilterGradient3x3, spoiled: Affine
    ) -> None:
        self.s, self.step, self.spoiled = s, step, spoiled
        _, self.inputs, self.outputs = step.filters.shape
        images, height, width, _ = step.y.shape
        self.down, self.across = ceil_div(height, OUTPUTS), ceil_div(width, OUTPUTS)
        self.tiles = images * self.down * self.across
        self.panel, self.tile_rows = panel_for(float32, self.outputs)
        self.panels = ceil_div(self.outputs, self.panel)
        s.constants.append(zeros := _zeros(max(self.inputs, self.outputs)))
        self.zeros = Affine(zeros.ctypes.data, unit=zeros.itemsize)

    def tiles_per_block(self, channels: int, least: int) -> int:
        """As many as half fill the cache at `channels` each, in blocks that divide evenly."""
        fitting = max(caches.private_bytes() // 2 // (channels * _ROW_BYTES), least)
        blocks = round_up(ceil_div(self.tiles, fitting), self.s.threads)
        return round_up(ceil_div(self.tiles, blocks), self.tile_rows)

    def _images(self, view: View, tiles: Block, before: tuple[int, int]) -> dict[str, Amount]:
        names = "image_pitch", "row_pitch", "pixel_pitch", "height", "width", "above", "beside"
        return dict(zip(names, (*view.strides[:3], *view.shape[1:3], *before), strict=True)) | {
            "tiles_down": self.down,
            "tiles_across": self.across,
            "first": tiles.start,
            "count": tiles.size,
        }

    def spread(
        self, kind: _Kind, tiles: Block, planes: _Planes, channels: Block | None = None
    ) -> None:
        view, before = (
            (self.step.x, self.step.before) if kind == "inputs" else (self.step.y, (0, 0))
        )
        _, first, count = channels or (0, 0, view.shape[3])
        self.s.call(
            spread_tiles(kind),
            images=self.s.address(view) + first,
            channels=count,
            outside=self.zeros,
            **self._images(view, tiles, before),
            **planes.arguments,
        )

    def spread_all(self, kind: _Kind, width: int) -> _Planes:
        """Each `width` channels get a copy of the planes to themselves, which is read in order."""
        s, extent = self.s, self.inputs if kind == "inputs" else self.outputs
        planes = _Planes.of(s, self.tiles, width, ceil_div(extent, width))
        count = ceil_div(self.tiles, 2 * s.threads)
        with s.parallel((self.tiles, count), (extent, width)) as (tiles, channels):
            self.spread(kind, tiles, planes.at(tiles.start, copy=channels.number), channels)
        return planes

    def collect(self, sums: _Planes, tiles: Block, panel: Block) -> None:
        s, step = self.s, self.step
        bias = s.address(step.bias) if step.bias else self.zeros
        s.call(
            collect_tiles(),
            images=s.address(step.y) + panel.start,
            channels=panel.size,
            bias=bias + panel.start,
            outside=s.scratch(float32, self.panel),
            spoiled=self.spoiled,
            **self._images(step.y, tiles, (0, 0)),
            **sums.arguments,
        )

    def _filter_block(self, rows: Block, panel: Block) -> tuple[Affine, tuple[int, ...]]:
        _, row, column = strides = self.step.filters.strides
        return self.s.address(self.step.filters) + rows.start * row + panel.start * column, strides

    def spread_filters(self, rows: Block, most_rows: int, panel: Block, planes: _Planes) -> None:
        s, taps, width = self.s, TAPS * TAPS, self.panel
        packed = s.scratch(float32, most_rows * taps * width)
        source, strides = block = self._filter_block(rows, panel)
        if strides[:2] == (1, taps):  # as a weight is usually stored: each filter is one run
            size = rows.size * taps, panel.size
            pack(s, float32, source, (1, strides[2]), size, Matrix(packed, width))
        else:
            extents = taps, rows.size, panel.size
            copy_block(s, float32, extents, block, (packed, (width, taps * width, 1)))
        first, pitch = (
            (packed + (taps - 1) * width, -width) if self.step.flipped else (packed, width)
        )
        s.call(
            spread_filters(),
            filters=first,
            tap_pitch=pitch,
            filter_row=taps * width,
            count=rows.size,
            channels=panel.size,
            **planes.arguments,
        )

    def collect_filters(self, sums: _Planes, rows: Block, most_rows: int, panel: Block) -> None:
        s, taps, width = self.s, TAPS * TAPS, self.panel
        packed = s.scratch(float32, most_rows * taps * width)
        s.call(
            collect_filters(),
            filters=packed,
            tap_pitch=width,
            filter_row=taps * width,
            count=rows.size,
            channels=panel.size,
            spoiled=self.spoiled,
            **sums.arguments,
        )
        size = taps, rows.size, panel.size
        copy_block(
            s, float32, size, (packed, (width, taps * width, 1)), self._filter_block(rows, panel)
        )

    def multiply(
        self,
        a: _Planes,
        b: _Planes,
        out: _Planes,
        size: tuple[Amount, Amount, Amount],
        accumulate: Amount = 0,
        transposed: bool = False,
    ) -> None:
        with self.s.repeat(PLANES) as plane:
            left = a.matrix(plane)._replace(pitch=1) if transposed else a.matrix(plane)
            operands = left, b.matrix(plane), out.matrix(plane)
            a_depth = a.row if transposed else 1
            multiply_block(
                self.s, float32, *operands, size, self.panel, accumulate=accumulate, a_depth=a_depth
            )


def _convolve_blocks_of_tiles(layer: _Layer) -> None:
    s = layer.s
    filters = _Planes.of(s, layer.inputs, layer.panel, layer.panels)
    with s.parallel((layer.outputs, layer.panel), (layer.inputs, _FILTER_ROWS)) as (panel, rows):
        layer.spread_filters(rows, _FILTER_ROWS, panel, filters.at(rows.start, copy=panel.number))
    count = layer.tiles_per_block(layer.inputs + layer.panel, least=max(24, layer.inputs // 4))
    with s.parallel((layer.tiles, count)) as (tiles,):
        inputs, sums = _Planes.of(s, count, layer.inputs), _Planes.of(s, count, layer.panel)
        layer.spread("inputs", tiles, inputs)
        with s.serial(layer.outputs, layer.panel) as panel:
            layer.multiply(
                inputs, filters.at(copy=panel.number), sums, (tiles.size, layer.inputs, panel.size)
            )
            layer.collect(sums, tiles, panel)


def _convolve_blocks_of_filters(layer: _Layer) -> None:
    s, depth = layer.s, even_step(layer.inputs, 64, 16)
    inputs = layer.spread_all("inputs", depth)
    share = ceil_div(layer.tiles, ceil_div(s.threads, layer.panels))
    count = min(even_step(layer.tiles, share, layer.tile_rows), layer.tiles)
    with s.parallel((layer.outputs, layer.panel), (layer.tiles, count)) as (panel, tiles):
        filters, sums = _Planes.of(s, depth, layer.panel), _Planes.of(s, count, layer.panel)
        with s.serial(layer.inputs, depth) as rows:
            layer.spread_filters(rows, depth, panel, filters)
            size = tiles.size, rows.size, panel.size
            layer.multiply(
                inputs.at(tiles.start, copy=rows.number), filters, sums, size, rows.number
            )
        layer.collect(sums, tiles, panel)


def _correlate_blocks_of_tiles(layer: _Layer) -> None:
    """Each part of the tiles has sums of its own, so the result does not depend on who takes it."""
    s = layer.s
    count = layer.tiles_per_block(layer.inputs + layer.outputs, least=48)
    share = round_up(ceil_div(layer.tiles, s.threads), count)
    parts = ceil_div(layer.tiles, share)
    sums = _Planes.of(s, layer.inputs, layer.panel, parts * layer.panels)
    with (
        s.parallel((layer.tiles, share)) as (part,),
        s.within(part, layer.tiles, share, count) as tiles,
    ):
        inputs, gradients = _Planes.of(s, count, layer.inputs), _Planes.of(s, count, layer.outputs)
        layer.spread("inputs", tiles, inputs)
        layer.spread("gradients", tiles, gradients)
        with s.serial(layer.outputs, layer.panel) as panel:
            ours = sums.at(copy=part.number * layer.panels + panel.number)
            size = layer.inputs, tiles.size, panel.size
            layer.multiply(
                inputs, gradients.at(0, panel.start), ours, size, tiles.number, transposed=True
            )
    whole = layer.panels * PLANES * sums.pitch
    if parts > 1:
        with s.parallel((whole, 1 << 14)) as (block,):
            merge, place = (
                runs.merge(Combine.SUM, float32, float32),
                sums.address + block.start,
            )
            s.call(merge, source=place, target=place, count=block.size, parts=parts, pitch=whole)
    with s.parallel((layer.outputs, layer.panel), (layer.inputs, _FILTER_ROWS)) as (panel, rows):
        layer.collect_filters(sums.at(rows.start, copy=panel.number), rows, _FILTER_ROWS, panel)


def _correlate_blocks_of_filters(layer: _Layer) -> None:
    s, count = layer.s, 48  # whole vectors, and whole register tiles
    inputs = layer.spread_all("inputs", count)
    gradients = layer.spread_all("gradients", layer.panel)
    with s.parallel((layer.outputs, layer.panel), (layer.inputs, count)) as (panel, rows):
        sums, size = _Planes.of(s, count, layer.panel), (rows.size, layer.tiles, panel.size)
        layer.multiply(
            inputs.at(copy=rows.number),
            gradients.at(copy=panel.number),
            sums,
            size,
            transposed=True,
        )
        layer.collect_filters(sums, rows, count, panel)


@contextlib.contextmanager
def schedule_winograd(s: Schedule, step: Convolution3x3 | FilterGradient3x3) -> Iterator[None]:
    """The body of the `with` statement schedules the direct form, which runs if this one cannot do.

    The transforms mix neighbouring pixels. That would spread an infinity to outputs that do not
    see it, and let rounding errors carry what a masked filter must hide.
    """
    spoiled = s.scratch(int64, 1)
    layer = _Layer(s, step, spoiled)
    if isinstance(step, Convolution3x3):
        tap, row, _ = step.filters.strides
        first = s.address(step.filters)
        s.call(
            find_mask(),
            filters=first,
            tap_pitch=tap,
            filter_row=row,
            count=layer.inputs,
            spoiled=spoiled,
        )
        with s.when(spoiled, False):
            few_tiles = layer.tiles < layer.outputs
            (_convolve_blocks_of_filters if few_tiles else _convolve_blocks_of_tiles)(layer)
    else:
        s.call(runs.fill(Combine.SUM, int64), target=spoiled, count=1)
        few_tiles = layer.tiles <= layer.inputs + layer.outputs
        (_correlate_blocks_of_filters if few_tiles else _correlate_blocks_of_tiles)(layer)
    with s.when(spoiled, True):
        yield
