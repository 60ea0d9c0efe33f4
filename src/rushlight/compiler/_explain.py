"""Describes the programs of a compiled function."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rushlight._engine.compiler.replay import Compilation, Replayer
from rushlight._engine.kernels.nested import Tiles
from rushlight._engine.kernels.steps import LibraryCall, Loop, Step
from rushlight.compiler._differences import why_compiled


def explain(compiled: Any) -> str:
    """What a compiled function or module has fused so far, and why it needed each program."""
    replayer: Replayer | None = getattr(compiled, "_replayer", None)
    name = getattr(compiled, "__name__", type(compiled).__name__)
    if replayer is None:
        raise TypeError(f"explain: {name} is not compiled. Pass it what compile() returned.")
    history = replayer.history
    if not (history or replayer.unfused_runs):
        return f"{name}: nothing has run yet. Call it first."
    lines = [f"{name}: {_count(len(history), 'program')}"]
    if replayer.compilations > len(history):
        lines[0] += f", the latest of {replayer.compilations}"
    if replayer.unfused_runs:
        runs = _count(replayer.unfused_runs, "time")
        lines.append(f"It ran unfused {runs}, because its work keeps changing.")
    for at, each in enumerate(history):
        lines += ["", f"Program {at + 1}: {_summary(each)}"]
        if at:
            lines.append(why_compiled(each, history[:at]))
        lines += _listing(each.program.steps, "  ")
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _summary(compilation: Compilation) -> str:
    program = compilation.program
    return (
        f"{_count(len(compilation.entries), 'operation')} in {_count(len(program.steps), 'step')}, "
        f"{program.memory.nbytes:,} bytes of temporaries, built in {compilation.seconds:.2f} s"
    )


def _listing(steps: list[Step], indent: str) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Tiles):
            tiles = _count(step.count, "tile") + " and a smaller one" * bool(step.last)
            yield f"{indent}{tiles}, each running:"
            yield from _listing(step.body, indent + "  ")
        else:
            shape = step.writes[0].shape
            yield f"{indent}{_kind(step)} {list(shape)}: {', '.join(step.origins)}"


def _kind(step: Step) -> str:
    if isinstance(step, Loop):
        if any(store.is_reduction for store in step.stores):
            return "reduction"
        return "loop" if all(store.is_plain for store in step.stores) else "scatter"
    return "library call" if isinstance(step, LibraryCall) else type(step).__name__.lower()
