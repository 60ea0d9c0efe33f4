"""Which operations autocast gives which type: PyTorch's rules.

Dispatch applies the rules that name an operation. A public function that checks types before it
dispatches, or that is several operations, applies its own with `lowered`, `raised` or `casting`,
and with `on_gpu` where a GPU has another rule.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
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
_RAISED_ON_GPU = {
    "acos", "asin", "cosh", "cosine_similarity", "cumprod", "cumsum", "erfinv", "exp", "expm1",
    "group_norm", "layer_norm", "log", "log10", "log1p", "log2", "log_softmax", "logsumexp",
    "pow", "prod", "reciprocal", "rsqrt", "sinh", "softmax", "softplus", "sum", "tan",
    "vector_norm",
}  # fmt: skip

Types = Mapping[str, DType]
"""A dtype for each type of device that is concerned."""


def cast(value: Any, types: Types) -> Any:
    """A floating-point tensor in its device's type, unless it is float64. Others as they are."""
    if isinstance(value, Tensor):
        own = value._layout.dtype
        dtype = types.get(value._layout.device.type, own)
        if own is not dtype and own.is_floating_point and own is not dtypes.float64:
            return value.to(dtype)
    return value


class Autocast:
    """What dispatch consults while products are computed in the `low` types."""

    def __init__(self, low: Types) -> None:
        self.low, self.high = low, dict.fromkeys(low, dtypes.float32)
        self._concerned = _LOWERED | _RAISED | {"einsum"}
        if "cuda" in low:
            self._concerned |= _RAISED_ON_GPU

    def concerns(self, op: Op) -> bool:
        return op.name in self._concerned

    def apply(self, op: Op, operands: Sequence[Any], settings: Settings) -> Any:
        state = local.state
        state.autocast = None
        try:
            if op.name == "einsum":  # on the CPU only the products in it are lowered
                operands = [cast(x, self.low) if x.is_cuda else x for x in operands]
                low, named = tuple(self.low.items()), tuple(settings.items())
                return _inside(*operands, op=op, low=low, settings=named)
            types = self.low if op.name in _LOWERED else self.high
            if op.name in _RAISED_ON_GPU:
                types, first = {"cuda": dtypes.float32}, operands[0]
                if settings.get("dtype") is getattr(first, "dtype", ...):  # it merely follows
                    settings = settings | {"dtype": cast(first, types).dtype}
            return op(*[cast(each, types) for each in operands], **settings)
        finally:
            state.autocast = self


@composite
def _inside(
    *operands: Tensor,
    op: Composite[Tensor],
    low: tuple[tuple[str, DType], ...],
    settings: tuple[tuple[str, Any], ...],
) -> Tensor:
    with using(autocast=Autocast(dict(low))):
        return op.forward(*operands, **dict(settings))


def lowered(value: Any) -> Any:
    """An operand of a product, in the autocast type if there is one."""
    active = local.state.autocast
    return cast(value, active.low) if active else value


def raised(value: Any) -> Any:
    """An operand that needs precision, in float32 if autocast is on."""
    active = local.state.autocast
    return cast(value, active.high) if active else value


def raised_on_cpu(value: Any) -> Any:
    """An operand that PyTorch raises on the CPU alone."""
    return value if getattr(value, "is_cuda", False) else raised(value)


def promoted(value: Any) -> Any:
    """The rule, for `on_gpu`, by which all operands are raised if one of them is float32."""
    return raised(value)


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


def on_gpu(rule: Callable[[Any], Any]) -> Callable[[F], F]:
    """`casting`, for calls on a GPU alone."""

    def decorate(function: F) -> F:
        ruled, left_alone = casting(rule)(function), casting(unchanged)(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = (*args, *kwargs.values()) if local.state.autocast else ()
            types = given and {x.dtype for x in given if isinstance(x, Tensor) and x.is_cuda}
            if not types:
                return function(*args, **kwargs)
            applies = rule is not promoted or dtypes.float32 in types
            return (ruled if applies else left_alone)(*args, **kwargs)

        return call  # type: ignore[return-value]

    return decorate


def captured() -> Callable[[], AbstractContextManager[None]]:
    """Makes contexts that bring back this thread's present autocast state."""
    state = local.state
    return functools.partial(
        using, autocast=state.autocast, autocast_choices=state.autocast_choices
    )
