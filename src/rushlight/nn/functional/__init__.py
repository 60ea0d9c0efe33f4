"""The arithmetic of layers and losses, as functions without state."""

from rushlight.nn.functional.activation import *
from rushlight.nn.functional.batchnorm import *
from rushlight.nn.functional.classification import *
from rushlight.nn.functional.convolution import *
from rushlight.nn.functional.linear import *
from rushlight.nn.functional.pooling import *
