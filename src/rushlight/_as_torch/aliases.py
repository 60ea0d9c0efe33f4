"""Enters rushlight's modules into `sys.modules` under PyTorch's names as well."""

import importlib
import importlib.util
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rushlight._as_torch.placeholders import add_placeholders, fill_gaps
from rushlight._as_torch.versions import Version
from rushlight._version import __version__

_PACKAGES = {"torch": "rushlight", "torchvision": "rushlight.vision"}
_VERSIONS = {"torch": "2.13.0", "torchvision": "0.28.0"}


def _real_name(name: str) -> str:
    top, dot, rest = name.partition(".")
    return _PACKAGES[top] + dot + rest


def _alias(name: str) -> None:
    """Alias a module and all that is loaded below it.

    Imported one by one, each would be set on its parent, perhaps over a function of that name.
    """
    real = _real_name(name)
    module = importlib.import_module(real)
    if name in _VERSIONS:
        vars(module)["__version__"] = Version(f"{_VERSIONS[name]}+rushlight.{__version__}")
    for each, loaded in list(sys.modules.items()):
        if each == real or each.startswith(real + "."):
            sys.modules[name + each.removeprefix(real)] = loaded
            fill_gaps(loaded)


class _Aliases(Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] in _PACKAGES and importlib.util.find_spec(_real_name(name)):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        _alias(module.__name__)  # `import` returns whatever this leaves in `sys.modules`


_finder = _Aliases()


def install(name: str) -> None:
    """Alias the package `name` now, and other modules when they are imported."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
        add_placeholders()
    _alias(name)
