"""Modules that scripts import at the top and use only if asked, such as `torch.distributed`.

Those that rushlight lacks can be imported, and so can any name from them. Using one is the error.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from rushlight._lazy import ABSENT

_OFTEN_UNUSED = "distributed hub multiprocessing nn.parallel utils.data.distributed utils.model_zoo"
_AS_IN_PYTHON = (  # what sets up a loader's workers; PyTorch's processes and queues share tensors
    "cpu_count current_process freeze_support get_all_start_methods get_context get_start_method "
    "set_start_method"
)
_ANSWERED_NO = ("is_available", "is_initialized")


class _Placeholder(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name, ABSENT[name])
        self.__spec__ = ModuleSpec(name, None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if name in _ANSWERED_NO:
            return lambda: False
        if self.__name__ == "rushlight.multiprocessing" and name in _AS_IN_PYTHON.split():
            return getattr(importlib.import_module("multiprocessing"), name)

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(f"{name}: {self.__doc__}")

        # A class, so that `isinstance(model, DistributedDataParallel)` can be asked.
        return type(name, (), {"__new__": refuse, "__module__": self.__name__})


def add_placeholders() -> None:
    """Fill the gaps in rushlight's packages, for this process."""
    for name in (f"rushlight.{each}" for each in _OFTEN_UNUSED.split()):
        if name in ABSENT:
            parent, _, child = name.rpartition(".")
            sys.modules[name] = _Placeholder(name)
            setattr(importlib.import_module(parent), child, sys.modules[name])
