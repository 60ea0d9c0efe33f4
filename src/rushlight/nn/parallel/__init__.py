"""One model on several ranks, or on several devices of one process."""

from rushlight import _lazy
from rushlight.nn.parallel.data_parallel import DataParallel
from rushlight.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]

_lazy.watch(__name__)
