"""Products of a few rows with a large, transposed `b`, such as a linear layer at a small batch.

Packing `b` would take longer than multiplying by it. The transpose of the product reads it where
it lies instead, as the left operand, and only the few rows and their results are turned round.
"""

from __future__ import annotations

import math

from ...core.shapes import ceil_div, coalesce, dense_strides, round_up
from ...kernels.target import host
from ...kernels.templates import Contraction
from . import caches
from .loops import copy_block
from .matmul import Matrix, even_step, multiply_block, panel_for
from .schedule import Schedule

_MOST_ROWS = 128
_LEAST_BYTES = 256 << 10
_COLUMNS = 192
"""How many columns of `out` make a task. Their sums stay in cache until they are turned back."""


def is_skinny(rows: int, depth: int, columns: int, itemsize: int) -> bool:
    """Whether what gets turned is small beside `b`, and `b` is worth the extra steps."""
    is_large = depth * columns * itemsize >= _LEAST_BYTES
    return is_large and 1 < rows <= _MOST_ROWS and 2 * rows * (depth + columns) <= depth * columns


def gains_by_turning(step: Contraction) -> bool:
    if step.batch_dims or step.b.strides[0] != 1 or step.b.strides[1] == 1:
        return False
    rows, columns = step.out.shape
    return is_skinny(rows, step.b.shape[0], columns, step.b.dtype.itemsize)


def _turned_rows(s: Schedule, step: Contraction, pitch: int) -> Matrix:
    """`a` as a matrix of (depth, rows)."""
    a, cut = step.a, step.row_dims
    rows, (row_strides,) = coalesce(a.shape[:cut], [a.strides[:cut]])
    depth, (depth_strides,) = coalesce(a.shape[cut:], [a.strides[cut:]])
    turned, pitches = s.scratch(a.dtype, math.prod(depth) * pitch), dense_strides((*depth, pitch))
    with s.parallel((depth[0], round_up(ceil_div(depth[0], 2 * s.threads), 16))) as (block,):
        source = s.address(a) + block.start * depth_strides[0], (*depth_strides, *row_strides)
        target = turned + block.start * pitches[0], (*pitches[:-1], *dense_strides(rows))
        copy_block(s, step.out.dtype, (block.size, *depth[1:], *rows), source, target)
    return Matrix(turned, pitch)


def schedule_turned(s: Schedule, step: Contraction) -> None:
    """Compute `out.T = b.T @ a.T`, a few of its rows at a time."""
    of, (rows, columns), depth = step.out.dtype, step.out.shape, step.b.shape[0]
    pitch, b_column = round_up(rows, host().lanes(of)), step.b.strides[1]
    right, (panel, tile_rows) = _turned_rows(s, step, pitch), panel_for(of, rows)
    depth_step = even_step(depth, caches.private_bytes() // 2 // (pitch * of.itemsize), 16)
    blocks = round_up(ceil_div(columns, _COLUMNS), s.threads)
    count = round_up(ceil_div(columns, blocks), tile_rows)
    with s.parallel((columns, count)) as (block,):
        sums, size = s.scratch(of, count * pitch), (rows, block.size)
        if step.addend:
            addend = s.address(step.addend) + block.start, (step.addend.strides[0], 1)
            copy_block(s, of, size, addend, (sums, (1, pitch)))
        with s.serial(depth, depth_step) as part:
            multiply_block(
                s,
                of,
                Matrix(s.address(step.b) + block.start * b_column + part.start, b_column),
                Matrix(right.address + part.start * pitch, pitch),
                Matrix(sums, pitch),
                (block.size, part.size, rows),
                panel,
                pairs=step.a.dtype is not of,
                streams_a=True,
                accumulate=1 if step.addend else part.number,
            )
        out = s.address(step.out) + block.start, (step.out.strides[0], 1)
        copy_block(s, of, size, (sums, (1, pitch)), out)
