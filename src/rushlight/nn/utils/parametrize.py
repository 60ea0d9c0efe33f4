"""Tensors of a module that are computed from other tensors each time they are read."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization",
    "remove_parametrizations", "type_before_parametrizations",
]  # fmt: skip

M = TypeVar("M", bound=Module)
_caches: list[dict[Module, Tensor]] = []


def _inverted(step: Module, value: Any) -> Any:
    """What `step` makes `value` from. Without a `right_inverse`, that is taken to be the value."""
    with rl.no_grad(), contextlib.suppress(NotImplementedError):
        return step.right_inverse(value) if hasattr(step, "right_inverse") else value
    return value


def _check_alike(what: str, found: object, wanted: Tensor) -> None:
    if not isinstance(found, Tensor) or (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        got = found._layout if isinstance(found, Tensor) else type(found).__name__
        raise ValueError(f"{what} must give a {wanted._layout} tensor, but gave {got}.")


class ParametrizationList(ModuleList):
    """The steps that make a tensor from `original`, or from `original0`, `original1` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        before, sources = original.detach(), self._sources_of(original)
        self.unsafe, self.is_tensor = unsafe, isinstance(sources, Tensor)
        self.ntensors = 1 if self.is_tensor else len(sources)
        for name, source in zip(self._names(), self._listed(sources), strict=True):
            if self.is_tensor:  # the same object, so that an optimizer which has it still works
                original.data, member = source.detach(), original
            elif isinstance(original, Parameter):
                member = Parameter(source.detach(), original.requires_grad)
            else:
                member = source
            if isinstance(member, Parameter):
                self.register_parameter(name, member)
            else:
                self.register_buffer(name, member)
        if not unsafe:
            _check_alike("A parametrization", self(), before)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _listed(self, sources: Any) -> list[Tensor]:
        listed = [sources] if self.is_tensor else sources
        if not isinstance(listed, Sequence) or not all(isinstance(x, Tensor) for x in listed):
            raise ValueError("right_inverse must give a tensor, or always as many tensors.")
        return list(listed)

    def _sources_of(self, value: Tensor) -> Any:
        for step in reversed(list(self)):
            value = _inverted(step, value)
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the steps give `value`."""
        for step in self:
            if not hasattr(step, "right_inverse"):
                raise RuntimeError(f"{type(step).__name__} has no right_inverse to assign through.")
        for name, source in zip(self._names(), self._listed(self._sources_of(value)), strict=True):
            getattr(self, name).data = source.detach()

    def forward(self) -> Tensor:
        values = [getattr(self, name) for name in self._names()]
        for step in self:
            values = [step(*values)]
        return values[0]


def _computed(name: str) -> property:
    def read(module: Any) -> Tensor:
        steps = module.parametrizations[name]
        if not _caches:
            return steps()
        if steps not in _caches[0]:
            _caches[0][steps] = steps()
        return _caches[0][steps]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module, protocol: int) -> Any:
    raise RuntimeError("A parametrized module cannot be pickled. Save its state_dict().")


def _copied(module: Module, memo: dict[int, Any]) -> Module:
    twin = memo[id(module)] = object.__new__(type(module))
    twin.__setstate__(copy.deepcopy(module.__getstate__(), memo))
    return twin


def _set_class(module: Any, plain: type) -> None:
    """Properties live in a class. Each change makes a new one, since copies share the last."""
    if module.parametrizations:
        members: dict[str, Any] = {name: _computed(name) for name in module.parametrizations}
        members |= {"__reduce_ex__": _refuse_pickling, "__deepcopy__": _copied}
        module.__class__ = type(f"Parametrized{plain.__name__}", (plain,), members)
    else:
        del module.parametrizations
        module.__class__ = plain


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or any, has a parametrization."""
    found = getattr(module, "parametrizations", None)
    if not isinstance(found, ModuleDict):
        return False
    return bool(found) if tensor_name is None else tensor_name in found


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was made as."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """From now on, reading the tensor gives `parametrization` of what it was.

    If that has a `right_inverse`, it makes the stored tensors from the present value, and from any
    that is assigned. Unless `unsafe`, the result must keep its shape and type.
    """
    owner: Any = module
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            _check_alike("A parametrization", parametrization(value), value)
            _check_alike("right_inverse", _inverted(parametrization, value), value)
        owner.parametrizations[tensor_name].append(parametrization)
        return module
    original = {**module._parameters, **module._buffers}.get(tensor_name)
    if original is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer '{tensor_name}'.")
    steps = ParametrizationList([parametrization], original, unsafe)
    plain = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        owner.parametrizations = ModuleDict()
    owner.parametrizations[tensor_name] = steps
    _set_class(module, plain)
    return module


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Make the tensor a plain one again, with its computed value or else its original one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"'{tensor_name}' of this {type(module).__name__} is not parametrized.")
    owner: Any = module
    steps, plain = owner.parametrizations[tensor_name], type_before_parametrizations(module)
    if steps.is_tensor:
        tensor = steps.original
        if leave_parametrized:
            tensor.data = steps().detach()
    elif leave_parametrized:
        tensor = steps()
        tensor = Parameter(tensor.detach()) if tensor.requires_grad else tensor
    else:
        raise ValueError(f"'{tensor_name}' is made from several tensors, so it has no original.")
    del owner.parametrizations[tensor_name]
    _set_class(module, plain)
    if isinstance(tensor, Parameter):
        module.register_parameter(tensor_name, tensor)
    else:
        module.register_buffer(tensor_name, tensor)
    return module


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within this, each parametrized tensor is computed only once."""
    _caches.append({})
    try:
        yield
    finally:
        _caches.pop()
