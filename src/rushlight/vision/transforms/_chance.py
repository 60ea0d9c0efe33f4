"""Random numbers for transforms, a few at a time, without the cost of making a tensor.

Each is a hash of the default generator's seed and position, so `manual_seed` and `set_rng_state`
govern them, and drawing many at once gives the same as drawing them one by one.
"""

from typing import Any

import numpy as np

from rushlight._engine.tensor.ops.generator import claim

_WORD = 2**64 - 1
_WORDS_IN_A_STEP = 2  # of the generator's position


def _mixed(word: Any) -> Any:
    """SplitMix64's output function, for a Python integer or an array of uint64."""
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _WORD
    return word ^ word >> 31


def _fraction(seed: int, position: Any) -> Any:
    word = _mixed(seed & _WORD) + (position + 1) * 0x9E3779B97F4A7C15 & _WORD
    return (_mixed(word) >> 11) * 2.0**-53


def uniform(low: float = 0.0, high: float = 1.0) -> float:
    """A number from `low` up to `high`."""
    return low + (high - low) * _fraction(*claim(None, _WORDS_IN_A_STEP))


def uniforms(count: int) -> np.ndarray:
    """What `count` calls of `uniform()` would give."""
    if count < 8:  # fewer than NumPy's overheads are worth
        return np.array([uniform() for _ in range(count)])
    seed, start = claim(None, _WORDS_IN_A_STEP * count)
    return _fraction(seed, np.arange(start, start + count, dtype=np.uint64))


def below(limit: int) -> int:
    """An integer from 0 to `limit - 1`."""
    return int(uniform(0, limit))


def permutation(count: int) -> list[int]:
    """The integers below `count`, shuffled."""
    return sorted(range(count), key=lambda _: uniform())
