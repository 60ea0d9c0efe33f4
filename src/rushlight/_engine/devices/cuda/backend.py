"""Chooses the GPU's schedule for each kind of step."""

from __future__ import annotations

from collections.abc import Callable

from ...kernels.expressions import Buffer, View
from ...kernels.nested import Repeat
from ...kernels.steps import ByRows, Loop, Step
from ...kernels.templates import Contraction
from .blas import Gemm
from .by_rows import schedule_by_rows
from .loops import schedule_elementwise, schedule_reduction, schedule_rows
from .schedule import Schedule
from .steps import EngineCall, RowByRow, SideBySide


def schedule_step(s: Schedule, step: Step) -> None:
    if isinstance(step, Loop) and any(store.is_reduction for store in step.stores):
        schedule_reduction(s, step)
    elif isinstance(step, (Loop, SideBySide)):
        schedule_elementwise(s, [step] if isinstance(step, Loop) else step.loops)
    elif isinstance(step, RowByRow):
        schedule_rows(s, step.loops, step.leads)
    elif isinstance(step, Contraction):
        _call(s, "cublas", Gemm(s.gpu, step.a, step.b, step.out), step, lambda view: True)
    elif isinstance(step, EngineCall):
        _call(s, "cudnn", step.engine, step, s.is_aligned)
    elif isinstance(step, ByRows):
        schedule_by_rows(s, step)
    elif isinstance(step, Repeat):
        _unroll(s, step)
    else:
        raise TypeError(f"The GPU has no schedule for {type(step).__name__}.")


def _call(
    s: Schedule, name: str, function: Callable[..., None], step: Step, fits: Callable[[View], bool]
) -> None:
    """A view that wanders, or that `fits` refuses, is stood in for by one in the arena.

    So is an older tensor that is written after a check, since a library runs even if that failed.
    """

    def usable(view: View) -> View:
        assert isinstance(view.base, Buffer)
        is_at_risk = s.checks and view.base.preexisting and view in step.writes
        if fits(view) and view.base.slot not in s.wandering and not is_at_risk:
            return view
        return view._replace(source=Buffer(view.nbytes), offset=0)

    def copy(targets: list[View], sources: list[View]) -> None:
        pairs = [
            map(_once, pair) for pair in zip(targets, sources, strict=True) if pair[0] != pair[1]
        ]
        schedule_elementwise(s, [Loop.copying(*pair) for pair in pairs])

    reads, writes = list(map(usable, step.reads)), list(map(usable, step.writes))
    copy(reads, list(step.reads))
    s.call(name, function, reads + writes)
    copy(list(step.writes), writes)


def _once(view: View) -> View:
    """Without the repetitions of a broadcast."""
    shape = tuple([n if stride else 1 for n, stride in zip(view.shape, view.strides, strict=True)])
    return view._replace(shape=shape)


def _unroll(s: Schedule, repeat: Repeat) -> None:
    assert repeat.parts == 1
    start = len(s.work)
    for step in repeat.placed_body():
        schedule_step(s, step)
    turns = range(repeat.times)[:: -1 if repeat.backwards else 1]
    s.work[start:] = [each._replace(turn=turn) for turn in turns for each in s.work[start:]]
