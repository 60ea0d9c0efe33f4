"""A native loop over time, whose body is a composite that writes in place."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from typing import Any

from ...compiler.fusion import fuse
from ...compiler.plan import Operands, Plan, view_of
from ...core.device import CPU
from ...core.device import device as Device
from ...core.layout import Layout, layout
from ...devices.cpu import threads
from ...kernels.expressions import Buffer, View
from ...kernels.nested import Repeat
from ...kernels.steps import Step
from ..dispatch import Op, Settings
from ..state import local
from ..tensor import Tensor

_LEAST_ROWS = 6


class Role(enum.Enum):
    """What the body gets of an operand. All but shared ones are (parts, time, rows, ...).

    Rows do not meet, so a thread runs all the times of a part by itself. Parts come first so that
    it also has its own stretch of memory, as it does in the work before and after the loop.
    """

    SHARED = enum.auto()
    """The same tensor at every time."""
    CURRENT = enum.auto()
    """The entry for this time."""
    NEXT = enum.auto()
    """The entry after that. The operand has one more entry than there are times."""


def count_parts(rows: int, device: Device) -> int:
    """Into how many equal parts to cut `rows`: one for each thread, if that leaves each enough."""
    size = threads.pool().size if device is CPU else 1
    return size if rows % size == 0 and rows >= _LEAST_ROWS * size else 1


class _Repeat(Op[None]):
    """It has no derivative and no batching rule: the composite that uses it stands for it."""

    name, differentiable = "repeat", False

    def make_plan(self, operands: Operands, settings: Settings) -> Plan:
        roles: Sequence[Role] = settings["roles"]
        timed = [
            x.shape for x, role in zip(operands, roles, strict=True) if x and role is Role.CURRENT
        ]
        (parts, times), device = min(timed)[:2], self.device_for(operands, settings)

        def seen(whole: Layout | None, role: Role) -> Layout | None:
            if whole is None or role is Role.SHARED:
                return whole
            assert not whole.permuted
            return layout(whole.dtype, whole.shape[2:], whole.strides[2:], device=device)

        inner = list(map(seen, operands, roles))
        body = settings["body"].make_plan(inner, dict(settings["settings"]))
        stand_ins = [Buffer(slot=slot, preexisting=True) for slot in range(len(inner))]
        views = [
            view_of(x, buffer) if x else None for x, buffer in zip(inner, stand_ins, strict=True)
        ]
        steps, writes = fuse(body.emit(views, []), tiled=False), body.writes
        places = {
            stand_ins[at]: (at, None if role is Role.SHARED else int(role is Role.NEXT))
            for at, (each, role) in enumerate(zip(inner, roles, strict=True))
            if each
        }

        def emit(views: Sequence[View | None], buffers: Sequence[Buffer]) -> list[Step]:
            return [Repeat(steps, places, views, writes, times, parts, settings["backwards"])]

        return Plan(self.name, operands, (), (), emit, writes, device=device)


_repeat = _Repeat()


def _one_by_one(body: Op[None], operands: Sequence[Any], backwards: bool, settings: Any) -> None:
    """The loop unrolled, so that a transform sees each call."""
    timed = [x.shape[:2] for x, role in operands if x is not None and role is Role.CURRENT]
    parts, times = min(timed)
    for part, time in itertools.product(range(parts), range(times)[:: -1 if backwards else 1]):
        entries = [
            x if x is None or role is Role.SHARED else x[part, time + (role is Role.NEXT)]
            for x, role in operands
        ]
        body(*entries, **settings)


def repeat(
    body: Op[None], *operands: tuple[Tensor | None, Role], backwards: bool = False, **settings: Any
) -> None:
    """Call `body` for each time in turn. It must treat each row by itself."""
    if local.state.transform:
        _one_by_one(body, operands, backwards, settings)
        return
    tensors, roles = zip(*operands, strict=True)
    plan = _repeat.plan_for(
        tensors,
        {"body": body, "roles": roles, "backwards": backwards, "settings": tuple(settings.items())},
    )
    tape = local.state.tape
    assert tape and tape.run is None, "only inside a composite"
    tape.record(plan, tensors)  # past dispatch, which would copy operands that share a storage
