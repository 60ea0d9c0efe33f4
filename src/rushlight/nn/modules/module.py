"""The base class of every layer and model."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.history import fill_grad_with_zeros
from rushlight.nn.modules.arguments import Device, DType, new_parameter
from rushlight.nn.modules.conversion import Conversion
from rushlight.nn.modules.hooks import Hookable, call_with_hooks
from rushlight.nn.modules.registry import Registry
from rushlight.nn.modules.state import Stateful
from rushlight.nn.parameter import Buffer, Parameter

__all__ = ["Module"]

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOK_TABLES = (
    "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks",
    "_state_dict_pre_hooks", "_state_dict_hooks", "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)  # fmt: skip


class Module(Conversion, Stateful, Hookable):
    """A computation with state. Subclasses define `forward` and are called like functions.

    Parameters and modules that are assigned as attributes are registered, which is how
    `parameters()`, `state_dict()`, `to()` and `train()` reach them.
    """

    training: bool
    _compiled_call: Callable[..., Any] | None = None

    _shown_bare: ClassVar[tuple[str, ...]] = ()  # attributes whose values open the repr
    _shown: ClassVar[tuple[str, ...]] = ()  # those that follow, with their names
    _shown_unless: ClassVar[Mapping[str, object]] = {}  # and these, when they differ from the value

    def __init__(self) -> None:
        attributes = self.__dict__
        attributes.update(training=True, _hooked=False, _non_persistent_buffers_set=set())
        attributes.update({name: Registry(self, {}) for name in _REGISTRIES})
        attributes.update({name: OrderedDict() for name in _HOOK_TABLES})

    def forward(self, *input: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself, so that hooks run too."""
        raise NotImplementedError(f"{type(self).__name__} is called, but defines no forward method")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._hooked:
            return (self._compiled_call or call_with_hooks)(self, args, kwargs)
        if kwargs:
            return self.forward(*args, **kwargs)
        return self.forward(*args)  # spares a copy of the empty dictionary

    def compile(self, **options: Any) -> None:
        """Make calls of this module itself as fast as those of `rushlight.compile(module)`."""
        self._hooked, self._compiled_call = True, rl.compile(call_with_hooks, **options)

    # Registration

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name and stays out of the state dict."""
        self._check_member("_parameters", name, param, Parameter)
        if param is not None and param.grad_fn is not None:
            raise ValueError(f"parameter '{name}' is a computed tensor, but must be a leaf")
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. It is in the state dict if `persistent`."""
        self._check_member("_buffers", name, tensor, Tensor)
        self._buffers[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module under `name`."""
        self._check_member("_modules", name, module, Module)
        self._modules[name] = module

    register_module = add_module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at a dotted path. If `strict`, there must be one already."""
        if not target or not isinstance(module, Module):
            raise ValueError(
                f"set_submodule: needs a path and a Module, not {target!r}, {module!r}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def _optional_parameter(
        self, name: str, wanted: bool, shape: tuple[int, ...], device: Device, dtype: DType
    ) -> None:
        self.register_parameter(name, new_parameter(shape, device, dtype) if wanted else None)

    def _registry(self, registry: str, name: str) -> dict[str, Any]:
        entries: dict[str, Any] | None = self.__dict__.get(registry)
        if entries is None:
            raise AttributeError(
                f"{type(self).__name__} sets '{name}' too early; call super().__init__() first"
            )
        return entries

    def _check_member(self, registry: str, name: str, value: object, kind: type) -> None:
        entries = self._registry(registry, name)
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member's name must be non-empty and free of dots, not {name!r}")
        if name not in entries and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute '{name}'")
        _check_kind(name, value, kind)

    def _forget(self, name: str, keep: str = "") -> None:
        """Remove `name` from the attributes and from every registry but `keep`."""
        for registry in _REGISTRIES:
            if registry != keep:
                self.__dict__[registry].pop(name, None)
        self._non_persistent_buffers_set.discard(name)
        self.__dict__.pop(name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = self.__dict__
        if isinstance(value, Parameter) or name in attributes.get("_parameters", ()):
            self._registry("_parameters", name)
            _check_kind(name, value, Parameter)
            self._forget(name, keep="_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in attributes.get("_modules", ()):
            children = self._registry("_modules", name)
            _check_kind(name, value, Module)
            self._forget(name, keep="_modules")
            children[name] = value
        elif isinstance(value, Buffer):
            self._registry("_buffers", name)
            self._forget(name, keep="_buffers")
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_buffers", ()):
            _check_kind(name, value, Tensor)
            self._buffers[name] = value
        elif name in _REGISTRIES:
            for member in attributes.get(name, ()):
                attributes.pop(member, None)
            attributes[name] = Registry(self, value)
        else:
            object.__setattr__(self, name, value)

    if not TYPE_CHECKING:  # or a type checker would accept any misspelt attribute

        def __getattr__(self, name: str) -> Any:
            """Members are found without this, but wrappers call it through `super()`."""
            if any(name in self.__dict__.get(registry, ()) for registry in _REGISTRIES):
                return self.__dict__[name]
            raise AttributeError(
                f"'{type(self).__name__}' object has no attribute '{name}'", name=name, obj=self
            )

    def __delattr__(self, name: str) -> None:
        if any(name in self.__dict__.get(registry, ()) for registry in _REGISTRIES):
            self._forget(name)
        else:
            object.__delattr__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        state.pop("_compiled_call", None)
        for registry in _REGISTRIES:
            state[registry] = dict(state[registry])
            for member in state[registry]:
                state.pop(member, None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_hooked" not in state and any(state.get(name) for name in _HOOK_TABLES):
            raise RuntimeError(  # only PyTorch's state lacks the flag, and its hooks differ
                f"a {type(self).__name__} has PyTorch's hooks. Remove them, or save a state_dict()."
            )
        self.__dict__.update({"_hooked": False} | state)
        self.__dict__.update({name: Registry(self, state[name]) for name in _REGISTRIES})

    # Training

    def train(self, mode: bool = True) -> Self:
        """Switch dropout, batch norm and the like to training (or evaluation) behaviour."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switch to evaluation behaviour: `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze or freeze every parameter."""
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        for param in self.parameters():
            if set_to_none:
                param.grad = None
            else:
                fill_grad_with_zeros(param)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """Describe the module's own settings for its repr."""
        changed = [
            name for name, usual in self._shown_unless.items() if getattr(self, name) != usual
        ]
        bare = [str(getattr(self, name)) for name in self._shown_bare]
        named = [f"{name}={getattr(self, name)}" for name in (*self._shown, *changed)]
        return ", ".join(bare + named)

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        own, children = self.extra_repr(), self._child_reprs()
        if not children and "\n" not in own:
            return f"{self._get_name()}({own})"
        body = "\n".join([own, *children] if own else children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


def _check_kind(name: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"'{name}' must be a {kind.__name__} or None, not {type(value).__name__}")
