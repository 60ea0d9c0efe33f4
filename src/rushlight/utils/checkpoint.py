"""Activation checkpointing: compute a part of a model twice, and keep nothing of it in between."""

from __future__ import annotations

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor import autocast, graph
from rushlight._engine.tensor.hooks import register
from rushlight._engine.tensor.state import using

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]


class CheckpointError(RuntimeError):
    """A checkpointed function did something else the second time."""


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (tuple, list, Mapping)):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(each)


def _run(call: Callable[[], Any]) -> tuple[Any, list[Any]]:
    """The result of `call`, and those of the nodes that it recorded that saved a tensor."""
    start = graph.next_sequence()
    result = call()
    nodes = graph.history_of(list(_tensors_in(result)), start)
    return result, [node for node in nodes if getattr(node, "versions", None)]


def _outline(nodes: list[Any], with_layouts: bool) -> list[str]:
    """A line for each node, with what it saved."""

    def shown(x: Tensor) -> str:
        return f"{x._layout} on {x.device}" if with_layouts else "tensor"

    return [f"{node.name()}: {', '.join(shown(x) for x, _ in node.versions)}" for node in nodes]


@contextlib.contextmanager
def _drawing_from(position: tuple[int, int]) -> Iterator[None]:
    generator = rl.default_generator
    before, generator._position = generator._position, position
    try:
        yield
    finally:
        generator._position = before


class _Segment:
    """Empties what some nodes saved, and fills it in again when the first of them needs it.

    It holds the nodes' lists and not the nodes, which hold it.
    """

    def __init__(
        self,
        nodes: list[Any],
        again: Callable[[], Any],
        inputs: list[tuple[Tensor, int]],
        with_layouts: bool,
        debug: bool,
    ) -> None:
        self.again: Callable[[], Any] | None = again
        self.inputs, self.with_layouts, self.debug = inputs, with_layouts, debug
        self.outline = _outline(nodes, with_layouts)
        self.lists = [(node.saved, node.versions) for node in nodes]
        for node in nodes:
            node.saved.clear()
            node.versions.clear()
            node.hooks = node.hooks or {}
            for output in range(node.outputs):
                register(node.hooks.setdefault(output, OrderedDict()), self.refill)

    def refill(self, grad: Tensor) -> None:
        if self.again is None:
            return
        graph.check_unchanged("checkpoint", self.inputs)
        with using(grad_enabled=True):
            _, nodes = _run(self.again)
        if (outline := _outline(nodes, self.with_layouts)) != self.outline:
            runs = "\n".join(["", "First run:", *self.outline, "Second run:", *outline])
            raise CheckpointError(
                "checkpoint: the function recorded other operations when it was run again. It "
                "must not depend on anything that changes between forward and backward."
                + (runs if self.debug else " Pass debug=True to see both runs.")
            )
        for (saved, versions), node in zip(self.lists, nodes, strict=True):
            saved += node.saved
            versions += node.versions
        self.again, self.inputs, self.lists = None, [], []


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], Contexts] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, whose intermediate values the backward pass computes again.

    With `preserve_rng_state`, the second run draws the same random numbers. `context_fn` gives a
    context manager for each run. Both runs must record the same operations, and save tensors of
    the same shapes, types and devices unless `determinism_check` is "none". With `debug`, the error
    for a difference lists both. `use_reentrant` and `early_stop` are hints: no gradient depends on
    them, and the whole function runs again as with PyTorch's `use_reentrant=False`.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check is {determinism_check!r}, not 'default' or 'none'."
        )
    call = functools.partial(function, *args, **kwargs)
    first, second = context_fn() if context_fn else (contextlib.nullcontext(),) * 2
    position = rl.default_generator._position
    inputs = [(each, each._counter[0]) for each in _tensors_in((args, kwargs))]
    same_autocast = autocast.captured()

    def again() -> Any:
        draws = _drawing_from(position) if preserve_rng_state else contextlib.nullcontext()
        with same_autocast(), second, draws:
            return call()

    with first:
        result, nodes = _run(call)
    # A function that overwrites its input cannot be run again, so it keeps what it saved.
    if all(each._counter[0] == version for each, version in inputs):
        _Segment(nodes, again, inputs, determinism_check == "default", debug)
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply `functions` in turn, in `segments` runs of which all but the last are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(
            f"checkpoint_sequential: {len(layers)} functions cannot make {segments} segments."
        )
    length = len(layers) // segments

    def run(part: list[Callable[[Any], Any]], value: Any) -> Any:
        for layer in part:
            value = layer(value)
        return value

    for at in range(segments - 1):
        part = layers[at * length : (at + 1) * length]
        input = checkpoint(run, part, input, preserve_rng_state=preserve_rng_state)
    return run(layers[(segments - 1) * length :], input)
