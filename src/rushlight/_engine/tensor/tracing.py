"""Makes a composite's plan, by running its code on tensors that have layouts but no values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..compiler.plan import Fresh, Operands, Plan, Result
from ..compiler.tape import Entry, Tape, argument_layouts, expand, locate
from ..core import shapes
from ..core.device import device as Device
from ..core.layout import Layout, layout
from ..devices.selection import home_for
from ..devices.storage import Storage
from ..kernels.expressions import Buffer, Number, Source, View
from ..kernels.steps import Step
from .placement import settle
from .state import using
from .tensor import Tensor, wrap


def _stand_in(tape: Tape, of: Layout | None) -> Tensor | None:
    tape.arguments.append(None)
    if of is None:
        return None
    storage = Storage(of.nbytes, tape=tape)
    storage.slot, storage.anchor = len(tape.arguments) - 1, 0
    return wrap(storage, of)


def _stands_alone(result: Tensor, others: Sequence[Tensor | None]) -> bool:
    storage, of = result._storage, result._layout
    return (
        storage.slot < 0
        and of.nbytes == storage.nbytes
        and shapes.is_dense(of.shape, of.strides)
        and not any(each is not None and each._storage is storage for each in others)
    )


def _without_dead(entries: list[Entry], live: set[int]) -> list[Entry]:
    """Empty the entries that lead to no `live` slot. They stay, so slots keep their numbers."""
    result, end = [], sum(len(entry[0].fresh) for entry in entries)
    for entry in reversed(entries):
        plan, *references = entry
        created, end = range(end - len(plan.fresh), end), end - len(plan.fresh)
        written = [locate(references[at])[0] for at in plan.writes]
        if live.isdisjoint([*written, *[~number for number in created]]):
            entry = (Plan(plan.name, (), plan.fresh, (), lambda views, buffers: []),)
        live |= {locate(each)[0] for each in entry[1:] if each is not None}
        result.append(entry)
    return result[::-1]


def _fresh(storage: Storage, device: Device) -> Fresh:
    whole = storage.arrangement
    return Fresh(storage.nbytes, home_for(device, storage.nbytes), whole and whole.on(device))


def trace(
    name: str, forward: Callable[..., Any], operands: Operands, is_derivative: bool, device: Device
) -> Plan:
    """All of the plan runs on `device`, whatever the tensors within it say."""
    tape = Tape()
    stand_ins = [_stand_in(tape, each) for each in operands]
    with device, using(tape=tape, grad_enabled=False, transform=None, autocast=None):
        returned = forward(*stand_ins)
        is_tuple = isinstance(returned, tuple)
        outputs = list(returned) if is_tuple else [] if returned is None else [returned]
        for at, each in enumerate(outputs):
            if each is not None:
                settle(each)
                if not is_derivative and not _stands_alone(each, outputs[:at]):
                    outputs[at] = each.clone()
    if tape.read:
        raise RuntimeError(f"{name}: a composite must get every tensor that it uses as an operand.")

    storages = list(
        {each._storage: None for each in outputs if each is not None and each._storage.slot < 0}
    )
    results: list[Result | None] = []
    for each in outputs:
        if each is None:
            results.append(None)
            continue
        storage, of = each._storage, each._layout
        source = storages.index(storage) if storage.slot < 0 else ~storage.slot
        shared = not _stands_alone(each, [other for other in outputs if other is not each])
        shared |= sum(other is each for other in outputs) > 1
        of = layout(of.dtype, of.shape, of.strides, of.physical, device=device)
        results.append(Result(of, source, each._offset, shared))

    entries, kept = tape.entries, [~storage.slot for storage in storages]
    if is_derivative:  # the forward pass has done its checks already
        entries = _without_dead(entries, {storage.slot for storage in storages})
    constants = {
        slot: tape.arguments[slot] for slot in argument_layouts(entries) if slot >= len(operands)
    }
    targets = {locate(entry[1 + at])[0] for entry in entries for at in entry[0].writes}

    def emit(views: Sequence[View | None], buffers: Sequence[Buffer]) -> list[Step]:
        places: dict[int, tuple[Source, int]] = {
            x: (Number(value), 0) for x, value in constants.items()
        }
        places |= {slot: (view.source, view.offset) for slot, view in enumerate(views) if view}
        steps = expand(entries, places, dict(zip(kept, buffers, strict=True)))
        for step in steps:
            step.origins = (name,)
        return steps

    fresh = [_fresh(each, device) for each in storages]
    writes = tuple(sorted(slot for slot in targets if slot >= 0))
    return Plan(name, operands, fresh, results, emit, writes, is_tuple, device)
