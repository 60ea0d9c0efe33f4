"""Chooses the schedule for each kind of step."""

from __future__ import annotations

from ...kernels.nested import Repeat, Tiles
from ...kernels.steps import ByRows, Loop, Step
from ...kernels.templates import Contraction, Convolution3x3, FilterGradient3x3
from .by_rows import schedule_rows
from .dot_products import schedule_dot_products, suits_dot_products
from .loops import schedule_loop
from .matmul import schedule_contraction
from .schedule import Amount, Schedule, at_most
from .skinny import gains_by_turning, schedule_turned
from .winograd import schedule_winograd


def schedule_step(s: Schedule, step: Step) -> None:
    s.step = step
    if isinstance(step, Loop):
        schedule_loop(s, step)
    elif isinstance(step, Contraction) and suits_dot_products(step):
        schedule_dot_products(s, step)
    elif isinstance(step, Contraction):
        (schedule_turned if gains_by_turning(step) else schedule_contraction)(s, step)
    elif isinstance(step, (Convolution3x3, FilterGradient3x3)):
        with schedule_winograd(s, step):
            _schedule_in_place_of(s, step, step.directly())
    elif isinstance(step, ByRows):
        schedule_rows(s, step)
    elif isinstance(step, Repeat):
        with s.parallel((step.parts, 1)) as (part,), s.repeat(step.times) as turn:
            s.tile, s.part = step.times - 1 - turn if step.backwards else turn, part.number
            _schedule_in_place_of(s, step, step.placed_body())
    elif isinstance(step, Tiles):
        _schedule_tiles(s, step)
    else:
        raise TypeError(f"The CPU has no schedule for {type(step).__name__}.")


def _schedule_in_place_of(s: Schedule, step: Step, parts: list[Step]) -> None:
    """Schedule steps whose own buffers are scratch memory of `step`."""
    given = {view.source for view in step.views}
    for part in parts:
        part.origins = step.origins
        for buffer in part.buffers_written - given:
            s.adopt(buffer)
        schedule_step(s, part)


def _schedule_tiles(s: Schedule, tiles: Tiles) -> None:
    with s.parallel((tiles.count + bool(tiles.last), 1)) as (tile,):
        s.tile = tile.number
        is_whole = at_most(tiles.count - tile.number, 1) if tiles.last else 1
        _schedule_tile(s, tiles.body, is_whole)
        if tiles.last:
            _schedule_tile(s, tiles.last, tile.number + (1 - tiles.count))


def _schedule_tile(s: Schedule, steps: list[Step], wanted: Amount) -> None:
    with s.repeat(wanted):
        for step in steps:
            for buffer in step.buffers_written:
                if buffer.private:
                    s.declare(buffer)
            schedule_step(s, step)
