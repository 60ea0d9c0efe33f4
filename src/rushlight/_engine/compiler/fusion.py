"""The passes that turn a list of simple steps into a short list of fused ones."""

from __future__ import annotations

import collections

from ..devices.cpu import threads
from ..kernels.expressions import Buffer
from ..kernels.steps import Loop, Step
from .dead_code import covers_buffer, prune
from .indexing import fold_counting_indices
from .inlining import inline, renamed
from .merging import merge_loops
from .narrow_rows import turn_narrow_rows
from .ordering import count_users
from .summed_products import join_summed_products
from .tiling import tile


def fuse(steps: list[Step], tiled: bool = True) -> list[Step]:
    if len(steps) < 2:
        return steps
    if not _share_data(steps):
        return prune(steps)
    steps = prune(inline(join_summed_products(_skip_copies(prune(steps)))))
    if (folded := list(map(fold_counting_indices, steps))) != steps:
        steps = prune(inline(folded))
    steps = prune(merge_loops(steps))
    return list(map(turn_narrow_rows, tile(steps, threads.pool().size))) if tiled else steps


def _share_data(steps: list[Step]) -> bool:
    """Whether any step reads a buffer that another one uses."""
    users = count_users(steps)
    return any(users[buffer] > 1 for step in steps for buffer in step.buffers_read)


def _skip_copies(steps: list[Step]) -> list[Step]:
    """Where a whole buffer is copied as it lies and neither changes again, use one buffer."""
    touching: dict[Buffer, list[int]] = collections.defaultdict(list)
    last_write: dict[Buffer, int] = {}
    for at, step in enumerate(steps):
        for buffer in step.buffers_read | step.buffers_written:
            touching[buffer].append(at)
        last_write.update(dict.fromkeys(step.buffers_written, at))

    steps, skipped = list(steps), set()
    for at in range(len(steps)):
        step = steps[at]
        if not (isinstance(step, Loop) and len(step.nodes) == len(step.writes) == 1):
            continue
        source, target = step.reads[0], step.writes[0]
        old, new = source.source, target.source
        if not (isinstance(old, Buffer) and isinstance(new, Buffer) and step.stores[0].is_plain):
            continue
        as_it_lies = covers_buffer(target) and source._replace(source=new).same_elements(target)
        if (
            not as_it_lies
            or old.slot is not None
            or old.nbytes != new.nbytes
            or min(touching[new]) < at
        ):
            continue
        if max(touching[old]) == at or (last_write[new] == at and last_write.get(old, at) < at):
            for user in touching[old]:
                steps[user] = renamed(steps[user], old, new)
            touching[new] += touching.pop(old)
            skipped.add(at)
    return [step for at, step in enumerate(steps) if at not in skipped]
