"""Compiled equals eager, and both equal PyTorch, on programs that nobody thought of.

To search further, set `RUSHLIGHT_TEST_SEEDS` to the number of seeds for each size.
"""

import os

import pytest
from compile.generator import generate
from compile.programs import assert_same, observe

import rushlight as rl

SEEDS = {"tiny": 20, "medium": 8, "large": 10, "narrow": 4, "network": 4}
CASES = [
    (size, seed)
    for size, count in SEEDS.items()
    for seed in range(int(os.environ.get("RUSHLIGHT_TEST_SEEDS", count)))
]


@pytest.mark.parametrize(("size", "seed"), CASES)
def test_eager_and_compiled_follow_pytorch(size, seed):
    program, expected = generate(seed, size)
    print(program)  # shown if the test fails
    assert_same(observe(program, rl), expected, program.dtype)
    assert_same(observe(program, rl, rl.compile), expected, program.dtype)
