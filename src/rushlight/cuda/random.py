"""Seeding. All devices draw from the one default generator, so these do nothing without a GPU."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._engine.api import Tensor, default_generator
from rushlight._engine.core.device import DeviceLike
from rushlight.cuda._devices import chosen, device_count, is_available

__all__ = [
    "get_rng_state", "get_rng_state_all", "manual_seed", "manual_seed_all", "set_rng_state",
    "set_rng_state_all",
]  # fmt: skip


def manual_seed(seed: int) -> None:
    """`rushlight.manual_seed`, if there is a GPU."""
    if is_available():
        default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The position of the generator that a GPU draws from."""
    chosen(device)
    return default_generator.get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Go back to a position that `get_rng_state` gave."""
    chosen(device)
    default_generator.set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """`get_rng_state` of every GPU."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """`set_rng_state` of every GPU that there is."""
    for index, state in zip(range(device_count()), new_states, strict=False):
        set_rng_state(state, index)
