"""Runs a scenario on PyTorch, and on rushlight both eagerly and compiled."""

import functools

import pytest
import torch
from nn.twins import assert_same, noise

import rushlight


def leaf(lib, *shape, seed=0):
    return noise(lib, *shape, seed=seed).requires_grad_()


def like_pytorch(scenario):
    """Make a test of `scenario(lib)`, whose result must be PyTorch's."""

    @pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
    def test(compiled):
        run = functools.partial(scenario, rushlight)
        expected = scenario(torch)
        assert expected is not None
        assert_same(rushlight.compile(run)() if compiled else run(), expected)

    return test


def refused(action, error=RuntimeError):
    """Whether `action()` raises."""
    try:
        action()
    except error:
        return True
    return False
