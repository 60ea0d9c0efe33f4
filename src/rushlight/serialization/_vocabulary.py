"""The names by which PyTorch's pickles describe tensors, and what each of them means here.

The writer and the reader share one table. A file chooses the arguments of the `rebuild`
functions, so they trust none of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.parameter import Parameter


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


def rebuild_tensor(
    data: TypedStorage,
    offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool,
    hooks: object,  # always empty: hooks are not saved
    flags: dict[str, bool] | None = None,
) -> Tensor:
    """Make a view of `data`; `set_` checks that it stays inside the storage."""
    if flags:
        raise ValueError(f"a tensor has the flags {flags}; call resolve_neg() before saving it.")
    tensor = rl.empty(0, dtype=data.dtype, device="cpu").set_(data.storage, offset, size, stride)
    return tensor.requires_grad_() if requires_grad else tensor


def rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object) -> Tensor:
    """Wrap `data` as a parameter."""
    return Parameter(data, requires_grad)


def rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, hooks: object, attributes: dict[str, Any]
) -> Tensor:
    """Wrap `data` as a parameter that carries the user's attributes."""
    return _with_attributes(Parameter(data, requires_grad), attributes)


def rebuild_from_type(
    rebuild: Callable[..., Tensor], cls: type, args: tuple, attributes: dict[str, Any] | None
) -> Tensor:
    """Make a tensor of a subclass, or one that carries the user's attributes."""
    if rebuild is not rebuild_tensor or not issubclass(cls, Tensor):
        raise TypeError(f"found {cls!r} made by {rebuild!r} where a dense tensor was needed.")
    tensor = rebuild(*args)
    tensor.__class__ = cls
    return _with_attributes(tensor, attributes)


def users_own(attributes: dict[str, Any]) -> dict[str, Any]:
    """Drop the attributes that `Tensor` itself declares: a file neither holds nor sets those."""
    return {name: value for name, value in attributes.items() if not hasattr(Tensor, name)}


def _with_attributes(tensor: Tensor, attributes: dict[str, Any] | None) -> Tensor:
    if attributes:
        vars(tensor).update(users_own(attributes))
    return tensor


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
