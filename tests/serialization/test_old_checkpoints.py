"""Checkpoints that released versions wrote keep loading.

`checkpoints/<version>.pt` is `rushlight.save(checkpoint(*trained(2)), path)` under that version.
`checkpoints/<version>/` has what `write_other_kinds` wrote.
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


def every_dtype():
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
    return {x: rushlight.arange(6).view(2, 3).to(getattr(rushlight, x)).t() for x in names.split()}


def write_other_kinds(folder):
    rushlight.save(every_dtype(), folder / "dtypes.pt")
    rushlight.save(every_dtype(), folder / "dtypes.safetensors")
    rushlight.save(every_dtype(), folder / "dtypes-older.pt", _use_new_zipfile_serialization=False)
    rushlight.save(trained(2)[0], folder / "module.pt")


@pytest.mark.parametrize("folder", sorted(FILES[0].parent.glob("*/")), ids=lambda path: path.name)
def test_other_kinds_of_file(folder):
    for name in ("dtypes.pt", "dtypes.safetensors", "dtypes-older.pt"):
        loaded = rushlight.load(folder / name)
        for key, tensor in every_dtype().items():
            assert (loaded[key].dtype, loaded[key].tolist()) == (tensor.dtype, tensor.tolist())
    module, x = rushlight.load(folder / "module.pt", weights_only=False), noise(rushlight, 4, 3)
    assert_same(module.eval()(x), trained(2)[0].eval()(x))
