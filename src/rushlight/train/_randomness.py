"""The random state of a run, and how a pass over its data is taken up in the middle."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rushlight._engine import api as rl


def _own_generators(data: Any) -> Iterator[rl.Generator]:
    """Those of a loader and its samplers."""
    if isinstance(generator := getattr(data, "generator", None), rl.Generator):
        yield generator
    for name in ("sampler", "batch_sampler"):
        if (part := getattr(data, name, None)) is not None:
            yield from _own_generators(part)


def _without_arrays(state: Any) -> Any:
    """By default `torch.load` rebuilds lists, but not arrays."""
    if isinstance(state, dict):
        return {name: _without_arrays(value) for name, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


class Randomness:
    """The global generators of rushlight, NumPy and Python, and those that loaders own."""

    def __init__(self, *loaders: Any) -> None:
        owned = [generator for each in loaders for generator in _own_generators(each)]
        self._generators = list(dict.fromkeys([rl.default_generator, *owned]))

    def get_state(self) -> dict[str, Any]:
        return {
            "rushlight": [generator.get_state() for generator in self._generators],
            "numpy": _without_arrays(np.random.get_state(legacy=False)),
            "python": random.getstate(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if len(state["rushlight"]) != len(self._generators):
            raise ValueError(
                f"fit: the saved run's loaders owned {len(state['rushlight']) - 1} generators, "
                f"but these own {len(self._generators) - 1}. Resume with the same loaders."
            )
        for generator, position in zip(self._generators, state["rushlight"], strict=True):
            generator.set_state(position)
        np.random.set_state(state["numpy"])
        random.setstate(state["python"])

    def fast_forward(self, data: Iterable, start: dict[str, Any], marks: list[int]) -> Iterator:
        """Start a pass from the state `start`, and drop one batch for each of `marks`.

        A mark is how far the default generator had come when the step on that batch ended. The
        steps are not taken again, so the marks stand in for what they drew.
        """
        now = self.get_state()
        self.set_state(start)
        batches, missing = iter(data), object()
        for mark in marks:
            if next(batches, missing) is missing:
                raise ValueError(
                    f"fit: the saved run is {len(marks)} batches into an epoch, but data has "
                    "fewer. Resume with the same data and batch size."
                )
            rl.default_generator._used = mark
        self.set_state(now)
        return batches
