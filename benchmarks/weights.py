"""Starting weights that every framework can work out alone, so all begin from the same ones."""

import math
import zlib

import numpy as np


def initial_value(name, shape):
    """Return the value of the parameter that PyTorch's `named_parameters` calls `name`."""
    if len(shape) == 1 and name.endswith("weight"):  # the scale of a norm
        return np.ones(shape, np.float32)
    bound = 1 / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 0.05
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return rng.uniform(-bound, bound, shape).astype(np.float32)


def set_initial_values(fw, model):
    with fw.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(fw.tensor(initial_value(name, tuple(parameter.shape))))
