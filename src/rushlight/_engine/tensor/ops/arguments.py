"""What the public functions have in common in reading their arguments and filling `out=`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ...core import dtypes, shapes
from ...core.errors import DTypeError
from ..tensor import Tensor
from .forms import written

F = TypeVar("F", bound=Callable[..., Any])
Results = TypeVar("Results", bound=tuple[Any, ...])
Outs = Sequence[Tensor] | None
Dims = int | Sequence[int] | None

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def public(function: F) -> F:
    """Check that the first argument is a tensor, and accept NumPy's `axis` and `keepdims`."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if args and not isinstance(args[0], Tensor):
            raise TypeError(
                f"{function.__name__}: needs a Tensor, but got {type(args[0]).__name__}."
            )
        for theirs, ours in _NUMPY_NAMES.items() if kwargs else ():
            if theirs in kwargs and ours not in kwargs:
                kwargs[ours] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    return checked  # type: ignore[return-value]


def all_written(out: Outs, results: Results) -> Results:
    """Honour `out=` for a named tuple of results."""
    if out is None:
        return results
    return type(results)(*[written(*pair) for pair in zip(out, results, strict=True)])


def floating_type(x: Tensor) -> dtypes.dtype:
    """The type of a function of `x` that turns integers into floats."""
    return x.dtype if x.dtype.is_floating_point else dtypes.default


def total_type(x: Tensor) -> dtypes.dtype:
    """The type of a sum or a product of the elements of `x`."""
    of = x._layout.dtype
    return of if of.is_floating_point else dtypes.int64


def widened(x: Tensor) -> Tensor:
    """Halves as float32, so that a formula of several steps is rounded only once."""
    return x.to(dtypes.arithmetic(x.dtype))


def require_floating(name: str, *tensors: Tensor) -> None:
    for each in tensors:
        if not each.dtype.is_floating_point:
            raise DTypeError(
                f"{name}: needs floating-point elements, but got {each.dtype}. Use .float()."
            )


def require_same_type(name: str, *tensors: Tensor) -> None:
    if len({each.dtype for each in tensors}) > 1:
        types = " and ".join(str(each.dtype) for each in tensors)
        raise DTypeError(f"{name}: the operands must have the same dtype, but are {types}.")


def at_least_vector(x: Tensor) -> Tensor:
    """A 0-d tensor answers to dimensions 0 and -1, as a vector of one element would."""
    return x if x.ndim else x.unsqueeze(0)


def from_end(x: Tensor, dim: int) -> int:
    """`dim` counted from the end, so that a batch in front does not change it."""
    ndim = x._layout.ndim
    return shapes.wrap_dim(dim, ndim) - (ndim or 1)


def writable_copy(x: Tensor, *sources: Any) -> Tensor:
    """A copy of `x` that can take values from `sources`, even if they stand for a batch."""
    examples = [each for each in sources if isinstance(each, Tensor) and each._storage is None]
    if not examples:
        return x.clone()
    # Their sum differs along every level of batching along which any of them does.
    like = sum((each.new_zeros(()) for each in examples), x.new_zeros(()))
    return like._new_like(x._layout).copy_(x)
