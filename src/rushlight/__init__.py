"""Train neural networks with PyTorch's API, on kernels generated from pure Python."""

from rushlight import autograd, nn, optim, serialization, utils
from rushlight._engine.api import *
from rushlight._version import __version__
from rushlight.serialization import load, save
