"""The kernel and the schedule for rules that work on whole rows."""

from __future__ import annotations

from ...core import shapes
from ...core.dtypes import dtype
from ...kernels.expressions import Number, Rule
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.rows import Rows
from ...kernels.steps import ByRows
from .loops import count_chunks
from .schedule import Amount, Schedule


@kernel
def by_rows(k: Kernel, rule: Rule, operands: tuple[tuple[dtype, bool], ...]) -> None:
    given = [
        k.argument(f"operand{at}", of) if is_number else Rows(k, f"operand{at}", of)
        for at, (of, is_number) in enumerate(operands)
    ]
    rule.function(k, k.argument("count"), *given, **rule.settings)


def schedule_rows(s: Schedule, step: ByRows) -> None:
    views, lead = [*step.writes, *step.reads], step.lead
    shape, strides = shapes.coalesce(views[0].shape[:lead], [view.strides for view in views])
    *outer, count = shape or (1,)
    blocks = shapes.ceil_div(chunks := count_chunks(s, step), shapes.Size(outer).numel())
    size = shapes.round_up(shapes.ceil_div(count, blocks), 16 if count > 64 * blocks else 1)
    routine = by_rows(step.rule, tuple([(x.dtype, isinstance(x.source, Number)) for x in views]))
    with s.parallel(
        *[(extent, 1) for extent in outer], (count, size), worthwhile=chunks > 1
    ) as places:
        arguments: dict[str, Amount] = {"count": places[-1].size}
        for at, (view, pitches) in enumerate(zip(views, strides, strict=True)):
            name, moves = f"operand{at}", zip(places, pitches, strict=False)
            arguments[name] = s.address(view) + sum([x.start * pitch for x, pitch in moves])
            arguments[f"{name}_pitch"] = pitches[-1] if pitches else 0
            for dim in range(lead, len(view.shape)):
                arguments[f"{name}_extent{dim - lead}"] = view.shape[dim]
                arguments[f"{name}_stride{dim - lead}"] = view.strides[dim]
        s.call(routine, **arguments)
