"""Which operations autocast gives which type: PyTorch's rules for the CPU.

Dispatch applies the rules that name an operation. A public function that checks types before it
dispatches, or that is several operations, applies its own with `lowered`, `raised` or `casting`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from ..core import dtypes
from ..core.dtypes import dtype as DType
from .dispatch import Composite, Op, Settings, composite
from .state import local, using
from .tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

_LOWERED = {"linear", "matmul", "prelu"}
_RAISED = {
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cdist", "cosine_embedding_loss",
    "cross_entropy", "hinge_embedding_loss", "huber_loss", "kl_div", "l1_loss",
    "margin_ranking_loss", "mse_loss", "nll_loss", "smooth_l1_loss", "soft_cross_entropy",
    "soft_margin_loss", "triplet_margin_loss",
}  # fmt: skip
_CONCERNED = _LOWERED | _RAISED | {"einsum"}


def cast(value: Any, dtype: DType) -> Any:
    """A floating-point tensor as `dtype`, unless it is float64. Anything else stays as it is."""
    if isinstance(value, Tensor):
        own = value._layout.dtype
        if own is not dtype and own.is_floating_point and own is not dtypes.float64:
            return value.to(dtype)
    return value


class Autocast:
    """What dispatch consults while products are computed in `dtype`."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def concerns(self, op: Op) -> bool:
        return op.name in _CONCERNED

    def apply(self, op: Op, operands: Sequence[Any], settings: Settings) -> Any:
        state = local.state
        state.autocast = None
        try:
            if op.name == "einsum":  # only the products in it are lowered, if it has any
                return _inside(*operands, op=op, dtype=self.dtype, settings=tuple(settings.items()))
            dtype = self.dtype if op.name in _LOWERED else dtypes.float32
            return op(*[cast(each, dtype) for each in operands], **settings)
        finally:
            state.autocast = self


@composite
def _inside(
    *operands: Tensor, op: Composite[Tensor], dtype: DType, settings: tuple[tuple[str, Any], ...]
) -> Tensor:
    with using(autocast=Autocast(dtype)):
        return op.forward(*operands, **dict(settings))


def lowered(value: Any) -> Any:
    """An operand of a product, in the autocast type if there is one."""
    active = local.state.autocast
    return cast(value, active.dtype) if active else value


def raised(value: Any) -> Any:
    """An operand that needs precision, in float32 if autocast is on."""
    return cast(value, dtypes.float32) if local.state.autocast else value


def unchanged(value: Any) -> Any:
    """The rule of a function that autocast leaves alone, although it is made of products."""
    return value


def casting(rule: Callable[[Any], Any]) -> Callable[[F], F]:
    """Under autocast, pass a function's arguments through `rule`, and run it with autocast off.

    A call that writes to `out` keeps its types.
    """

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not local.state.autocast:
                return function(*args, **kwargs)
            if kwargs.get("out") is None:
                args = tuple(map(rule, args))
                kwargs = {name: rule(value) for name, value in kwargs.items()}
            with using(autocast=None):
                return function(*args, **kwargs)

        return call  # type: ignore[return-value]

    return decorate


def captured() -> Callable[[], AbstractContextManager[None]]:
    """Makes contexts that bring back this thread's present autocast state."""
    state = local.state
    return functools.partial(
        using, autocast=state.autocast, autocast_choices=state.autocast_choices
    )
