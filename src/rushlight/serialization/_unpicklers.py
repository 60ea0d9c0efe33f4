"""Unpicklers that know PyTorch's names: one for trusted files, and one that runs no code."""

import pickle
from collections import Counter, OrderedDict
from typing import IO, Any

from rushlight.serialization._allowed import allowed_by_name
from rushlight.serialization._arrays import Arrays
from rushlight.serialization._vocabulary import TORCH_NAMES


def _encode(text: str, encoding: str) -> bytes:
    """Stand in for `codecs.encode`, pickle's way to spell bytes, which imports any named codec."""
    if encoding != "latin1":
        raise pickle.UnpicklingError(f"found bytes encoded as {encoding!r}, not as 'latin1'.")
    return text.encode("latin1")


_PLAIN_DATA = {
    "_codecs.encode": _encode,
    **{
        f"{cls.__module__}.{cls.__name__}": cls
        for cls in (OrderedDict, Counter, bytearray, bytes, complex, frozenset, set)
    },
}


def _torch_name(name: str) -> Any:
    if name not in TORCH_NAMES:
        raise pickle.UnpicklingError(
            f"it needs {name}, which rushlight cannot rebuild. From PyTorch, save a state_dict() "
            "of dense tensors with real, integer or boolean dtypes."
        )
    return TORCH_NAMES[name]


def _is_torch(module: str) -> bool:
    return module.partition(".")[0] == "torch"


class TrustingUnpickler(pickle.Unpickler):
    """Imports whatever the file names, except PyTorch, whose objects cannot hold our tensors."""

    def find_class(self, module: str, name: str) -> Any:
        if _is_torch(module):
            return _torch_name(f"{module}.{name}")
        return super().find_class(module, name)


class SafeUnpickler(pickle._Unpickler):
    """Takes every name from a fixed table. It is the Python unpickler so that BUILD is checked."""

    stack: list[Any]

    def __init__(self, stream: IO[bytes], **options: Any) -> None:
        super().__init__(stream, **options)
        allowed = allowed_by_name()
        self._arrays = Arrays()
        self._names = _PLAIN_DATA | self._arrays.names | allowed
        self._stateful = (OrderedDict, *(c for c in allowed.values() if isinstance(c, type)))
        self.dispatch = {**self.dispatch, pickle.BUILD[0]: SafeUnpickler._build}  # type: ignore[misc, dict-item]

    def find_class(self, module: str, name: str) -> Any:
        dotted = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if dotted in self._names:
            return self._names[dotted]
        if _is_torch(module):
            return _torch_name(dotted)
        raise pickle.UnpicklingError(
            f"it asks for {dotted}, but only tensors and plain data are loaded by default. If you "
            "trust the file, allow that name with serialization.safe_globals([...]), or pass "
            "weights_only=False, which lets the file run any code."
        )

    def _build(self) -> None:
        # Unchecked, BUILD could set attributes of our classes and functions, or inside a tensor.
        target = self.stack[-2]
        if self._arrays.awaits(target):
            self._arrays.fill(target, self.stack.pop())
            return
        if isinstance(target, type) or not isinstance(target, self._stateful):
            raise pickle.UnpicklingError(
                f"it sets the state of a {type(target).__name__}, which safe_globals does not list."
            )
        self.load_build()  # type: ignore[attr-defined]
