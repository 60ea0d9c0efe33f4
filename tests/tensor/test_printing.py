"""Tensors print and format as PyTorch's do."""

from math import inf, nan

import numpy as np
import pytest
import torch

import rushlight as rl

VALUES = np.random.default_rng(0).uniform(-2, 2, (3, 4)).astype("float32")
TENSORS = {
    "fractions": lambda fw, x: x,
    "whole numbers": lambda fw, x: (x * 9).round(),
    "huge": lambda fw, x: (x * 1e9).round(),
    "tiny": lambda fw, x: x * 1e-5,
    "zeros": lambda fw, x: x * 0,
    "not finite": lambda fw, x: fw.tensor([nan, 1, -inf, 0]),
    "integers": lambda fw, x: (x * 50).to(fw.int8),
    "Booleans": lambda fw, x: x > 0,
    "halves": lambda fw, x: x.bfloat16(),
    "0-d": lambda fw, x: x[0, 0],
    "empty": lambda fw, x: x[:0].long(),
    "wrapped": lambda fw, x: fw.arange(60) / 4,
    "summarised": lambda fw, x: fw.arange(2400).view(2, 30, 40) / 8,
    "four dimensions": lambda fw, x: x.view(2, 1, 3, 2),
    "leaf": lambda fw, x: x.view(-1)[:7].double().requires_grad_(),
    "with history": lambda fw, x: x.requires_grad_() * 2,
    "parameter": lambda fw, x: fw.nn.Parameter(x),
}
OPTIONS = [
    {},
    {"precision": 2, "sci_mode": False, "linewidth": 30},
    {"sci_mode": True},
    {"profile": "short", "threshold": 5, "edgeitems": 1},
]


@pytest.fixture(autouse=True)
def default_options():
    yield
    for fw in (rl, torch):
        fw.set_printoptions(profile="default")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("name", TENSORS)
def test_repr_matches_pytorch(name, options):
    def text(fw):
        fw.set_printoptions(**options)
        return repr(TENSORS[name](fw, fw.tensor(VALUES)))

    # Our longer package name can move the line breaks that follow it.
    assert text(rl).partition("dtype")[0].strip() == text(torch).partition("dtype")[0].strip()


def test_remarks_name_the_dtype_and_the_size():
    assert repr(rl.ones(2, dtype=rl.int8)) == "tensor([1, 1], dtype=rushlight.int8)"
    assert repr(rl.ones(0, 2).long()) == "tensor([], size=(0, 2), dtype=rushlight.int64)"


def test_a_single_number_formats_as_one():
    assert f"{rl.tensor(0.126):.2f} {rl.tensor(3):03d} {rl.tensor(0.5)}" == "0.13 003 0.5"
    assert f"{rl.ones(1)}" == "tensor([1.])"
    with pytest.raises(TypeError, match="item"):
        f"{rl.ones(2):.2f}"
