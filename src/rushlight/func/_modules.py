"""Modules as functions of their parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.func._variables import Variables
from rushlight.nn import Module

State = Mapping[str, Tensor] | Variables


@contextlib.contextmanager
def substituted(module: Module, tensors: Mapping[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    """Put `tensors` at their dotted names for a while. Yields a dictionary of what ends there."""
    places, latest = [], dict(tensors)
    for name in tensors:
        path, _, member = name.rpartition(".")
        owner = module.get_submodule(path)
        homes: list[dict[str, Any]] = [owner._parameters, owner._buffers, vars(owner)]
        if (home := next((each for each in homes if member in each), None)) is not None:
            places.append((name, home, member, home[member]))
    try:
        for name, home, member, _ in places:
            home[member] = tensors[name]
        yield latest
        latest.update({name: home[member] for name, home, member, _ in places})
    finally:
        for _, home, member, original in places:
            home[member] = original


def _merged(given: State | Sequence[State]) -> dict[str, Tensor]:
    merged: dict[str, Any] = {}
    for each in given if isinstance(given, (tuple, list)) else [given]:
        if not isinstance(each, (Mapping, Variables)):
            raise ValueError(
                f"functional_call: needs a dictionary of tensors or a sequence of those, but got "
                f"{type(each).__name__}."
            )
        for name, tensor in each.named_parameters() if type(each) is Variables else each.items():
            if name in merged:
                raise ValueError(f"functional_call: {name!r} is in several of the dictionaries.")
            if not isinstance(tensor, Tensor | None):
                raise TypeError(f"functional_call: {name!r} is a {type(tensor).__name__}.")
            merged[name] = tensor
    return merged


def _tied(own: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`given`, under every name of each tensor that it replaces."""
    chosen: dict[Tensor, Tensor] = {}
    for name, tensor in given.items():
        if name in own and chosen.setdefault(own[name], tensor) is not tensor:
            raise ValueError(
                f"functional_call: {name!r} is tied to another name that got another tensor. "
                f"Give one of them, or pass tie_weights=False."
            )
    return {**given, **{name: chosen[each] for name, each in own.items() if each in chosen}}


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: State | Sequence[State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call `module` with other tensors in place of the parameters and buffers that are named.

    With `tie_weights`, a tensor that has several names is replaced under all of them. With
    `strict`, the names must be exactly the module's.

    >>> from rushlight import nn
    >>> functional_call(nn.Linear(2, 1, bias=False), {"weight": rl.ones(1, 2)}, rl.ones(2))
    tensor([2.])
    """
    given = _merged(parameter_and_buffer_dicts)
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    tensors = _tied(own, given) if tie_weights else given
    if strict and tensors.keys() != own.keys():
        extra, missing = sorted(tensors.keys() - own.keys()), sorted(own.keys() - tensors.keys())
        raise RuntimeError(
            f"functional_call: strict=True, but got the unexpected keys {extra} and not {missing}."
        )
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    with substituted(module, tensors) as latest:
        result = module(*args, **kwargs or {})
    if isinstance(parameter_and_buffer_dicts, dict):  # the module may have assigned to a buffer
        parameter_and_buffer_dicts.update({name: latest[name] for name in given})
    return result


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like models, stacked as new leaves for `vmap` to map."""
    if len({(type(each), each.training) for each in models}) != 1:
        raise RuntimeError(
            "stack_module_state: needs at least one model, all of one class and all in training "
            "mode or all in evaluation mode."
        )

    def stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        found = {}
        for name in states[0]:
            tensors = [each[name] for each in states]
            if len({each.requires_grad for each in tensors}) > 1:
                raise RuntimeError(f"stack_module_state: {name} is frozen in only some models.")
            found[name] = rl.stack(tensors).detach().requires_grad_(tensors[0].requires_grad)
        return found

    return (
        stacked([dict(each.named_parameters()) for each in models]),
        stacked([dict(each.named_buffers()) for each in models]),
    )
