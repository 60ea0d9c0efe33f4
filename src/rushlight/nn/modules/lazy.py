"""The base class of layers that learn their sizes from their first input."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.hooks import RemovableHandle
from rushlight._engine.tensor.state import flush, using
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.placeholder import Placeholder

__all__ = ["LazyModule"]

_PENDING = "unconfigured"
"""The name of the placeholder for whatever parameters `configure` will make."""


class LazyModule(Module):
    """A module that makes its parameters, buffers and children in `configure(*inputs)`.

    That runs once, before the first `forward` and with its arguments. An optimizer that was made
    earlier trains the new parameters, and a state dict that was loaded earlier fills them.

    >>> from rushlight import nn, optim
    >>> class Scale(LazyModule):
    ...     def configure(self, x):
    ...         self.weight = nn.Parameter(rl.ones(x.shape[-1]))
    ...     def forward(self, x):
    ...         return x * self.weight
    >>> layer = Scale()
    >>> optimizer = optim.SGD(layer.parameters(), lr=0.5)
    >>> layer(rl.ones(2)).sum().backward()
    >>> optimizer.step()
    >>> layer.weight.tolist()
    [0.5, 0.5]
    """

    _is_open_ended: ClassVar[bool] = True
    """False if every tensor that `configure` makes has a placeholder of its own."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._early_state: dict[str, Any] | None = None
        self._first_call: RemovableHandle | None = self.register_forward_pre_hook(
            _before_first_call, with_kwargs=True
        )
        if self._is_open_ended:
            self._parameters[_PENDING] = Placeholder()

    def configure(self, *inputs: Any, **kwargs: Any) -> None:
        """Make what depends on the inputs. Gradient recording is off."""
        raise NotImplementedError(f"{type(self).__name__} is lazy, but defines no configure method")

    def has_uninitialized_params(self) -> bool:
        """Whether the module still waits for its first input."""
        return self._first_call is not None

    def _configured(self, make: Any, *args: Any, **kwargs: Any) -> None:
        """Call `make`, and go on as an ordinary module."""
        known = {*self.parameters(), *self.buffers()}
        flush()  # parameters get their values at once, whatever becomes of a compiled step
        with using(tape=None, transform=None, autocast=None, grad_enabled=False):
            make(*args, **kwargs)
            pending = self._parameters.pop(_PENDING, None)
            if isinstance(pending, Placeholder):
                self._take_over(pending, known)
            assert self._first_call
            self._first_call.remove()
            hooks = self._forward_pre_hooks, self._forward_hooks, self._compiled_call
            self._hooked = any((*hooks, self._backward_pre_hooks, self._backward_hooks))
            state, self._first_call, self._early_state = self._early_state, None, None
            if state:
                self._load_late(state)

    def _take_over(self, pending: Placeholder, known: set[Any]) -> None:
        """Give the new tensors what has happened to their placeholder."""
        dtype = None if pending.dtype is rl.get_default_dtype() else pending.dtype
        device = None if pending.device.type == "cpu" else pending.device

        def follow(x: Tensor) -> Tensor:
            return x if x in known else x.to(device, dtype if x.is_floating_point() else None)

        self._apply(follow)
        made = [(name, each) for name, each in self.named_parameters() if each not in known]
        for _, each in made:
            each.requires_grad_(each.requires_grad and pending.requires_grad)
        pending._make_way(made)

    def _load_late(self, state: dict[str, Any]) -> None:
        missing, unexpected = self.load_state_dict(state, strict=False)
        if unexpected or missing:
            warnings.warn(
                f"{type(self).__name__}: the state dict that was loaded before the first batch "
                f"has the unexpected keys {unexpected} and lacks {missing}.",
                stacklevel=2,
            )

    def _saved_tensors(self) -> dict[str, Tensor]:
        return {name: each for name, each in super()._saved_tensors().items() if name != _PENDING}

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        destination.update({prefix + name: x for name, x in (self._early_state or {}).items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """What has no place yet is kept until `configure` has made one."""
        if _PENDING in self._parameters:
            own = {x.removeprefix(prefix): v for x, v in state_dict.items() if x.startswith(prefix)}
            self._early_state = {
                name: each.detach().clone() if _is_plain_tensor(each) else each
                for name, each in own.items()
            }
            present = {*self._saved_tensors(), *self._modules, "_extra_state"}
            state_dict = {prefix + x: v for x, v in own.items() if x.partition(".")[0] in present}
        super()._load_from_state_dict(state_dict, prefix, *rest)


def _is_plain_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value, Placeholder)


def _before_first_call(module: LazyModule, args: Any, kwargs: Any) -> None:
    module._configured(module.configure, *args, **kwargs)
