"""The engine's public names. The packages above it use these, and `rushlight` passes them on."""

import math as _math

from .core import dtypes as _dtypes
from .core.device import device as device
from .core.dtypes import *
from .core.errors import OutOfMemoryError as OutOfMemoryError
from .core.memory_format import *
from .core.shapes import Size as Size
from .tensor import methods as _methods
from .tensor.compiling import compile as compile
from .tensor.defaults import *
from .tensor.dispatch import composite as composite
from .tensor.dlpack import *
from .tensor.exchange import *
from .tensor.grad_mode import *
from .tensor.history import detach as detach
from .tensor.legacy import *
from .tensor.ops import linalg as linalg
from .tensor.ops.algebra import *
from .tensor.ops.arithmetic import *
from .tensor.ops.closeness import *
from .tensor.ops.comparison import *
from .tensor.ops.copying import *
from .tensor.ops.counting import *
from .tensor.ops.creation import *
from .tensor.ops.einsum import *
from .tensor.ops.extremes import *
from .tensor.ops.functions import *
from .tensor.ops.generator import *
from .tensor.ops.in_place import *
from .tensor.ops.joining import *
from .tensor.ops.linalg.shortcuts import *
from .tensor.ops.logic import *
from .tensor.ops.lookup import *
from .tensor.ops.powers import *
from .tensor.ops.products import *
from .tensor.ops.queries import *
from .tensor.ops.random import *
from .tensor.ops.ranges import *
from .tensor.ops.rearranging import *
from .tensor.ops.reductions import *
from .tensor.ops.rounding import *
from .tensor.ops.sampling import *
from .tensor.ops.scans import *
from .tensor.ops.scattering import *
from .tensor.ops.shaping import *
from .tensor.ops.softmax import *
from .tensor.ops.sorting import *
from .tensor.ops.special import *
from .tensor.ops.stacking import *
from .tensor.ops.statistics import *
from .tensor.ops.subscripts import *
from .tensor.ops.triangles import *
from .tensor.ops.trigonometry import *
from .tensor.printing import *
from .tensor.settings import *
from .tensor.tensor import Tensor as Tensor
from .tensor.tensor import is_tensor as is_tensor
from .tensor.untyped_storage import *

e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
bool = _dtypes.bool_
half, float, double = float16, float32, float64
short, int, long = int16, int32, int64
