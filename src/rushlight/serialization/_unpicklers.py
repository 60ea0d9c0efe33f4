"""Rebuilds the object that one of PyTorch's pickles describes, trusting the file or not."""

import importlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from rushlight._engine import api as rl
from rushlight.serialization._safe import SafeUnpickler
from rushlight.serialization._vocabulary import Reference, TypedStorage, is_torch, torch_name

# Where PyTorch's layers, and the functions that they hold, have twins with the same attributes.
_TWINS = {
    "torch.nn.modules.linear": "rushlight.nn.modules.linear",
    "torch.nn.modules": "rushlight.nn",
    "torch.nn.functional": "rushlight.nn.functional",
    "torch._C._nn": "rushlight.nn.functional",
    "torchvision.models.resnet": "rushlight.vision.models.resnet",
    "torchvision.models.vgg": "rushlight.vision.models.vgg",
}


class _TrustingUnpickler(pickle.Unpickler):
    """Imports whatever the file names, except PyTorch, whose objects cannot hold our tensors."""

    def find_class(self, module: str, name: str) -> Any:
        for theirs, ours in _TWINS.items():
            if module.startswith(theirs):
                home = importlib.import_module(ours)
                if twin := getattr(home, name, None):
                    return twin
        if is_torch(module):
            return torch_name(f"{module}.{name}")
        return super().find_class(module, name)


@dataclass(frozen=True)
class Unpickle:
    """Reads a pickle of at most `size` bytes. `options` go to the unpickler."""

    trusted: bool
    options: dict[str, Any]

    def __call__(
        self, stream: IO[bytes], size: int, find: Callable[[Reference], rl.UntypedStorage]
    ) -> Any:
        def storage(fields: object) -> TypedStorage | rl.UntypedStorage:
            reference = Reference.parse(fields)
            found = find(reference)
            return TypedStorage(found, reference.dtype) if reference.dtype else found

        options = {"encoding": "utf-8", **self.options}  # for the strings of Python 2
        unpickler: Any = (
            _TrustingUnpickler(stream, **options)
            if self.trusted
            else SafeUnpickler(stream, size, **options)
        )
        unpickler.persistent_load = storage
        try:
            return unpickler.load()
        except EOFError:
            raise ValueError("it is cut off.") from None
