"""The base class of optimizers: parameter groups, state, and the loop over parameters."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.history import fill_grad_with_zeros
from rushlight._engine.tensor.state import local

Group = dict[str, Any]
State = dict[str, Any]
Pairs = list[tuple[Tensor, Tensor]]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]


class Optimizer:
    """Updates parameters from their gradients.

    `params` holds tensors, named tensors, or groups: dictionaries with "params" and any settings
    that differ from `defaults`. A subclass defines `_update` for one group, or its own `step`.
    """

    _places: Mapping[int, tuple[int, int]] = MappingProxyType({})
    """By a parameter's id, the group and the position in it where it was last seen."""
    _early_state: dict[str, Any] | None = None
    """A state dict that waits for lazy modules to make the parameters that it is about."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if isinstance(params, Tensor):
            raise TypeError(f"{name}: got one tensor, but needs an iterable of them; pass [tensor]")
        self.defaults = defaults
        self.state: defaultdict[Tensor, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError(f"{name}: got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param._grad = None
                else:
                    fill_grad_with_zeros(param)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure` runs first; its loss is returned."""
        loss = None
        if closure is not None:
            with rl.enable_grad():
                loss = closure()
        state = local.state  # `no_grad` by hand, since a small model's step feels its cost
        was_enabled, state.grad_enabled = state.grad_enabled, False
        try:
            for group in self.param_groups:
                self._update([(x, x._grad) for x in group["params"] if x._grad is not None], group)
        finally:
            state.grad_enabled = was_enabled
        return loss

    def update(
        self, param: Tensor | Iterable[tuple[Tensor, Tensor]], grad: Tensor | None = None
    ) -> None:
        """Step one parameter by `grad`, or each parameter of some (parameter, gradient) pairs.

        `autograd.gradients` and `func.value_and_grad` give such pairs. `.grad` plays no part.
        """
        if isinstance(param, Tensor):
            self._update_pairs([(param, grad)])
        elif grad is not None:
            raise TypeError(f"update: needs a tensor before a gradient, not {type(param).__name__}")
        elif isinstance(param, Iterator):  # so that each gradient is freed before the next is made
            for pair in param:
                self._update_pairs([pair])
        else:
            self._update_pairs(list(param))

    def _update_pairs(self, pairs: Sequence[Any]) -> None:
        by_group: dict[int, Pairs] = {}
        for pair in pairs:
            _check_pair(pair)
            by_group.setdefault(self._group_number(pair[0]), []).append(pair)
        if type(self).step is not Optimizer.step:
            self._step_with(dict(pairs))
            return
        with rl.no_grad():
            for number, own in by_group.items():
                self._update(own, self.param_groups[number])

    def _step_with(self, grads: dict[Tensor, Tensor]) -> None:
        """A subclass's own `step` knows only `.grad`, so it is shown these there and no others."""
        before = {param: param._grad for param in self._all_parameters()}
        try:
            for param in before:
                param._grad = grads.get(param)
            self.step()
        finally:
            for param, grad in before.items():
                param._grad = grad

    def _group_number(self, param: Tensor) -> int:
        """Users edit `param_groups`, so a remembered place is checked before it is believed."""
        groups = self.param_groups
        with contextlib.suppress(LookupError):
            number, at = self._places[id(param)]
            if groups[number]["params"][at] is param:
                return number
        self._places = {
            id(each): (number, at)
            for number, group in enumerate(groups)
            for at, each in enumerate(group["params"])
        }
        if id(param) not in self._places:
            raise ValueError(
                f"update: this {type(self).__name__} does not hold the {param._layout} tensor. To "
                f"leave such tensors out, pass inputs= to autograd.gradients."
            )
        return self._places[id(param)][0]

    def _replace_parameter(self, old: Tensor, named: Sequence[tuple[str, Tensor]]) -> None:
        """A lazy module has made the parameters for which `old` stood."""
        held = set(self._all_parameters())
        if old in held:
            group = self.param_groups[self._group_number(old)]
            at, new = self._places[id(old)][1], [each for each in named if each[1] not in held]
            group["params"][at : at + 1] = [param for _, param in new]
            if names := group.get("param_names"):
                prefix = "".join(names[at].rpartition(".")[:2])
                names[at : at + 1] = [prefix + name for name, _ in new]
            if len(new) == 1 and old in self.state:
                self.state[new[0][1]] = self.state.pop(old)
            self._await_placeholders()
            if self._early_state:
                self.load_state_dict(self._early_state)

    def _await_placeholders(self) -> None:
        for param in filter(is_placeholder, self._all_parameters()):
            vars(param)["_optimizers"].add(self)

    def _update(self, pairs: Pairs, group: Group) -> None:
        """Move parameters of one group, each by its gradient. Gradient recording is off."""
        raise NotImplementedError(f"{type(self).__name__} defines neither step nor _update")

    def add_param_group(self, param_group: Group) -> None:
        """Start to optimize more parameters, with settings of their own."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError(
                "parameters came as a set, but state dicts need a fixed order; use a list"
            )
        entries = [params] if isinstance(params, Tensor) else list(params)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        tensors = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        self._check_new_parameters(tensors, names)
        param_group["params"] = tensors
        if names:
            param_group["param_names"] = names
        for key, default in self.defaults.items():
            param_group.setdefault(key, default)
        self.param_groups.append(param_group)
        self._await_placeholders()

    def _check_new_parameters(self, tensors: list[Any], names: list[str]) -> None:
        name = type(self).__name__
        for tensor in tensors:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{name}: a parameter is a {type(tensor).__name__}, not a tensor")
            if not (tensor.is_leaf or tensor.retains_grad):
                raise ValueError(f"{name}: a parameter is a computed tensor, but must be a leaf")
        groups = self.param_groups
        if 0 < len(names) < len(tensors) or (
            groups and ("param_names" in groups[0]) != bool(names)
        ):
            raise ValueError(f"{name}: some parameters have names; name all of them or none")
        new = set(map(id, tensors))
        if any(id(param) in new for param in self._all_parameters()):
            raise ValueError(f"{name}: a parameter is in two groups, but may be in only one")
        if len(new) < len(tensors):
            warnings.warn(f"{name}: a parameter is listed twice and will move twice", stacklevel=4)

    def _all_parameters(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """Return the state and the groups' settings, with each parameter as its number."""
        if self._early_state:
            return self._early_state
        numbers: dict[int, int] = {}
        for number, param in enumerate(self._all_parameters()):
            numbers.setdefault(id(param), number)
        return {
            "state": {numbers.get(id(key), key): state for key, state in self.state.items()},
            "param_groups": [
                {key: value for key, value in group.items() if key != "params"}
                | {"params": [numbers[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a copy of saved state and settings. Parameters are matched by their order."""
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        self._early_state = None
        if saved_sizes != sizes:
            if any(map(is_placeholder, self._all_parameters())):
                self._early_state = copy.deepcopy(state_dict)
                return
            raise ValueError(
                f"load_state_dict: the saved groups have {saved_sizes} parameters, "
                f"but this optimizer's have {sizes}"
            )
        owners: dict[int, Tensor] = {}
        for saved, group in zip(saved_groups, self.param_groups, strict=True):
            owners.update(zip(saved["params"], group["params"], strict=True))
            saved["params"] = group["params"]
            if "param_names" in group:
                saved.setdefault("param_names", group["param_names"])
            for key, default in self.defaults.items():  # settings newer than the checkpoint
                saved.setdefault(key, default)
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in owners:
                state[owners[key]] = _copy_for(owners[key], value)
            else:
                state[key] = value
        self.__setstate__({"state": state, "param_groups": saved_groups})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._await_placeholders()

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for i, group in enumerate(self.param_groups):
            lines += [""] * (i > 0) + [f"Parameter Group {i}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def is_placeholder(param: Tensor) -> bool:
    """Whether `param` belongs to a lazy layer, and has no shape yet."""
    return hasattr(param, "_optimizers")


def _check_pair(pair: Any) -> None:
    if not (type(pair) is tuple and len(pair) == 2 and all(map(rl.is_tensor, pair))):
        raise TypeError(
            "update: needs a parameter and its gradient, or an iterable of such pairs, as from "
            "autograd.gradients(loss) or func.value_and_grad(f)(model)."
        )
    param, grad = pair
    if grad.shape != param.shape or grad.dtype is not param.dtype:
        raise RuntimeError(f"update: a {param._layout} parameter got a {grad._layout} gradient.")


def _copy_for(param: Tensor, value: Any, key: object = None) -> Any:
    """Copy saved state to the device and the precision of its parameter."""
    if isinstance(value, Tensor):
        follows = key != "step" and value.is_floating_point() and param.is_floating_point()
        dtype = param.dtype if follows else value.dtype
        return value.detach().to(device=param.device, dtype=dtype).clone()
    if isinstance(value, dict):
        return {name: _copy_for(param, item, name) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copy_for(param, item) for item in value)
    return value
