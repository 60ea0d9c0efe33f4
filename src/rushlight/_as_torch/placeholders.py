"""What scripts import at the top and use only if asked, such as `torch.hub`.

Modules that rushlight lacks can be imported, and so can any name from them or from the modules for
parallel training. Using one that is missing is the error.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from rushlight._lazy import ABSENT

_OFTEN_UNUSED = ("rushlight.export", "rushlight.hub", "rushlight.utils.model_zoo")
_PARTIAL = ("rushlight.distributed", "rushlight.multiprocessing", "rushlight.nn.parallel")
_ELSEWHERE = {"rushlight.export.Dim": "rushlight.onnx"}
"""Names from an absent module that another module has."""


def _answer_any_name(module: ModuleType) -> None:
    owner = module.__name__

    def placeholder(name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(f"module {owner!r} has no attribute {name!r}")
        if home := _ELSEWHERE.get(f"{owner}.{name}"):
            return getattr(importlib.import_module(home), name)
        reason = ABSENT.get(f"{owner}.{name}") or ABSENT.get(owner, f"{owner} does not have it.")

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise NotImplementedError(f"{name}: {reason}")

        # A class, so that `isinstance(model, ...)` can be asked.
        return type(name, (), {"__new__": refuse, "__module__": owner})

    vars(module)["__getattr__"] = placeholder


def fill_gaps(module: ModuleType) -> None:
    """Give a module placeholders, if it is one that has only some of PyTorch's names."""
    if module.__name__ in _PARTIAL:
        _answer_any_name(module)


def add_placeholders() -> None:
    """Stand in for the modules that rushlight lacks, for this process."""
    for name in _OFTEN_UNUSED:
        parent, _, child = name.rpartition(".")
        module = sys.modules[name] = ModuleType(name, ABSENT[name])
        module.__spec__ = ModuleSpec(name, None)
        _answer_any_name(module)
        setattr(importlib.import_module(parent), child, module)
