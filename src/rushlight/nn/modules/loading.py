"""Copying a state dict into a tree of modules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.parameter import Parameter

if TYPE_CHECKING:
    from rushlight.nn.modules.state import Stateful

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The keys that a module needed and did not get, and those it had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"_IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


def load_tree(
    root: Stateful, state: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Offer every module under `root` its part of `state`, then report all faults at once."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: got a {type(state).__name__}, but needs a dictionary")
    metadata = getattr(state, "_metadata", None) or {}
    keys = IncompatibleKeys([], [])
    errors: list[str] = []

    def visit(module: Stateful, part: dict[str, Any], prefix: str) -> None:
        local = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(part, prefix, local, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                visit(child, {k: v for k, v in part.items() if k.startswith(inner)}, inner)
        for hook in module._load_state_dict_post_hooks.values():
            hook(module, keys)

    visit(root, dict(state), "")
    if strict:
        for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {listed}.")
    if errors:
        heading = f"load_state_dict: the state does not fit this {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *errors]))
    return keys


def load_tensor(module: Stateful, name: str, key: str, value: object, assign: bool) -> str | None:
    """Give the parameter or buffer `name` the saved `value`, or say why it does not fit."""
    target = getattr(module, name)
    if not isinstance(value, Tensor):
        return f"{key} is a {type(value).__name__}, but a tensor is needed."
    if target.ndim == 0 and value.shape == (1,):  # early checkpoints had no 0-d tensors
        value = value[0]
    if value.shape != target.shape:
        return (
            f"size mismatch for {key}: the saved tensor is {tuple(value.shape)}, "
            f"but the model's is {tuple(target.shape)}."
        )
    if not assign:
        with rl.no_grad():
            target.copy_(value)
    elif isinstance(target, Parameter):
        kept = value if isinstance(value, Parameter) else Parameter(value, requires_grad=False)
        setattr(module, name, kept.requires_grad_(target.requires_grad))
    else:
        setattr(module, name, value)
    return None
