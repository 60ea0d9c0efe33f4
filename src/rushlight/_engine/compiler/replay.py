"""Runs a tape: as a cached fused program if it can be expected again, or else entry by entry."""

from __future__ import annotations

import dataclasses
import itertools
import time
from collections.abc import Hashable
from typing import Any

from ..core.cache import remember, without_collection
from ..devices.cpu.allocator import release_cache
from ..devices.storage import Storage
from ..kernels.expressions import Buffer, Source
from .building import build
from .plan import argument, frame_format
from .program import Program
from .tape import Alias, Entry, Tape, argument_layouts, expand

_MOST_PROGRAMS = 256
_STALE_AFTER = 1024
"""A program that did not run for so many tapes makes way for new ones. It may hold megabytes."""
_ON_SIGHT = 6
"""How many of a function's tapes are fused without waiting to see them again."""
_LONGEST_HISTORY = 16
_PATIENCE = 16
"""After this many tapes in a row that were never seen before, most calls go unrecorded."""
_SAMPLING = 16


@dataclasses.dataclass(eq=False)
class Compilation:
    """A tape and its fused program."""

    entries: list[Entry]
    live: tuple[bool, ...]
    """For each storage that the tape creates, whether Python could still reach it."""
    aliases: list[Alias]
    program: Program
    seconds: float
    last_run: int


programs: dict[Hashable, Compilation] = {}
_sightings: dict[int, int] = {}
_tapes_run = itertools.count()


class Replayer:
    """Runs the tapes of one compiled function, and keeps the history of its programs."""

    def __init__(self) -> None:
        self.history: list[Compilation] = []
        self.compilations = self.unfused_runs = 0
        self._novelties = 0

    def wants_tape(self) -> bool:
        """Whether to record a call. While no tape repeats, a few are enough to notice a change."""
        if self._novelties < _PATIENCE or self._novelties % _SAMPLING == 0:
            return True
        self._novelties += 1
        self.unfused_runs += 1
        return False

    def __call__(self, tape: Tape) -> None:
        entries, arguments = tape.entries, tape.arguments
        fresh = [each if (each := ref()) and each.tape is tape else None for ref in tape.fresh]
        kept, live = list(filter(None, fresh)), tuple(map(bool, fresh))
        key, now = (*entries, live, *tape.aliases), next(_tapes_run)
        try:
            compilation = programs.get(key) or self._compile(key, tape, live, now)
            if compilation is None:
                self.unfused_runs += 1
                _run_entries(entries, arguments, fresh)
                return
            self._novelties, compilation.last_run = 0, now
            if compilation not in self.history:  # another function may have had it fused
                self.history = [*self.history[1 - _LONGEST_HISTORY :], compilation]
            first = len(arguments)
            try:
                arguments += [each.allocate() for each in kept]
                compilation.program.run(arguments)
            except BaseException as error:
                for each in _unwritten(kept, first, compilation.program, error):
                    each.address = None
                raise
        except BaseException as error:
            for each in kept:
                if each.address is None:
                    each.failure = f"{type(error).__name__}: {error}"
            raise
        finally:
            for each in kept:
                each.tape = None
            for each in tape.written:
                if each.tape is tape and each.block:
                    each.tape, each.address = None, each.block[0]
            tape.clear()

    def _compile(
        self, key: Hashable, tape: Tape, live: tuple[bool, ...], now: int
    ) -> Compilation | None:
        seen = remember(_sightings, hash(key), _sightings.get(hash(key), 0) + 1, 4096)
        self._novelties = self._novelties + 1 if seen == 1 else 0
        if self.compilations >= _ON_SIGHT and seen < _runs_to_repay(tape.entries):
            return None
        start = time.perf_counter()
        layouts = argument_layouts(tape.entries)
        places: dict[int, tuple[Source, int]] = {x: (argument(layouts[x], x), 0) for x in layouts}
        places |= {each.slot: (places[each.base][0], each.distance) for each in tape.aliases}
        sizes = [each.nbytes for entry in tape.entries for each in entry[0].fresh]
        numbers = [number for number, is_live in enumerate(live) if is_live]
        kept = {x: Buffer(sizes[x], slot) for slot, x in enumerate(numbers, len(layouts))}
        formats = "".join(frame_format(layouts[slot]) for slot in range(len(layouts)))
        with without_collection():
            steps = expand(tape.entries, places, kept)
            program = build(steps, formats + "q" * len(kept), tape.device)
        self.compilations += 1
        release_cache()  # its arena takes the place of the blocks that eager work left behind
        seconds = time.perf_counter() - start
        compilation = Compilation(tape.entries, live, tape.aliases, program, seconds, now)
        _forget_stale(now)
        return remember(programs, key, compilation, _MOST_PROGRAMS)


def _forget_stale(now: int) -> None:
    """The latest stay at any age, or those that run once an epoch would displace each other."""
    by_age = sorted(programs.copy().items(), key=lambda item: item[1].last_run)
    for key, each in by_age[:-_LONGEST_HISTORY]:
        if now - each.last_run > _STALE_AFTER:
            programs.pop(key, None)


def _runs_to_repay(entries: list[Entry]) -> int:
    """After how many runs fusing would have paid. A clock would make results depend on timing."""
    written = sum(each.nbytes for entry in entries for each in entry[0].fresh)
    microseconds_saved = 2 * len(entries) + written / 40_000
    return max(2, round(400 * len(entries) / microseconds_saved))


def _unwritten(
    kept: list[Storage], first: int, program: Program, error: BaseException
) -> list[Storage]:
    """Those of the results, in the slots from `first` on, that `error` left without a value."""
    if hasattr(error, "steps_done"):
        return [kept[slot - first] for slot in program.unfinished(error) if slot >= first]
    # This interrupt waited for native code to return. Any other error came before it started.
    ran = kept and kept[-1].address and not program.library_calls
    return [] if ran and isinstance(error, KeyboardInterrupt) else kept


def _run_entries(entries: list[Entry], arguments: list[Any], kept: list[Storage | None]) -> None:
    """Run each entry's own program, freeing temporaries after their last use."""
    last_use = {}
    for at, entry in enumerate(entries):
        for reference in entry[1:]:
            last_use[reference[0] if type(reference) is tuple else reference] = at
    storages: dict[int, Storage] = {}
    created = 0
    for at, entry in enumerate(entries):
        plan, values, dying = entry[0], [], []
        for reference in entry[1:]:
            if reference is None:
                continue
            slot, offset = reference if type(reference) is tuple else (reference, 0)
            value = arguments[slot] if slot >= 0 else storages[slot].address
            values.append(value + offset if offset else value)
            if last_use[slot] == at:
                dying.append(slot)
        first = created
        for nbytes, home, _ in plan.plain_fresh:
            storages[~created] = storage = kept[created] or Storage(nbytes, home)
            values.append(storage.address or storage.allocate())
            if ~created not in last_use:
                dying.append(~created)
            created += 1
        try:
            plan.program.run(values)
        except BaseException:
            for number in range(first, created):
                storages[~number].address = None
            raise
        for slot in dying:
            storages.pop(slot, None)
