"""Loss scaling, which keeps small gradients from vanishing in float16."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight import cuda
from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.many import for_each

if TYPE_CHECKING:
    from rushlight.optim import Optimizer

__all__ = ["GradScaler"]


@composite
def _unscale(grad: Tensor, overflowed: Tensor, inverse: Tensor) -> None:
    overflowed.logical_or_(~grad.isfinite().all())
    grad.mul_(inverse)


def _rounded(scale: float) -> float:
    """As float32, which is what a state dict from PyTorch holds."""
    with np.errstate(over="ignore"):
        return float(np.float32(scale))


@dataclasses.dataclass
class _Unscaled:
    """What has happened to one optimizer since the last `update`."""

    overflowed: Tensor | None
    """None if it had no gradients."""
    has_stepped: bool = False


class GradScaler:
    """Multiply the loss before `backward`, and divide the gradients before the optimizer's step.

    A step with a gradient that is not finite is skipped, and the scale is multiplied by
    `backoff_factor`. After `growth_interval` good steps in a row it is multiplied by
    `growth_factor`. A scaler that is not `enabled` only calls the optimizer.

    >>> from rushlight.optim import SGD
    >>> weight, scaler = rl.ones(1, requires_grad=True), GradScaler("cpu")
    >>> scaler.scale(weight.sum()).backward()
    >>> scaler.step(SGD([weight], lr=0.25))
    >>> scaler.update()
    >>> weight.item()
    0.75
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not cuda.is_available():
            warnings.warn(
                "GradScaler stays off: CUDA is not available. For the CPU, pass device='cpu'.",
                stacklevel=2,
            )
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError(
                f"GradScaler: growth_factor is {growth_factor} and backoff_factor is "
                f"{backoff_factor}, but the first must be above 1 and the second below."
            )
        self._enabled, self._scale = enabled, _rounded(init_scale)
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval, self._good_steps = growth_interval, 0
        self._has_scaled = False
        self._unscaled: dict[int, _Unscaled] = {}

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each tensor in nested lists and tuples, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            self._has_scaled = True
            if not outputs.ndim:  # a float16 loss would overflow at once
                outputs = outputs.to(rl.promote_types(outputs.dtype, rl.float32))
            return outputs * self._scale
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"GradScaler.scale: needs tensors, but got {type(outputs).__name__}.")
        scaled = map(self.scale, outputs)
        if isinstance(outputs, (list, tuple)):
            return getattr(outputs, "_make", type(outputs))(scaled)
        return scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, for example to clip them."""
        if not self._enabled:
            return
        self._require_scaled("unscale_")
        if id(optimizer) in self._unscaled:
            raise RuntimeError(
                "GradScaler.unscale_: this optimizer's gradients have been unscaled already, by "
                "unscale_ or step. Call update first."
            )
        params = [param for group in optimizer.param_groups for param in group["params"]]
        grads = [param.grad for param in params if param.grad is not None]
        if any(grad.dtype is rl.float16 for grad in grads):
            raise ValueError(
                "GradScaler: float16 gradients would vanish when unscaled. Keep the parameters in "
                "float32, and use autocast."
            )
        overflowed = rl.zeros((), dtype=rl.bool, device=grads[0].device) if grads else None
        inverse = _rounded(1 / self._scale) if self._scale else rl.inf
        with rl.no_grad():
            for_each(_unscale, [(grad,) for grad in grads], overflowed, inverse)
        self._unscaled[id(optimizer)] = _Unscaled(overflowed)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale if that is still to do, and call `optimizer.step` if all gradients are finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step: a closure's gradients could not be unscaled.")
        self._require_scaled("step")
        if id(optimizer) not in self._unscaled:
            self.unscale_(optimizer)
        record = self._unscaled[id(optimizer)]
        if record.has_stepped:
            raise RuntimeError("GradScaler.step: this optimizer has stepped. Call update first.")
        if record.overflowed is None:
            raise AssertionError("GradScaler.step: none of the parameters has a gradient.")
        result = None if record.overflowed else optimizer.step(*args, **kwargs)
        record.has_stepped = True
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End an iteration: adjust the scale to what its steps found, or set it to `new_scale`."""
        if not self._enabled:
            return
        self._require_scaled("update")
        if new_scale is None:
            self._adjust()
        elif isinstance(new_scale, Tensor) and (new_scale.numel() != 1 or new_scale.requires_grad):
            raise AssertionError(
                "GradScaler.update: new_scale must be a number, or a tensor of one element that "
                "does not require grad."
            )
        else:
            self._scale = _rounded(float(new_scale))
        self._unscaled = {}

    def _adjust(self) -> None:
        found = [each.overflowed for each in self._unscaled.values() if each.overflowed is not None]
        if not found:
            raise AssertionError("GradScaler.update: no gradients were checked. Call step first.")
        if any(found):
            self._scale, self._good_steps = _rounded(self._scale * self._backoff_factor), 0
            return
        self._good_steps += 1
        if self._good_steps == self._growth_interval:
            grown, self._good_steps = _rounded(self._scale * self._growth_factor), 0
            self._scale = grown if grown < rl.inf else self._scale

    def _require_scaled(self, name: str) -> None:
        if not self._has_scaled:
            raise AssertionError(
                f"GradScaler.{name}: no loss has been scaled. Call scaler.scale(loss).backward()."
            )

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, which is 1 if the scaler is not enabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after `growth_interval` good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Change `growth_factor`."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Change `backoff_factor`."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Change `growth_interval`."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule, under PyTorch's keys. Empty if the scaler is not enabled."""
        if not self._enabled:
            return {}
        return {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._good_steps,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`. A scaler that is not enabled ignores it."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError(
                "GradScaler.load_state_dict: the state is empty, as that of a scaler that is not "
                "enabled is."
            )
        scale, *schedule = [state_dict[key] for key in self.state_dict()]
        self._scale = _rounded(scale)
        self._growth_factor, self._backoff_factor = schedule[:2]
        self._growth_interval, self._good_steps = schedule[2:]
