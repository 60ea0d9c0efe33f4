"""Small products whose operands both run along the depth, such as a linear layer at a small batch.

Vectors run along the depth too, so nothing is packed and no width is padded. Each thread takes
whole rows of the weight: the ones whose gradient and update it computes, which stay in its cache.
"""

from __future__ import annotations

from ...core.dtypes import dtype
from ...core.shapes import ceil_div, coalesce, round_up
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.target import host
from ...kernels.templates import Contraction
from ...kernels.values import Value, fma, minimum
from . import caches
from .matmul import count_tasks
from .schedule import Schedule

_FEW_ROWS, _MOST_ROWS = 12, 64
_LEAST_VECTORS = 16
"""In a shorter row, adding up the lanes would take too large a share."""
_LONGEST_ROW = 4 << 10
"""In bytes. Longer rows of `b` leave the first-level cache before many of `a` have met them."""


def _lane_sums(vectors: list[Value]) -> list[Value]:
    """Vectors whose lanes are the totals of those given, in order."""
    lanes = vectors[0].lanes
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [
            a.shuffle(range(0, 2 * lanes, 2), b) + a.shuffle(range(1, 2 * lanes, 2), b)
            for a, b in pairs
        ]
    return vectors


@kernel
def dot_products(k: Kernel, of: dtype, height: int, width: int, has_addend: bool) -> None:
    """`out[i, j] = a[i] . b[j]`, in tiles. Past the last row or column, a tile repeats it."""
    lanes, (rows, columns, depth) = k.target.lanes(of), k.arguments("rows", "columns", "depth")
    totals, size = k.array(of, round_up(height * width, lanes)), 1 << (width - 1).bit_length()
    with k.loop(columns, step=width) as left, k.loop(rows, step=height) as top:
        down = [minimum(rows - 1, top + at) for at in range(height)]
        across = [minimum(columns - 1, left + at) for at in range(width)]
        a = [k.pointer("a", of) + row * k.argument("a_row") for row in down]
        b = [k.pointer("b", of) + column * k.argument("b_column") for column in across]
        # The first tiles of a column fetch the next column's rows of `b`, two each.
        turn = left + width + minimum(top // height * 2, width - 2)
        coming = [k.pointer("b", of) + (turn + at) * k.argument("b_column") for at in range(2)]
        sums = [[k.variable(0, of, lanes) for _ in a] for _ in b]

        def add_terms(start: Value, mask: Value | None) -> None:
            factors = [(row + start).load(lanes, mask) for row in a]
            for column, column_sums in zip(b, sums, strict=True):
                values = (column + start).load(lanes, mask)
                for total, factor in zip(column_sums, factors, strict=True):
                    total.value = fma(factor, values, total.value)

        with k.loop(whole := depth & -lanes, step=lanes) as start:
            add_terms(start, None)
            for row in coming:
                (row + start).prefetch()
        with k.when(whole < depth):
            add_terms(whole, k.first_lanes(depth - whole, lanes))
        by_rows = [column_sums[at].value for at in range(height) for column_sums in sums]
        for at, vector in enumerate(_lane_sums(by_rows)):
            totals[at * lanes] = vector
        fitting = k.first_lanes(minimum(columns - left, width), size)
        with k.loop(minimum(rows - top, height)) as below:
            result, i = (totals + below * width).load(size, fitting), top + below
            if has_addend:
                addend = k.pointer("addend", of) + i * k.argument("addend_row") + left
                result += addend.load(size, fitting)
            (k.pointer("out", of) + i * k.argument("out_row") + left).store(result, fitting)


def _row_pitch(step: Contraction) -> int | None:
    _, (strides,) = coalesce(step.a.shape[:-1], [step.a.strides])
    return strides[0] if len(strides) == 1 else None


def suits_dot_products(step: Contraction) -> bool:
    a, b, of = step.a, step.b, step.out.dtype
    if step.batch_dims or len(a.shape) != step.row_dims + 1 or a.dtype is not of:
        return False
    rows, depth = step.out.shape[0], b.shape[0]
    return (
        a.strides[-1] == b.strides[0] == 1
        and rows <= (_MOST_ROWS if depth * of.itemsize <= _LONGEST_ROW else _FEW_ROWS)
        and depth >= _LEAST_VECTORS * host().lanes(of)
        and 2 * a.traffic <= caches.private_bytes()
        and _row_pitch(step) is not None
    )


def schedule_dot_products(s: Schedule, step: Contraction) -> None:
    (rows, columns), addend = step.out.shape, step.addend
    share = ceil_div(columns, count_tasks(s, step))
    height, widths = (4, (6, 5)) if host().registers >= 32 else (3, (4,))
    width = min(widths, key=lambda each: round_up(share, each))
    with s.parallel((columns, round_up(share, width))) as (block,):
        s.call(
            dot_products(step.out.dtype, height, width, addend is not None),
            rows=rows,
            columns=block.size,
            depth=step.b.shape[0],
            a=s.address(step.a),
            a_row=_row_pitch(step) or 0,
            b=s.address(step.b) + block.start * step.b.strides[1],
            b_column=step.b.strides[1],
            out=s.address(step.out) + block.start,
            out_row=step.out.strides[0],
            addend=s.address(addend) + block.start if addend else 0,
            addend_row=addend.strides[0] if addend else 0,
        )
