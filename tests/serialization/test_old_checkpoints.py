"""Checkpoints that released versions wrote keep loading.

`checkpoints/<version>.pt` is `rushlight.save(checkpoint(*trained(2)), path)` under that version.
"""

from pathlib import Path

import pytest
import torch
from nn.twins import assert_same, noise, with_known_weights

import rushlight

FILES = sorted((Path(__file__).parent / "checkpoints").glob("*.pt"))


def trained(steps, lib=rushlight, saved=None):
    layers = lib.nn.Linear(3, 2, bias=False), lib.nn.BatchNorm1d(2)
    model = with_known_weights(lib, lib.nn.Sequential(*layers))
    optimizer = lib.optim.AdamW(model.parameters(), lr=0.1)
    parts = model, optimizer, lib.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    if saved:
        for part, state in zip(parts, saved, strict=True):
            part.load_state_dict(state)
    for _ in range(steps):
        optimizer.zero_grad()
        (model(noise(lib, 4, 3)) - noise(lib, 4, 2)).square().mean().backward()
        optimizer.step()
        parts[2].step()
    return parts


def checkpoint(*parts):
    return [part.state_dict() for part in parts]


@pytest.mark.parametrize("lib", [rushlight, torch])
def test_training_resumes(lib):
    assert FILES
    for path in FILES:
        resumed = trained(2, lib, lib.load(path))
        assert_same(checkpoint(*resumed)[0], checkpoint(*trained(4))[0])
