"""The arithmetic of layers and losses, as functions without state."""

from rushlight.nn.functional.activation import *
from rushlight.nn.functional.attention import *
from rushlight.nn.functional.batchnorm import *
from rushlight.nn.functional.classification import *
from rushlight.nn.functional.convolution import *
from rushlight.nn.functional.distance import *
from rushlight.nn.functional.divergence import *
from rushlight.nn.functional.dropouts import *
from rushlight.nn.functional.embeddings import *
from rushlight.nn.functional.grids import *
from rushlight.nn.functional.linear import *
from rushlight.nn.functional.multihead import *
from rushlight.nn.functional.normalization import *
from rushlight.nn.functional.padding import *
from rushlight.nn.functional.pooling import *
from rushlight.nn.functional.probabilities import *
from rushlight.nn.functional.rearranging import *
from rushlight.nn.functional.regression import *
from rushlight.nn.functional.resampling import *
from rushlight.nn.functional.smooth_activation import *
