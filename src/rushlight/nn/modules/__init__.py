"""The layers, one family to a file."""

from rushlight.nn.modules.activation import *
from rushlight.nn.modules.attention import *
from rushlight.nn.modules.batchnorm import *
from rushlight.nn.modules.container import *
from rushlight.nn.modules.conv import *
from rushlight.nn.modules.distance import *
from rushlight.nn.modules.dropout import *
from rushlight.nn.modules.lazy import *
from rushlight.nn.modules.lazy_layers import *
from rushlight.nn.modules.linear import *
from rushlight.nn.modules.loss import *
from rushlight.nn.modules.module import *
from rushlight.nn.modules.normalization import *
from rushlight.nn.modules.padding import *
from rushlight.nn.modules.parameter_container import *
from rushlight.nn.modules.pooling import *
from rushlight.nn.modules.reshaping import *
from rushlight.nn.modules.rnn import *
from rushlight.nn.modules.rnn_cell import *
from rushlight.nn.modules.sparse import *
from rushlight.nn.modules.transformer import *
from rushlight.nn.modules.transformer_layer import *

from . import utils
