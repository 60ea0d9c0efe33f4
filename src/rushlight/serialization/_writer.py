"""Write PyTorch's zip format: a pickle, and beside it one raw entry for each storage."""

import codecs
import io
import pickle
import struct
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.parameter import Parameter
from rushlight.serialization import _vocabulary as vocabulary
from rushlight.serialization._storages import Sequential

_NAMES_BY_ID = {id(value): name for name, value in vocabulary.TORCH_NAMES.items()}
_ALIGNMENT = 64  # lets PyTorch map the storages straight into memory
_PADDING = struct.Struct("<2sH")  # the head of a zip extra field: tag and length


def write(obj: object, stream: IO[bytes], protocol: int) -> None:
    """Write `obj` and the storages of the tensors in it."""
    description = io.BytesIO()
    pickler = Pickler(description, protocol)
    pickler.dump(obj)
    with zipfile.ZipFile(Sequential(stream), "w") as archive:  # type: ignore[call-overload]
        _add(archive, "data.pkl", description.getvalue())
        _add(archive, "byteorder", sys.byteorder.encode())
        for storage, (key, _) in pickler.storages.items():
            _add(archive, f"data/{key}", storage.cpu().numpy().data)
        _add(archive, "version", b"3\n")


def _add(archive: zipfile.ZipFile, name: str, content: bytes | memoryview) -> None:
    entry = zipfile.ZipInfo(f"archive/{name}")
    entry.CRC = 0  # `FileHeader` wants one; writing fills in the real sum
    large = len(content) > 1 << 30
    start = archive.start_dir + len(entry.FileHeader(large)) + _PADDING.size
    gap = -start % _ALIGNMENT
    entry.extra = _PADDING.pack(b"FB", gap) + bytes(gap)
    with archive.open(entry, "w", force_zip64=large) as target:
        target.write(content)


class Pickler(pickle._Pickler):
    """The Python pickler, because the C one writes only names that it can import."""

    write: Callable[[bytes], object]

    def __init__(self, stream: IO[bytes], protocol: int) -> None:
        super().__init__(stream, protocol)
        self.storages: dict[rl.UntypedStorage, tuple[str, rl.dtype]] = {}

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if name := _NAMES_BY_ID.get(id(obj)):
            module, _, attribute = name.rpartition(".")
            self.write(pickle.GLOBAL + f"{module}\n{attribute}\n".encode())
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> tuple | None:
        if isinstance(obj, vocabulary.TypedStorage):
            return self._reference(obj.storage, obj.dtype, vocabulary.STORAGE_TYPES[obj.dtype])
        if isinstance(obj, rl.UntypedStorage):
            return self._reference(obj, rl.uint8, rl.UntypedStorage)
        return None

    def _reference(self, storage: rl.UntypedStorage, dtype: rl.dtype, kind: object) -> tuple:
        key, first = self.storages.setdefault(storage, (str(len(self.storages)), dtype))
        if first != dtype and storage.nbytes():
            raise RuntimeError(
                f"save: the same memory is viewed as {first.name} and as {dtype.name}, but the "
                "format gives a storage one dtype. Clone one of the tensors."
            )
        return "storage", kind, key, str(storage.device), storage.nbytes() // dtype.itemsize

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return _reduce_tensor(obj)
        if isinstance(obj, rl.Size):
            return rl.Size, (tuple(obj),)
        if type(obj) is bytes and not obj:  # PyTorch's safe loader refuses the usual `bytes()`
            return codecs.encode, ("", "latin1")
        return NotImplemented


def _reduce_tensor(tensor: Tensor) -> tuple:
    attributes = vocabulary.users_own(getattr(tensor, "__dict__", {}))
    hooks: OrderedDict = OrderedDict()  # the format has a place for them, which stays empty
    if isinstance(tensor, Parameter):
        wrapped = tensor.detach(), tensor.requires_grad, hooks
        if attributes:
            return vocabulary.rebuild_parameter_with_state, (*wrapped, attributes)
        return vocabulary.rebuild_parameter, wrapped
    data = vocabulary.TypedStorage(tensor.untyped_storage(), tensor.dtype)
    layout = tensor.storage_offset(), tuple(tensor.shape), tuple(tensor.stride())
    args = data, *layout, tensor.requires_grad, hooks
    if attributes or type(tensor) is not Tensor:
        typed = vocabulary.rebuild_tensor, type(tensor), args, attributes
        return vocabulary.rebuild_from_type, typed
    return vocabulary.rebuild_tensor, args
