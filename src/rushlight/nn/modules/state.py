"""The methods of `Module` that gather and restore its state dict."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, ClassVar

from rushlight._engine.api import Tensor
from rushlight._engine.tensor.hooks import Hooks, RemovableHandle, register
from rushlight.nn.modules.hooks import Hook
from rushlight.nn.modules.loading import EXTRA_STATE, IncompatibleKeys, load_tensor, load_tree
from rushlight.nn.modules.tree import Tree


class Stateful(Tree):
    """A part of `Module`."""

    _non_persistent_buffers_set: set[str]
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks
    _version: ClassVar[int] = 1  # of the layer's state dict layout

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Map dotted names to parameters and persistent buffers, sharing their memory."""
        state: Any = destination
        if state is None:
            state = OrderedDict()
            state._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(state, "_metadata"):
            state._metadata[prefix[:-1]] = metadata
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            if hook(self, state, prefix, metadata) is not None:
                raise RuntimeError(
                    "a state_dict post-hook must change the state in place, and return None"
                )
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in saved values, or with `assign` adopt the saved tensors themselves.

        Missing and unexpected keys are an error if `strict`, and are returned otherwise.
        """
        return load_tree(self, state_dict, strict, assign)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before this module's state is gathered."""
        return register(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, metadata)` once its state is gathered."""
        return register(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Before loading, call `hook(module, ...)` with `_load_from_state_dict`'s arguments."""
        return register(self._load_state_dict_pre_hooks, hook)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """After loading, call `hook(module, incompatible_keys)`, which may edit the lists."""
        return register(self._load_state_dict_post_hooks, hook)

    def _saved_tensors(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in (*self._parameters.items(), *self._buffers.items())
            if tensor is not None and name not in self._non_persistent_buffers_set
        }

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in self._saved_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if hasattr(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own tensors. Subclasses override it to read older layouts."""
        reports = missing_keys, unexpected_keys, error_msgs
        for hook in self._load_state_dict_pre_hooks.values():
            hook(self, state_dict, prefix, local_metadata, strict, *reports)
        names = list(self._saved_tensors())
        set_extra_state = getattr(self, "set_extra_state", None)
        if set_extra_state is not None:
            names.append(EXTRA_STATE)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in names:
            key = prefix + name
            if key not in state_dict:
                if strict:
                    missing_keys.append(key)
            elif set_extra_state is not None and name == EXTRA_STATE:
                set_extra_state(state_dict[key])
            elif error := load_tensor(self, name, key, state_dict[key], assign):
                error_msgs.append(error)
        for key in state_dict if strict else ():
            head, dot, _ = key.removeprefix(prefix).partition(".")
            known = self._modules.get(head) is not None if dot else head in names
            if key.startswith(prefix) and not known:
                unexpected_keys.append(key)
