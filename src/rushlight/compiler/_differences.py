"""Says what sets a tape apart from those that were fused before it."""

from __future__ import annotations

from rushlight._engine.compiler.replay import Compilation
from rushlight._engine.compiler.tape import Entry
from rushlight._engine.core.layout import Layout


def why_compiled(new: Compilation, earlier: list[Compilation]) -> str:
    """The first difference from the earlier tape that is most like the new one."""

    def likeness(at: int) -> tuple[int, ...]:
        old = earlier[at].entries
        return _agreement(_names(old), _names(new.entries)), _agreement(old, new.entries), at

    closest = max(range(len(earlier)), key=likeness)
    if not likeness(closest)[0]:
        return f"Other work than the programs before it: it starts with {_names(new.entries)[0]}."
    return f"Differs from program {closest + 1}: {_difference(earlier[closest], new)}."


def _names(entries: list[Entry]) -> list[str]:
    return [entry[0].name for entry in entries]


def _agreement(old: list, new: list) -> int:
    """How long a start two lists have in common."""
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _difference(old: Compilation, new: Compilation) -> str:
    at = _agreement(old.entries, new.entries)
    if at < min(len(old.entries), len(new.entries)):
        return f"operation {at + 1} {_change(old.entries[at], new.entries[at])}"
    if at < len(new.entries):
        return f"it goes on after operation {at}, with {new.entries[at][0].name}"
    if at < len(old.entries):
        return f"it stops after operation {at}, before {old.entries[at][0].name}"
    if old.live != new.live:
        storage = _agreement(list(old.live), list(new.live))
        at = [at for at, entry in enumerate(new.entries) for _ in entry[0].fresh][storage]
        holds = "still holds" if new.live[storage] else "no longer holds"
        return f"Python {holds} a result of operation {at + 1} ({new.entries[at][0].name})"
    if old.aliases != new.aliases:
        return "views of a tensor that it writes lie at other distances from each other"
    return "in nothing, but that one had left the cache"


def _change(old: Entry, new: Entry) -> str:
    before, after = old[0], new[0]
    if before.name != after.name:
        return f"is {after.name}, not {before.name}"
    if before is after:
        return f"({after.name}) gets operands from other tensors, or from other places in them"
    for describe in (_shape, _strides, _arrangement):
        was, now = ([describe(x) if x else "None" for x in y.operands] for y in (before, after))
        if was != now:
            return f"({after.name}) gets {', '.join(now)}, not {', '.join(was)}"
    return f"({after.name}) has other settings"


def _shape(operand: Layout) -> str:
    return f"{operand.dtype.name} number" if operand.weak else repr(operand)


def _strides(operand: Layout) -> str:
    return f"strides {operand.strides}"


def _arrangement(operand: Layout) -> str:
    return f"stored order {operand.physical_order}"
