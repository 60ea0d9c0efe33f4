"""Data and comparisons for the tests of faults that spoil training without an error."""

import numpy as np
import pytest

import rushlight as rl

both_ways = pytest.mark.parametrize(
    "wrap", [lambda function: function, rl.compile], ids=["eager", "compiled"]
)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def assert_close(found, expected, tolerance=1e-5):
    """Within `tolerance` of the largest expected value. NaN is never close."""
    found, expected = (np.array(x.tolist() if rl.is_tensor(x) else x) for x in (found, expected))
    assert found.shape == expected.shape
    assert np.abs(found - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0)
