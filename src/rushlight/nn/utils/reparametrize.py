"""Weights that are recomputed from other parameters before each call of their module."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn.parameter import Parameter

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

M = TypeVar("M", bound="Module")


class _DerivedWeight:
    """A forward pre-hook that sets the attribute `name` from the members `name + suffix`."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    def compute(self, *sources: Tensor, training: bool) -> Tensor:
        raise NotImplementedError

    def weight(self, module: Module, training: bool) -> Tensor:
        sources = (getattr(module, self.name + suffix) for suffix in self.suffixes)
        return self.compute(*sources, training=training)

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.weight(module, module.training))

    def replace_parameter(self, module: Module, first_value: Tensor) -> None:
        delattr(module, self.name)
        setattr(module, self.name, first_value)
        module.register_forward_pre_hook(self)

    @classmethod
    def remove(cls, module: Module, name: str) -> None:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = hook.weight(module, training=False).detach()
                for suffix in hook.suffixes:
                    delattr(module, name + suffix)
                setattr(module, name, Parameter(weight))
                del module._forward_pre_hooks[key]
                return
        raise ValueError(f"'{name}' of this {type(module).__name__} has no {cls.__name__}")


def _parameter(module: Module, name: str) -> Parameter:
    weight = getattr(module, name)
    if not isinstance(weight, Parameter):
        raise RuntimeError(
            f"'{name}' of this {type(module).__name__} is a {type(weight).__name__}, but must be "
            "a Parameter. Is it normalised already?"
        )
    return weight


class WeightNorm(_DerivedWeight):
    """The hook that `weight_norm` installs."""

    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.dim = -1 if dim is None else dim

    def lengths(self, weight: Tensor) -> Tensor:
        if self.dim == -1:  # as in PyTorch, this means the whole tensor and not its last axis
            return weight.norm()
        kept = range(weight.ndim)[self.dim]
        others = [axis for axis in range(weight.ndim) if axis != kept]
        return weight.norm(2, others, keepdim=True) if others else weight.abs()

    def compute(self, *sources: Tensor, training: bool) -> Tensor:
        length, direction = sources
        return direction * (length / self.lengths(direction))


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a weight's length, `name_g`, apart from its direction, `name_v`.

    Each slice along `dim` has a length of its own; with None the whole tensor has one.
    """
    hook, weight = WeightNorm(name, dim), _parameter(module, name).detach()
    module.register_parameter(name + "_g", Parameter(hook.lengths(weight)))
    module.register_parameter(name + "_v", Parameter(weight))
    hook.replace_parameter(module, hook.weight(module, training=False))
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the weight's present value."""
    WeightNorm.remove(module, name)
    return module


class SpectralNorm(_DerivedWeight):
    """The hook that `spectral_norm` installs."""

    suffixes = ("_orig", "_u", "_v")

    def __init__(
        self,
        module: Module,
        name: str,
        n_power_iterations: int,
        eps: float,
        dim: int | None,
        left_first: bool = False,
    ) -> None:
        """`left_first` makes each iteration move `u` before `v`."""
        if n_power_iterations <= 0:
            raise ValueError(f"spectral_norm: {n_power_iterations=} must be positive")
        super().__init__(name)
        self.left_first = left_first
        self.n_power_iterations = n_power_iterations
        self.eps = eps
        self.dim = int(getattr(module, "transposed", False)) if dim is None else dim

    def matrix(self, weight: Tensor) -> Tensor:
        axes = list(range(weight.ndim))
        first = axes.pop(self.dim)
        return weight.permute(first, *axes).reshape(weight.shape[first], -1)

    def unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def add_vectors(self, module: Module, prefix: str, weight: Tensor) -> None:
        for suffix, size in zip(("_u", "_v"), self.matrix(weight).shape, strict=True):
            module.register_buffer(prefix + suffix, self.unit(weight.new_zeros(size).normal_()))

    def compute(self, *sources: Tensor, training: bool) -> Tensor:
        weight, u, v = sources
        matrix = self.matrix(weight)
        moves = [(v, matrix.t(), u), (u, matrix, v)][:: -1 if self.left_first else 1]
        with rl.no_grad():
            for vector, factor, other in moves * (self.n_power_iterations if training else 0):
                vector.copy_(self.unit(factor.mv(other)))
        # Backward gets copies, because a second call may move u and v before it runs.
        return weight / u.clone().dot(matrix.mv(v.clone()))


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a weight by its largest singular value, which each training call estimates better.

    `dim` is the axis of the outputs: by default 0, or 1 in a transposed convolution.
    """
    hook = SpectralNorm(module, name, n_power_iterations, eps, dim)
    weight = _parameter(module, name)
    module.register_parameter(name + "_orig", weight)
    hook.add_vectors(module, name, weight.detach())
    hook.replace_parameter(module, weight.data)  # shared, so that initialising `weight` still works
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the weight's present normalised value."""
    SpectralNorm.remove(module, name)
    return module
