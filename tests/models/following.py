"""Trains one model in PyTorch and in rushlight, from equal weights, and compares the losses."""

import functools

import numpy as np
import pytest
import torch

import rushlight

MODES = pytest.mark.parametrize("mode", ["eager", "compiled"])


def _losses(fw, build, steps, state=None, wrap=lambda step: step):
    model, step, draw = build(fw)
    if state is None:
        state = {name: each.numpy().copy() for name, each in model.state_dict().items()}
    model.load_state_dict({name: fw.tensor(each) for name, each in state.items()})
    rng, step = np.random.default_rng(0), wrap(step)
    batches = ([fw.tensor(each) for each in draw(rng)] for _ in range(steps))
    return np.array([[loss.item() for loss in step(*batch)] for batch in batches]), state


@functools.cache
def _reference(build, steps):
    torch.manual_seed(0)
    return _losses(torch, build, steps)


def assert_follows_pytorch(build, steps, mode):
    """`build(fw)` gives a model, a step from a batch to its losses, and `draw(rng)` for a batch."""
    expected, state = _reference(build, steps)
    wrap = rushlight.compile if mode == "compiled" else lambda step: step
    found, _ = _losses(rushlight, build, steps, state, wrap)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)
