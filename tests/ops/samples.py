"""The vocabulary of the table of samples, which the files in `table/` fill.

A sample's function takes the framework (`rushlight` or `torch`) and then its tensors.
"""

import dataclasses
import importlib
import pkgutil
import zlib
from collections.abc import Callable
from math import inf, nan
from pathlib import Path

import numpy as np

EDGES = [nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 1e-30, 100.0, -100.0, 3e38, 0.5]


@dataclasses.dataclass(frozen=True)
class Input:
    """Random values. Those of type "float" take the precision under test, and need gradients."""

    shape: tuple
    dtype: str = "float"
    low: float = -2
    high: float = 2
    values: object = None

    def draw(self, rng, precision):
        dtype = precision if self.dtype == "float" else self.dtype
        if self.values is not None:
            return np.array(self.values, dtype)
        if np.dtype(dtype).kind == "f":
            return np.array(rng.uniform(self.low, self.high, self.shape), dtype)
        return np.array(rng.integers(self.low, self.high, self.shape), dtype)


def real(*shape, low=-2, high=2, dtype="float"):
    return Input(shape, dtype, low, high)


def positive(*shape):
    return real(*shape, low=0.2, high=3)


def whole(*shape, low=0, high=5, dtype="int64"):
    return Input(shape, dtype, low, high)


def mask(*shape):
    return Input(shape, "bool", 0, 2)


def given(values, dtype="float"):
    return Input(np.shape(values), dtype, values=values)


@dataclasses.dataclass
class Sample:
    name: str
    function: Callable
    inputs: tuple
    smooth: bool = True
    """Whether finite differences mean anything at these inputs."""
    twice: bool = True
    """Whether PyTorch has a second derivative to compare with."""
    batches: bool = True
    """False if it reads values or storages, which one example of a batch does not have."""
    other_types: bool = True
    """False if rounding the inputs to halves or integers leaves the result unspecified."""
    exports: bool = True
    """False if ONNX has no form of the op that it is named after, so that export must refuse it."""
    fails: bool = False
    """PyTorch refuses it, and rushlight must raise the same type."""

    def arrays(self, precision, seed=0):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        return [each.draw(rng, precision) for each in self.inputs]


SAMPLES = {}


def sample(name, function, *inputs, **options):
    assert name not in SAMPLES, name
    SAMPLES[name] = Sample(name, function, inputs, **options)


def refused(name, function, *inputs):
    sample(name, function, *inputs, fails=True)


def load_table():
    for module in pkgutil.iter_modules([Path(__file__).with_name("table")]):
        importlib.import_module(f"ops.table.{module.name}")
    return list(SAMPLES.values())
