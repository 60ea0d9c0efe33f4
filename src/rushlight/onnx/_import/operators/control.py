"""Branches and loops. Python runs them, so `compile` records just the turns that are taken."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.onnx._import.graph import Port
from rushlight.onnx._import.host import measured
from rushlight.onnx._import.program import Block
from rushlight.onnx._import.table import Ints, Run, operator


@operator("If")
def if_(run: Run, condition: bool, *, then_branch: Block, else_branch: Block) -> tuple[Any, ...]:
    return tuple((then_branch if condition else else_branch)(run))


def _stacked(run: Run, rows: Sequence[Tensor], declared: Port, dim: int = 0) -> Tensor:
    if rows:
        return rl.stack(list(rows), dim)
    shape = [extent if isinstance(extent, int) else 0 for extent in declared.shape or ()]
    return rl.empty(0, *shape, dtype=declared.dtype, device=run.device).movedim(0, dim)


def _columns(rows: list[list[Any]], count: int) -> list[list[Any]]:
    return [[row[at] for row in rows] for at in range(count)]


@operator("Loop")
def loop(
    run: Run, most: int | None = None, goes_on: bool | None = None, *carried: Any, body: Block
) -> tuple[Any, ...]:
    state, rows, condition = list(carried), [], goes_on is None or goes_on
    for turn in itertools.count() if most is None else range(most):
        if not condition:  # even if the node gives none to start with, as in onnxruntime
            break
        condition, *outputs = body(run, measured(turn), measured(True), *state)
        state = outputs[: len(state)]
        rows.append(outputs[len(state) :])
    declared = body.declared[1 + len(state) :]
    columns = zip(_columns(rows, len(declared)), declared, strict=True)
    return *state, *[_stacked(run, column, port) for column, port in columns]


@operator("Scan", since=9)
def scan(
    run: Run,
    *inputs: Tensor,
    body: Block,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Tensor, ...]:
    state, rows = list(inputs[:-num_scan_inputs]), []
    scanned = [
        x.unbind(_entry(scan_input_axes, at))[:: -1 if _entry(scan_input_directions, at) else 1]
        for at, x in enumerate(inputs[-num_scan_inputs:])
    ]
    for slices in zip(*scanned, strict=True):
        outputs = body(run, *state, *slices)
        state = outputs[: len(state)]
        rows.append(outputs[len(state) :])
    declared, stacked = body.declared[len(state) :], []
    for at, column in enumerate(_columns(rows, len(declared))):
        column = column[::-1] if _entry(scan_output_directions, at) else column
        stacked.append(_stacked(run, column, declared[at], _entry(scan_output_axes, at)))
    return *state, *stacked


def _entry(setting: Ints, at: int) -> int:
    return setting[at] if setting else 0


@operator("SequenceMap")
def sequence_map(run: Run, first: list[Tensor], *others: Any, body: Block) -> tuple[Any, ...]:
    lists = [each if isinstance(each, list) else [each] * len(first) for each in others]
    rows = [body(run, *items) for items in zip(first, *lists, strict=True)]
    return tuple(_columns(rows, len(body.declared)))
