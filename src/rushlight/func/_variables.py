"""A tensor for each trainable parameter of a model, with arithmetic on all of them at once."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn import Module

_Operation = Callable[[Any, Any], Any]


def _binary(operation: _Operation, reflected: bool = False) -> Callable[..., Variables]:
    def method(self: Variables, other: Any) -> Variables:
        pairs = self._paired(other)
        return self._holding(operation(b, a) if reflected else operation(a, b) for a, b in pairs)

    return method


def _in_place(operation: _Operation) -> Callable[..., Variables]:
    @rl.no_grad()
    def method(self: Variables, other: Any) -> Variables:
        for own, theirs in self._paired(other):
            operation(own, theirs)
        return self

    return method


class Variables:
    """Tensors that are reached as a model's parameters are: `v.layer1.weight`, `v[0].bias`.

    `+`, `-`, `*`, `/` and `**` take a number, a tensor or the variables of a like model. Their
    in-place forms record no gradients. Iterating gives each parameter with its tensor here.
    """

    __slots__ = ("_paths", "_tensors")

    def __init__(self, paths: Mapping[str, Tensor], tensors: Mapping[Tensor, Tensor]) -> None:
        """`paths` leads from dotted names to parameters, and `tensors` on from each parameter."""
        self._paths, self._tensors = paths, tensors

    def _tree_parts(self) -> tuple[dict[str, Tensor], Any]:
        return dict(self.named_parameters()), self._holding

    def _holding(self, tensors: Iterable[Tensor]) -> Variables:
        return Variables(self._paths, dict(zip(self._tensors, tensors, strict=True)))

    def _paired(self, other: Any) -> list[tuple[Tensor, Any]]:
        if not isinstance(other, Variables):
            return [(each, other) for each in self._tensors.values()]
        own, theirs = dict(self.named_parameters()), dict(other.named_parameters())
        if unmatched := sorted(own.keys() ^ theirs.keys()):
            raise ValueError(f"The variables are of different models: only one has {unmatched}.")
        return [(each, theirs[name]) for name, each in own.items()]

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Each tensor with the dotted name of its parameter; a shared one comes once."""
        names = {param: name for name, param in reversed(list(self._paths.items()))}
        return ((names[param], each) for param, each in self._tensors.items())

    def parameters(self) -> Iterator[Tensor]:
        """The tensors, in the order of the model's `parameters()`."""
        return iter(self._tensors.values())

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return iter(self._tensors.items())

    def __len__(self) -> int:
        return len(self._tensors)

    def __getitem__(self, path: str | int) -> Any:
        if (param := self._paths.get(str(path))) is not None:
            return self._tensors[param]
        prefix = f"{path}."
        below = {x.removeprefix(prefix): p for x, p in self._paths.items() if x.startswith(prefix)}
        if not below:
            raise KeyError(f"No trainable parameter is at or below {path!r}: {list(self._paths)}")
        return Variables(below, {param: self._tensors[param] for param in below.values()})

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__:  # not set yet, as while being copied
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __setitem__(self, path: str | int, value: Any) -> None:
        """Overwrite elements, so that `v.layer1 -= step` works as `v -= step` does."""
        with rl.no_grad():
            part = self[path]
            for own, given in part._paired(value) if type(part) is Variables else [(part, value)]:
                if own is not given:
                    own.copy_(given)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            object.__setattr__(self, name, value)
        else:
            self[name] = value

    def __neg__(self) -> Variables:
        return self._holding(-each for each in self.parameters())

    __array_ufunc__ = None  # so that a NumPy number leaves its product with these to them
    __add__, __radd__ = _binary(operator.add), _binary(operator.add, reflected=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, reflected=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, reflected=True)
    __truediv__, __pow__ = _binary(operator.truediv), _binary(operator.pow)
    __rtruediv__ = _binary(operator.truediv, reflected=True)
    __iadd__, __isub__ = _in_place(operator.iadd), _in_place(operator.isub)
    __imul__, __itruediv__ = _in_place(operator.imul), _in_place(operator.itruediv)

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}: {each._layout}" for name, each in self.named_parameters())
        return f"Variables({listed})"


def variables(model: Module) -> Variables:
    """The model's trainable parameters themselves, so that `v -= lr * grads` changes the model.

    >>> from rushlight import nn
    >>> model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2, affine=False))
    >>> v = variables(model)
    >>> v
    Variables(0.weight: float32[2, 3], 0.bias: float32[2])
    >>> v *= 0
    >>> model[0].bias.abs().tolist()
    [0.0, 0.0]
    """
    if not isinstance(model, Module):
        raise TypeError(f"variables: needs a Module, but got {type(model).__name__}.")
    paths = {x: p for x, p in model.named_parameters(remove_duplicate=False) if p.requires_grad}
    return Variables(paths, {param: param for param in paths.values()})
