"""The names by which PyTorch's pickles describe tensors, and what each of them means here.

The writer and the reader share one table. A file chooses the arguments of the `rebuild`
functions, so they trust none of them.
"""

import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.parameter import Parameter

_MOST_DIMENSIONS, _MOST_ELEMENTS = 64, 1 << 59  # so that any count of bytes fits 63 bits
IF_TRUSTED = "If you trust the file, pass weights_only=False, which lets it run any code."
_REMEDY = "From PyTorch, save a state_dict() of dense tensors with real, integer or boolean dtypes."


@dataclass(frozen=True)
class StorageType:
    """Stands for one of PyTorch's classes such as `FloatStorage`."""

    name: str
    dtype: rl.dtype


@dataclass(frozen=True)
class TypedStorage:
    """A storage and the type of its elements, which is how a file gives a tensor its dtype."""

    storage: rl.UntypedStorage
    dtype: rl.dtype


STORAGE_TYPES = {
    dtype: StorageType(f"torch.{prefix}Storage", dtype)
    for prefix, dtype in {
        "Bool": rl.bool,
        "Byte": rl.uint8,
        "Char": rl.int8,
        "Short": rl.int16,
        "Int": rl.int32,
        "Long": rl.int64,
        "Half": rl.float16,
        "BFloat16": rl.bfloat16,
        "Float": rl.float32,
        "Double": rl.float64,
    }.items()
}


class Reference(NamedTuple):
    """How a pickle points to a storage. One of bare bytes has no dtype."""

    key: str
    location: str
    dtype: rl.dtype | None
    count: int  # type: ignore[assignment]

    @classmethod
    def parse(cls, fields: object) -> "Reference":
        match fields if type(fields) is tuple and len(fields) <= 6 else None:
            case (str("storage"), kind, str(key), str(location), int(count), *view) if (
                (isinstance(kind, StorageType) or kind is rl.UntypedStorage)
                and len(key) + len(location) < 256
                and are_extents((count,))
                and all(each is None for each in view)
            ):
                return cls(key, location, getattr(kind, "dtype", None), count)
        raise ValueError(f"it is damaged, or refers to something other than a storage. {_REMEDY}")

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize if self.dtype else 1

    @property
    def nbytes(self) -> int:
        return self.count * self.itemsize


def are_extents(values: object) -> bool:
    """Whether `values` could be the shape or the strides of a tensor."""
    return (
        isinstance(values, tuple)
        and len(values) <= _MOST_DIMENSIONS
        and all(type(value) is int and 0 <= value < _MOST_ELEMENTS for value in values)
    )


def rebuild_tensor(
    data: TypedStorage,
    offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool = False,
    hooks: object = None,  # always empty: hooks are not saved
    flags: dict[str, bool] | None = None,
) -> Tensor:
    """Make a view of `data`; `set_` checks that it stays inside the storage."""
    if not (
        isinstance(data, TypedStorage)
        and all(map(are_extents, ((offset,), size, stride)))
        and math.prod(filter(None, size)) < _MOST_ELEMENTS
        and type(requires_grad) is bool
    ):
        raise ValueError("it is damaged: a tensor's description is not valid.")
    if flags is not None and (type(flags) is not dict or flags):
        raise ValueError("a tensor is lazily negated; call resolve_neg() before saving it.")
    tensor = rl.empty(0, dtype=data.dtype, device=data.storage.device)
    tensor.set_(data.storage, offset, size, stride)
    return tensor.requires_grad_() if requires_grad else tensor


def rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object) -> Tensor:
    """Wrap `data` as a parameter."""
    if not isinstance(data, Tensor) or type(requires_grad) is not bool:
        raise ValueError("it is damaged: a parameter's description is not valid.")
    return Parameter(data, requires_grad)


def rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, hooks: object, attributes: dict[str, Any]
) -> Tensor:
    """Wrap `data` as a parameter that carries the user's attributes."""
    return _with_attributes(rebuild_parameter(data, requires_grad, hooks), attributes)


def rebuild_from_type(
    rebuild: Callable[..., Tensor], cls: type, args: tuple, attributes: dict[str, Any] | None
) -> Tensor:
    """Make a tensor of a subclass, or one that carries the user's attributes."""
    if rebuild is not rebuild_tensor or not issubclass(cls, Tensor) or type(args) is not tuple:
        raise TypeError(f"it holds a kind of tensor that rushlight cannot rebuild. {_REMEDY}")
    tensor = rebuild(*args)
    tensor.__class__ = cls
    return _with_attributes(tensor, attributes)


def users_own(attributes: dict[str, Any]) -> dict[str, Any]:
    """Drop the attributes that `Tensor` itself declares: a file neither holds nor sets those."""
    return {name: value for name, value in attributes.items() if not hasattr(Tensor, name)}


def _with_attributes(tensor: Tensor, attributes: dict[str, Any] | None) -> Tensor:
    if attributes is not None:
        vars(tensor).update(users_own(attributes))
    return tensor


REBUILDERS = rebuild_tensor, rebuild_parameter, rebuild_parameter_with_state, rebuild_from_type
TORCH_NAMES: dict[str, Any] = {
    "torch._utils._rebuild_tensor_v2": rebuild_tensor,
    "torch._utils._rebuild_parameter": rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": rebuild_parameter_with_state,
    "torch._tensor._rebuild_from_type_v2": rebuild_from_type,
    "torch.Tensor": Tensor,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.Size": rl.Size,
    "torch.device": rl.device,
    "torch.storage.UntypedStorage": rl.UntypedStorage,
    **{f"torch.{dtype.name}": dtype for dtype in STORAGE_TYPES},
    **{kind.name: kind for kind in STORAGE_TYPES.values()},
}
_READ_ONLY_NAMES = {
    "torch._utils._rebuild_tensor": rebuild_tensor,
    "torch.torch_version.TorchVersion": str,
}


def is_torch(module: str) -> bool:
    """Whether a module is part of PyTorch."""
    return module.partition(".")[0] == "torch"


def torch_name(name: str) -> Any:
    """What stands for one of PyTorch's dotted names."""
    if found := TORCH_NAMES.get(name) or _READ_ONLY_NAMES.get(name):
        return found
    raise pickle.UnpicklingError(f"it needs {name}, which rushlight cannot rebuild. {_REMEDY}")
