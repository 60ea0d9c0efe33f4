"""Tensors as text, laid out as PyTorch lays them out."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import dtypes
from .exchange import values_of
from .tensor import Tensor, tensor_methods

__all__ = ["set_printoptions"]


@dataclasses.dataclass
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print, starting from the `profile` "default", "short" or "full".

    A tensor of more than `threshold` elements shows `edgeitems` at each end of each dimension.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile must be one of {list(_PROFILES)}.")
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    start = _PROFILES[profile] if profile else _options
    _options = dataclasses.replace(start, **changes, sci_mode=sci_mode)


def _notation(values: np.ndarray) -> tuple[Callable[[Any], str], int]:
    """How to write each of these values, and how wide the columns are."""
    if values.dtype.kind in "biu":
        return str, max((len(str(each)) for each in values.ravel().tolist()), default=1)
    values = values.astype(np.float64)
    telling = values[np.isfinite(values) & (values != 0)]
    sizes, scientific = np.abs(telling), _options.sci_mode
    if scientific is None and sizes.size:
        low, high = float(sizes.min()), float(sizes.max())
        scientific = high / low > 1000 or high > 1e8 or low < 1e-4
    whole = bool((telling == np.ceil(telling)).all())

    def write(value: float) -> str:
        if scientific and sizes.size:
            return f"{value:.{_options.precision}e}"
        return f"{value:#.0f}" if whole else f"{value:.{_options.precision}f}"

    return write, max((len(write(each)) for each in telling.tolist()), default=1)


def _body(values: np.ndarray, indent: int) -> str:
    edge, shape = _options.edgeitems, values.shape
    is_cut = [values.size > _options.threshold and extent > 2 * edge for extent in shape]
    for dim in np.flatnonzero(is_cut):
        values = values.take([*range(edge), *range(shape[dim] - edge, shape[dim])], dim)
    write, width = _notation(values)

    def nested(entries: Any, dim: int) -> str:
        if dim == len(shape):
            return write(entries).rjust(width)
        parts, inner = [nested(each, dim + 1) for each in entries], len(shape) - dim - 1
        if is_cut[dim]:
            parts.insert(edge, "..." if inner or not edge else " ...")
        if not inner:
            count = max((_options.linewidth - indent - dim) // (width + 2), 1)
            parts = [", ".join(parts[at : at + count]) for at in range(0, len(parts), count)]
        return "[" + ("," + "\n" * max(inner, 1) + " " * (indent + dim + 1)).join(parts) + "]"

    return nested(values.tolist(), 0)


def _remarks(x: Tensor) -> list[str]:
    hides_shape = not _options.edgeitems if x.numel() else x.ndim != 1
    remarks = [f"device='{x.device}'"] if x.is_cuda else []
    remarks += [f"size={tuple(x.shape)}"] if hides_shape else []
    evident = (dtypes.default, dtypes.int64, dtypes.bool_) if x.numel() else (dtypes.default,)
    if x.dtype not in evident:
        remarks.append(f"dtype={x.dtype}")
    if x.grad_fn is not None:
        remarks.append(f"grad_fn=<{x.grad_fn.name()}>")
    elif x.requires_grad:
        remarks.append("requires_grad=True")
    return remarks


@tensor_methods
class PrintingMethods:
    def __repr__(self: Any) -> str:
        if self._storage is None:
            return f"<one {self._layout} example of a batch>"
        is_ours = type(self).__module__.partition(".")[0] == "rushlight"
        text = "tensor(" if is_ours else f"{type(self).__name__}("
        indent = len(text)
        text += _body(values_of(self), indent) if self.numel() else "[]"
        used = len(text.rpartition("\n")[2]) + 2
        for remark in _remarks(self):
            if used + len(remark) + 2 > _options.linewidth:
                text, used = f"{text},\n{' ' * indent}{remark}", indent + len(remark)
            else:
                text, used = f"{text}, {remark}", used + len(remark) + 2
        return text + ")"

    def __format__(self: Any, format_spec: str) -> str:
        if self.ndim == 0 and (format_spec or type(self) is Tensor):
            return format(self.item(), format_spec)
        if format_spec:
            raise TypeError(
                f"The format {format_spec!r} is for one number, but the tensor is {self._layout}. "
                "Use .item()."
            )
        return str(self)
