"""NVIDIA GPUs. Without one, what scripts call to choose a device, seed or report memory works."""

import typing as _typing

from rushlight._engine.api import OutOfMemoryError as OutOfMemoryError
from rushlight._engine.core import dtypes as _dtypes
from rushlight._engine.core.errors import UnavailableError as UnavailableError
from rushlight._engine.tensor.legacy import tensor_type as _tensor_type
from rushlight.cuda._devices import *
from rushlight.cuda._events import *
from rushlight.cuda.memory import *
from rushlight.cuda.random import *

from . import memory, random

if _typing.TYPE_CHECKING:
    from . import amp

BoolTensor, ByteTensor, CharTensor, ShortTensor, IntTensor, LongTensor = (
    _tensor_type(each, True) for each in _dtypes.ALL[:6]
)
HalfTensor, BFloat16Tensor, FloatTensor, DoubleTensor = (
    _tensor_type(each, True) for each in _dtypes.ALL[6:]
)
