"""Weight and spectral normalisation as parametrizations."""

from __future__ import annotations

from typing import Any

from rushlight._engine.api import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.parametrize import M, register_parametrization
from rushlight.nn.utils.reparametrize import SpectralNorm, WeightNorm

__all__ = ["spectral_norm", "weight_norm"]

_FIRST_ITERATIONS = 15


class _WeightNorm(Module):
    def __init__(self, rule: WeightNorm) -> None:
        super().__init__()
        self.rule = rule

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return self.rule.compute(weight_g, weight_v, training=self.training)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self.rule.lengths(weight), weight


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """`nn.utils.weight_norm` as a parametrization. It also loads the state that that one saves."""

    def rename_older_keys(_: Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for number, suffix in enumerate(WeightNorm.suffixes):
            if (key := prefix + name + suffix) in state:
                state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(key)

    register_parametrization(module, name, _WeightNorm(WeightNorm(name, dim)), unsafe=True)
    module.register_load_state_dict_pre_hook(rename_older_keys)
    return module


class _SpectralNorm(Module):
    _u: Tensor
    _v: Tensor

    def __init__(self, rule: SpectralNorm, weight: Tensor) -> None:
        super().__init__()
        self.rule = rule
        if weight.ndim > 1:
            rule.add_vectors(self, "", weight)
            for _ in range(_FIRST_ITERATIONS):
                rule.compute(weight, self._u, self._v, training=True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return self.rule.unit(weight)
        return self.rule.compute(weight, self._u, self._v, training=self.training)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """`nn.utils.spectral_norm` as a parametrization, which starts from a good estimate."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer '{name}'.")
    rule = SpectralNorm(module, name, n_power_iterations, eps, dim, left_first=True)
    return register_parametrization(module, name, _SpectralNorm(rule, weight.detach()))
