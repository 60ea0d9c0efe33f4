"""Turns tiles of very short rows on their side, as for a softmax over ten classes.

Vectors then run down the columns. They are full, and reducing a row no longer folds a vector.
"""

from __future__ import annotations

import collections

from ..core.dtypes import float32, int64
from ..core.shapes import is_dense
from ..devices.cpu.caches import odd_lines
from ..kernels.expressions import MULTIPLY, Buffer, Expr, Sliding, View, load, rewrite
from ..kernels.nested import Tiles
from ..kernels.steps import Loop, Step
from ..kernels.target import host


def turn_narrow_rows(step: Step) -> Step:
    return (
        Tiles(_turned(step.body), step.count, _turned(step.last))
        if isinstance(step, Tiles)
        else step
    )


def _reduced_width(loop: Loop) -> int | None:
    inner = next((dim for dim in reversed(loop.order) if loop.shape[dim] > 1), None)
    if inner is not None and any(x.is_reduction and not x.view.strides[inner] for x in loop.stores):
        return loop.shape[inner]
    return None


def _is_matrix(view: View, width: int) -> bool:
    """Whether it covers a dense block of rows, each along one dimension or by an index."""
    along = [
        n for n, stride in zip(view.shape, view.strides, strict=True) if n > 1 and stride % width
    ]
    is_whole_rows = (along, view.reach) in (([width], 0), ([], width - 1))
    moving = [(n, stride) for n, stride in zip(view.shape, view.strides, strict=True) if stride]
    shape, strides = zip(*moving, (view.reach + 1, 1), strict=True)
    return is_whole_rows and is_dense(shape, strides) and view.nbytes > width * view.dtype.itemsize


def _block(view: View) -> tuple[object, ...]:
    """Equal for views of a buffer that cover the same elements, in every tile."""
    pitch = view.source.pitch if isinstance(view.source, Sliding) else 0
    return view.offset, pitch, view.nbytes, view.dtype


def _turned(body: list[Step]) -> list[Step]:
    loops = [step for step in body if isinstance(step, Loop)]
    width = min(filter(None, map(_reduced_width, loops)), default=0)
    if len(loops) < len(body) or not 0 < width <= 0.8 * host().lanes(float32):
        return body
    views = collections.defaultdict(list)
    for view in (view for loop in loops for view in loop.views if isinstance(view.base, Buffer)):
        views[view.base].append(view)
    matrices = {
        base: found[0] for base, found in views.items() if any(_is_matrix(x, width) for x in found)
    }
    reduced = {store.view.base for loop in loops for store in loop.stores if store.is_reduction}
    for base, first in matrices.items():
        if base in reduced or not all(
            _is_matrix(x, width) and _block(x) == _block(first) for x in views[base]
        ):
            return body

    rows = {base: view.nbytes // view.dtype.itemsize // width for base, view in matrices.items()}
    pitches = {base: odd_lines(rows[base], view.dtype.itemsize) for base, view in matrices.items()}
    copies = {
        base: Buffer(width * pitches[base] * x.dtype.itemsize, private=True)
        for base, x in matrices.items()
    }

    def turn(view: View) -> View:
        if view.base not in matrices:
            return view
        pitch = pitches[view.base]
        strides = tuple([stride % width * pitch + stride // width for stride in view.strides])
        return View(copies[view.base], view.dtype, 0, view.shape, strides, view.reach * pitch)

    def scaled(view: View, offset: Expr) -> Expr:
        if view.base not in matrices:
            return offset
        return Expr(
            int64, (offset, load(View.number(pitches[view.base], int64, view.shape))), rule=MULTIPLY
        )

    def scale_gather(node: Expr) -> Expr:
        return (
            Expr(node.dtype, (scaled(node.view, *node.operands),), node.view)
            if node.view and node.operands
            else node
        )

    def copying(base: Buffer, inward: bool, origins: tuple[str, ...]) -> Loop:
        outside = matrices[base]._replace(shape=(rows[base], width), strides=(width, 1), reach=0)
        loop = (
            Loop.copying(turn(outside), outside) if inward else Loop.copying(outside, turn(outside))
        )
        loop.origins = origins
        return loop

    result: list[Step] = []
    outside = {base for base in matrices if isinstance(base, Buffer) and not base.private}
    unread = set(outside)
    written: dict[Buffer, tuple[str, ...]] = {}
    for loop in loops:
        for base in dict.fromkeys(view.base for view in loop.reads):
            if base in unread and isinstance(base, Buffer):
                result.append(copying(base, True, loop.origins))
        unread -= {view.base for view in loop.views}
        written |= {
            view.base: loop.origins
            for view in loop.writes
            if isinstance(view.base, Buffer) and view.base in outside
        }
        stores = loop.with_roots(rewrite(loop.roots, scale_gather)).stores
        stores = [x._replace(offset=x.offset and scaled(x.view, x.offset)) for x in stores]
        result.append(Loop(stores, loop.origins).with_views(turn))
    return result + [copying(base, False, origins) for base, origins in written.items()]
