"""The tape: operations that have been asked for, and not yet run.

An entry is a plan and a reference for each operand. A reference is a slot, or a slot and a byte
offset from its anchor. Slots from 0 up are the tape's arguments: numbers, and addresses of
storages that existed before. Slots from -1 down are storages that the tape's own entries create.
Since an entry holds nothing else, two tapes that do the same work on other data are equal.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.device import CPU
from ..core.layout import Layout
from ..devices.storage import Storage
from ..kernels.expressions import Buffer, Source, View
from ..kernels.steps import Step
from .plan import Plan, view_of

Reference = int | tuple[int, int] | None
Entry = tuple[Any, ...]


class Unavailable(Exception):
    """An operand's storage needs attention before the operation can be recorded."""


class Alias(NamedTuple):
    """Two arguments lie `distance` bytes apart in one storage, which the tape writes."""

    slot: int
    base: int
    distance: int


class Tape:
    def __init__(self, run: Callable[[Tape], None] | None = None) -> None:
        """`run` executes a full tape. Without it the tape is a trace, whose values never exist."""
        self.run = run
        self.device = CPU
        """Where its entries run."""
        self.lock = threading.RLock()
        self.clear()

    def clear(self) -> None:
        self.entries: list[Entry] = []
        self.arguments: list[Any] = []
        self.aliases: list[Alias] = []
        self.fresh: list[weakref.ref[Storage]] = []
        self.written: list[Storage] = []
        self.read: dict[Storage, int] = {}
        """For each older storage, the first slot that points into it."""
        self.read_again: dict[Storage, list[int]] = {}
        """The other slots, which point elsewhere in it."""

    def record(self, plan: Plan, operands: Sequence[Any]) -> list[Storage]:
        """Append an entry, and return the storages that it will fill."""
        self.lock.acquire()  # quicker than `with`
        try:
            arguments, read = self.arguments, self.read
            entry: list[Any] = [plan]
            before = slots = len(arguments)
            for operand in operands:
                if operand is None:
                    entry.append(None)
                    continue
                storage = getattr(operand, "_storage", None)
                if storage is None:  # a number
                    pass
                elif storage.tape is self:
                    offset = operand._offset - storage.anchor
                    entry.append((storage.slot, offset) if offset else storage.slot)
                    continue
                elif storage.address is None or storage.exports:
                    self._roll_back(before)
                    raise Unavailable
                else:
                    # The offset is part of the argument, so slicing a data set changes no tape.
                    operand = storage.address + operand._offset
                    slot = read.setdefault(storage, slots)
                    if slot != slots:
                        if arguments[slot] == operand:
                            entry.append(slot)
                            continue
                        self.read_again.setdefault(storage, []).append(slots)
                entry.append(slots)
                arguments.append(operand)
                slots += 1
            for at in plan.writes:
                storage = operands[at]._storage
                if storage.tape is not self:
                    self._claim(storage)
            self.entries.append(tuple(entry))
            created, fresh = [], self.fresh
            for nbytes, home, arrangement in plan.plain_fresh:
                storage = Storage(nbytes, home, self)
                storage.slot, storage.anchor = ~len(fresh), 0
                if arrangement:
                    storage.arrangement = arrangement
                fresh.append(weakref.ref(storage))
                created.append(storage)
            return created
        finally:
            self.lock.release()

    def _claim(self, storage: Storage) -> None:
        """Take charge of an older storage that is about to be written."""
        storage.slot = base = self.read[storage]
        address = self.arguments[base]
        if storage in self.read_again:
            self.aliases += [
                Alias(x, base, self.arguments[x] - address) for x in self.read_again[storage]
            ]
        storage.anchor = address - storage.address
        storage.tape, storage.address = self, None
        self.written.append(storage)

    def _roll_back(self, length: int) -> None:
        del self.arguments[length:]
        self.read = {storage: slot for storage, slot in self.read.items() if slot < length}
        for slots in self.read_again.values():
            slots[:] = [slot for slot in slots if slot < length]

    def flush(self) -> None:
        """Run what has been recorded, so that every value can be read."""
        if self.run is None:
            raise RuntimeError("A composite operation cannot read the values of its operands.")
        with self.lock:
            if self.entries:
                self.run(self)


def locate(reference: int | tuple[int, int]) -> tuple[int, int]:
    return (reference, 0) if isinstance(reference, int) else reference


def argument_layouts(entries: Iterable[Entry]) -> dict[int, Layout]:
    """The layout with which each argument is first used."""
    found: dict[int, Layout] = {}
    for plan, *references in entries:
        for layout, reference in zip(plan.operands, references, strict=True):
            if layout and (slot := locate(reference)[0]) >= 0:
                found.setdefault(slot, layout)
    return found


def expand(
    entries: Iterable[Entry],
    arguments: Mapping[int, tuple[Source, int]],
    kept: Mapping[int, Buffer],
) -> list[Step]:
    """The steps of a tape, given each argument's source and offset.

    `kept` has the buffers for those fresh storages, by number, that outlive the tape.
    """
    places, steps, created = dict(arguments), [], 0
    for plan, *references in entries:
        views: list[View | None] = []
        for layout, reference in zip(plan.operands, references, strict=True):
            if layout is None:
                views.append(None)
            else:
                slot, offset = locate(reference)
                source, start = places[slot]
                views.append(view_of(layout, source, start + offset))
        buffers = []
        for each in plan.fresh:
            buffers.append(kept.get(created) or Buffer(each.nbytes))
            places[~created] = buffers[-1], 0
            created += 1
        steps += plan.emit(views, buffers)
    return steps
