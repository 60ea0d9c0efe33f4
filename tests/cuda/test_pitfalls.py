"""The pitfalls again, with a GPU as the default device."""

import pytest
from pitfalls.test_aliasing import *  # noqa: F403
from pitfalls.test_long_runs import test_a_resumed_run_has_the_bits_of_an_unbroken_one  # noqa: F401
from pitfalls.test_numbers import *  # noqa: F403
from pitfalls.test_stale_traces import *  # noqa: F403

import rushlight as rl

pytestmark = pytest.mark.thorough


@pytest.fixture(autouse=True)
def on_gpu(gpu):
    with rl.device("cuda"):
        yield
