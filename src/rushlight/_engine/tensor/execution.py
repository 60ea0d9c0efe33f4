"""The last stage of dispatch: run a plan at once, or append it to the tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..compiler.plan import Plan
from ..compiler.tape import Tape, Unavailable
from ..core.device import CPU
from ..devices.storage import Storage
from .placement import settle
from .state import using
from .tensor import Tensor, wrap

_LONGEST_TAPE = 8192
_LARGEST_SNAPSHOT = 8 << 20


class LayoutChanged(Exception):
    """An operand followed its storage into logical order, so the plan no longer fits it."""


def execute(plan: Plan, operands: Sequence[Any], tape: Tape | None) -> Any:
    """The plan's result: a tensor, a tuple of tensors and Nones, or None."""
    if plan.writes:
        operands = _prepare_writes(plan, operands)
    if tape is None:
        arguments = []
        try:
            for each in operands:
                if isinstance(each, Tensor):
                    arguments.append(each._storage.address + each._offset)
                elif each is not None:
                    arguments.append(each)
        except TypeError:  # an address is None
            _settle_all(operands)
            return execute(plan, operands, None)
        created = []
        for nbytes, home, arrangement in plan.plain_fresh:
            created.append(storage := Storage(nbytes, home))
            arguments.append(storage.address)
            if arrangement:
                storage.arrangement = arrangement
        plan.program.run(arguments)
    else:
        if (plan.device is not tape.device or len(tape.entries) >= _LONGEST_TAPE) and tape.run:
            if plan.device is CPU and tape.device is not CPU:  # no reason to cut a GPU's work short
                return execute(plan, operands, None)
            tape.flush()
            tape.device = plan.device
        try:
            created = tape.record(plan, operands)
        except Unavailable:
            return _record_with_care(plan, operands, tape)
    if plan.only_layout:
        return wrap(created[0], plan.only_layout)
    return _results(plan, operands, created) if plan.results else None


def _results(plan: Plan, operands: Sequence[Any], created: list[Storage]) -> Any:
    results: list[Tensor | None] = []
    for each in plan.plain_results:
        if each is None:
            results.append(None)
            continue
        layout, source, offset, shared = each
        if source >= 0:
            result = wrap(created[source], layout, offset)
        else:
            operand = operands[~source]
            result = wrap(operand._storage, layout, operand._offset + offset, operand._counter)
        if shared:
            result._lent = True
        results.append(result)
    return tuple(results) if plan.returns_tuple else results[0]


def _prepare_writes(plan: Plan, operands: Sequence[Any]) -> Sequence[Any]:
    """Count the writes, and copy any operand that they would change while it is being read."""
    storages = [each._storage for each in operands if isinstance(each, Tensor)]
    may_overlap = len(set(storages)) < len(storages)
    for at in plan.writes:
        target = operands[at]
        target._counter[0] += 1
        if target._storage.moved:
            _settle_all(operands)
        if target._storage.exports:
            may_overlap = True
    return _with_copies(plan, operands) if may_overlap else operands


def _overlap(first: Storage, second: Storage) -> bool:
    """NumPy can put several storages on the same memory."""
    if first is second or first.address is None or second.address is None:
        return first is second
    return bool(-first.nbytes < first.address - second.address < second.nbytes)


def _with_copies(plan: Plan, operands: Sequence[Any]) -> list[Any]:
    targets = [operands[at] for at in plan.writes]
    return [
        _copied(each)
        if isinstance(each, Tensor)
        and at not in plan.writes
        and any(_overlap(each._storage, target._storage) for target in targets)
        else each
        for at, each in enumerate(operands)
    ]


def _copied(tensor: Tensor) -> Tensor:
    """The same layout on a new storage."""
    with using(grad_enabled=False, transform=None):
        return tensor._duplicate()


def _settle_all(operands: Sequence[Any]) -> None:
    if sum(settle(each) for each in operands if isinstance(each, Tensor)):
        raise LayoutChanged


def _record_with_care(plan: Plan, operands: Sequence[Any], tape: Tape) -> Any:
    """NumPy may change memory that it shares before the tape runs, so that is read now."""
    _settle_all(operands)
    operands = list(operands)
    for at, each in enumerate(operands):
        if isinstance(each, Tensor) and each._storage.exports:
            nbytes = each._layout.nbytes
            if at in plan.writes or nbytes > _LARGEST_SNAPSHOT or _is_passed_on(plan, at):
                tape.flush()
                return execute(plan, operands, None)
            snapshot = Storage.on(plan.device, nbytes)
            snapshot.copy_from(each._storage, each._offset, nbytes)
            operands[at] = wrap(snapshot, each._layout)
    return execute(plan, operands, tape)


def _is_passed_on(plan: Plan, operand: int) -> bool:
    return any(each and each.source == ~operand for each in plan.results)
