"""Train neural networks with PyTorch's API, on kernels generated from pure Python."""

import os as _os
import typing as _typing

from rushlight._engine.api import *
from rushlight._version import __version__ as __version__
from rushlight.autograd.anomaly_mode import (
    is_anomaly_check_nan_enabled as is_anomaly_check_nan_enabled,
)
from rushlight.autograd.anomaly_mode import is_anomaly_enabled as is_anomaly_enabled
from rushlight.serialization import load as load
from rushlight.serialization import save as save

from . import _lazy, accelerator, autograd, backends, cuda, nn, optim, utils, version

if _typing.TYPE_CHECKING:
    from rushlight.amp import GradScaler as GradScaler
    from rushlight.amp import autocast as autocast
    from rushlight.amp import get_autocast_cpu_dtype as get_autocast_cpu_dtype
    from rushlight.amp import get_autocast_dtype as get_autocast_dtype
    from rushlight.amp import get_autocast_gpu_dtype as get_autocast_gpu_dtype
    from rushlight.amp import is_autocast_cpu_enabled as is_autocast_cpu_enabled
    from rushlight.amp import is_autocast_enabled as is_autocast_enabled
    from rushlight.amp import set_autocast_dtype as set_autocast_dtype
    from rushlight.amp import set_autocast_enabled as set_autocast_enabled
    from rushlight.func import vmap as vmap
    from rushlight.train import fit as fit

    from . import (
        amp,
        compiler,
        distributed,
        distributions,
        func,
        multiprocessing,
        onnx,
        pretrained,
        profiler,
        serialization,
        special,
        testing,
        train,
        vision,
    )

_lazy.watch(
    __name__,
    lazy=[
        "amp",
        "compiler",
        "distributed",
        "distributions",
        "func",
        "multiprocessing",
        "onnx",
        "pretrained",
        "profiler",
        "special",
        "testing",
        "train",
        "vision",
    ],
    borrowed={
        "amp": [
            "GradScaler",
            "autocast",
            "get_autocast_cpu_dtype",
            "get_autocast_dtype",
            "get_autocast_gpu_dtype",
            "is_autocast_cpu_enabled",
            "is_autocast_enabled",
            "set_autocast_dtype",
            "set_autocast_enabled",
        ],
        "func": ["vmap"],
        "train": ["fit"],
    },
)
_lazy.watch(f"{__name__}.cuda", lazy=["amp"])
_lazy.watch(f"{__name__}.nn", lazy=["parallel"], borrowed={"parallel": ["DataParallel"]})
for _package in ("autograd", "linalg", "nn.functional", "nn.utils", "optim"):
    _lazy.watch(f"{__name__}.{_package}")

if _os.environ.keys() & {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"}:
    from rushlight.distributed._job import become_rank as _become_rank

    _become_rank()  # now, since scripts read RANK before they call anything
