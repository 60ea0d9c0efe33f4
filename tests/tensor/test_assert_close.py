"""`testing.assert_close` passes and fails where PyTorch's does."""

from math import nan

import numpy as np
import pytest
import torch

import rushlight as rl


def verdict(fw, case):
    *operands, options = case(fw.tensor)
    try:
        fw.testing.assert_close(*operands, **options)
    except (AssertionError, TypeError, ValueError) as error:
        return type(error)
    return None


@pytest.mark.parametrize(
    "case",
    [
        lambda t: (t([1.0]), t([1 + 1e-5]), {}),
        lambda t: (t([1.0]), t([1 + 2e-5]), {}),
        lambda t: (t([1.0]).double(), t([1 + 1e-6]).double(), {}),
        lambda t: (t([1.0]), t([1.1]), {"rtol": 0.1, "atol": 0}),
        lambda t: (t([1.0]), t([1.0]), {"rtol": 0.1}),
        lambda t: (t([1.0]), t([[1.0]]), {}),
        lambda t: (t([1.0]), t([1]), {}),
        lambda t: (t([1.0]), t([1]), {"check_dtype": False}),
        lambda t: (t(nan), t(nan), {}),
        lambda t: (t(nan), t(nan), {"equal_nan": True}),
        lambda t: (t(2**40), t(2**40 + 1), {"equal_nan": True}),
        lambda t: (t([1, 0, 1])[::2], t([1, 1]), {"check_stride": True}),
        lambda t: ({"a": [t(1), None]}, {"a": (t(1), None)}, {}),
        lambda t: ({"a": 1}, {"b": 1}, {}),
        lambda t: ([1, 2], [1], {}),
        lambda t: (1.0, 1 + 1e-6, {}),
        lambda t: (np.ones(2), np.ones(2), {}),
        lambda t: (np.ones(2), t([1.0, 1.0]), {}),
        lambda t: ("a", "a", {}),
    ],
)
def test_the_verdict_is_that_of_pytorch(case):
    assert verdict(rl, case) == verdict(torch, case)


def test_the_message_says_where_and_how_much():
    with pytest.raises(AssertionError, match=r"(?s)^mine: .*2\.0 at index \(1,\).*item \['w'\]"):
        rl.testing.assert_close(
            {"w": rl.tensor([1.0, 3.0])}, {"w": rl.ones(2)}, msg=lambda text: f"mine: {text}"
        )
