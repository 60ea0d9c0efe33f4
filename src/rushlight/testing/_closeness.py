"""Compares tensors, numbers and containers of them, and says where they differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor

_TOLERANCES = {
    rl.float16: (1e-3, 1e-5),
    rl.bfloat16: (1.6e-2, 1e-5),
    rl.float32: (1.3e-6, 1e-5),
    rl.float64: (1e-7, 1e-7),
}
"""Relative and absolute. Other types must match exactly."""
_NUMBERS = int, float, np.number, np.bool_


def _is_sequence(x: Any) -> bool:
    return isinstance(x, Sequence) and not isinstance(x, str)


def _pairs(
    actual: Any, expected: Any, subclasses: bool, path: str = ""
) -> Iterator[tuple[Any, Any, str]]:
    """The corresponding leaves of two containers, and the subscripts that lead to them."""
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if unmatched := actual.keys() ^ expected.keys():
            raise AssertionError(f"The keys of the mappings{path} do not match: {unmatched}.")
        keys: Any = actual.keys()
    elif _is_sequence(actual) and _is_sequence(expected):
        if len(actual) != len(expected):
            raise AssertionError(
                f"The lengths of the sequences{path} differ: {len(actual)} != {len(expected)}."
            )
        keys = range(len(actual))
    else:
        if actual is not None or expected is not None:
            yield *_as_tensors(actual, expected, subclasses), path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], subclasses, f"{path}[{key!r}]")


def _widest(number: Any) -> Tensor:
    return rl.tensor(np.array(number.item() if isinstance(number, np.generic) else number))


def _as_tensors(actual: Any, expected: Any, subclasses: bool) -> tuple[Tensor, Tensor]:
    first, second = type(actual), type(expected)
    if isinstance(actual, _NUMBERS) and isinstance(expected, _NUMBERS):
        return _widest(actual), _widest(expected)
    is_related = issubclass(first, second) or issubclass(second, first)
    if not (
        isinstance(actual, Tensor | np.ndarray) and (is_related if subclasses else first is second)
    ):
        raise TypeError(
            f"assert_close: cannot compare a {first.__name__} with a {second.__name__}."
        )
    a, b = (x.detach() if isinstance(x, Tensor) else rl.as_tensor(x) for x in (actual, expected))
    return a, b


def _mismatch(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool) -> str | None:
    common = rl.promote_types(a.dtype, b.dtype)
    a, b = a.to("cpu", common), b.to("cpu", common)
    is_exact = not (rtol or atol or common.is_floating_point)
    wrong = a != b if is_exact else ~rl.isclose(a, b, rtol, atol, equal_nan)
    if not (count := int(wrong.sum())):
        return None
    absolute = (a.double() - b.double()).abs().where(wrong, 0)
    relative = (absolute / b.double().abs()).where(wrong, 0)
    subject, relation = (
        "Tensor-likes" if a.ndim else "Scalars",
        "close" if rtol or atol else "equal",
    )
    lines = [
        f"{subject} are not {relation}!\n",
        f"Mismatched elements: {count} / {a.numel()} ({count / a.numel():.1%})",
    ]
    for kind, errors, allowed in (("absolute", absolute, atol), ("relative", relative, rtol)):
        at = tuple(map(int, np.unravel_index(int(errors.argmax()), a.shape)))
        lines.append(
            f"Greatest {kind} difference: {errors[at]} at index {at} (up to {allowed} allowed)"
        )
    return "\n".join(lines)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `abs(actual - expected) <= atol + rtol * abs(expected)`.

    Takes tensors, arrays, numbers, and sequences and mappings of them. Unless both tolerances are
    given, they follow from the dtype. `msg` replaces the message, or maps it to another.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither.")
    attributes: dict[str, tuple[bool, Callable[[Tensor], Any]]] = {
        "shape": (True, Tensor.size),
        "layout": (check_layout, lambda x: x.layout),
        "stride()": (check_stride, Tensor.stride),
        "device": (check_device, lambda x: x.device),
        "dtype": (check_dtype, lambda x: x.dtype),
    }

    def fault(a: Tensor, b: Tensor) -> str | None:
        for name, (matters, of) in attributes.items():
            if matters and of(a) != of(b):
                return f"The values for attribute '{name}' do not match: {of(a)} != {of(b)}."
        loosest = max(_TOLERANCES.get(each.dtype, (0, 0)) for each in (a, b))
        relative, absolute = loosest if rtol is None or atol is None else (rtol, atol)
        return _mismatch(a, b, relative, absolute, equal_nan)

    for a, b, path in list(_pairs(actual, expected, allow_subclasses)):
        if text := fault(a, b):
            text += f"\n\nThe failure occurred for item {path}" if path else ""
            raise AssertionError(msg(text) if callable(msg) else msg or text)
