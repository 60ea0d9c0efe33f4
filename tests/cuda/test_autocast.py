"""Autocast gives PyTorch's types on a GPU. PyTorch works them out on tensors without values."""

from types import SimpleNamespace

import pytest
import torch
from nn.twins import evaluate
from torch._subclasses.fake_tensor import FakeTensorMode

import rushlight as rl
from rushlight._engine.compiler.plan import Plan

# `x` makes a float32 tensor and `h` a float16 one.
CALLS = """
    x(3, 4).mv(x(4)), x(3).addmv(x(3, 4), h(4)), x(3, 4).addr(x(3), x(4)), x(3).outer(x(4))
    x(4).dot(h(4)), h(4).dot(h(4)), x(4).dot(x(4)), h(3).cross(x(3), 0)
    lib.tensordot(x(3, 4), x(4, 2), 1), lib.tensordot(h(3, 4), x(4, 2), 1)
    lib.einsum("i,j->ji", x(3), x(4)), lib.einsum("ij,jk", x(3, 4), h(4, 2))
    h(3).scatter_add(0, index, x(2)), h(3).index_put((index,), x(2))
    h(3).dist(h(3)), h(2, 3).renorm(2, 0, 1), lib.linalg.matrix_norm(h(2, 3)), h(3).nansum()
    F.rms_norm(h(2, 4), (4,), x(4)), F.instance_norm(h(2, 3, 4)), F.normalize(h(2, 3))
    F.interpolate(h(1, 1, 2, 2), 4), F.pairwise_distance(h(2, 3), h(2, 3))
    F.pad(h(1, 3, 3), (1, 1), "reflect"), F.avg_pool3d(h(1, 2, 2, 4), 2), h(3, 3).trace()
    h(3).exp_(), h(3).pow_(2), lib.exp(h(3), out=h(3)), h(3).mean(), h(3).var(), h(3).sqrt()
"""


@pytest.fixture(autouse=True)
def without_kernels(monkeypatch):
    idle = SimpleNamespace(run=lambda arguments: None)
    monkeypatch.setattr(Plan, "program", property(lambda plan: idle))


def types(lib, call):
    names = {
        name: lambda *shape, dtype=dtype: lib.empty(shape, dtype=dtype, device="cuda")
        for name, dtype in (("x", lib.float32), ("h", lib.float16), ("i", lib.int64))
    }
    results = evaluate(lib, call, F=lib.nn.functional, index=names["i"](2), **names)
    return [str(each.dtype).split(".")[1] for each in results]


@pytest.mark.parametrize("call", [line.strip() for line in CALLS.strip().splitlines()])
def test_types_match_pytorch(call):
    with rl.autocast("cuda"):
        found = types(rl, call)
    torch.set_autocast_enabled("cuda", True)  # `autocast` would ask for a GPU
    try:
        with FakeTensorMode():
            assert found == types(torch, call)
    finally:
        torch.set_autocast_enabled("cuda", False)
