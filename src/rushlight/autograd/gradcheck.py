"""Checks derivatives against finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.exchange import values_of
from rushlight.autograd.functional import as_tuple, jacobian_blocks, pull_back

_HINTS = {"fast_mode", "check_undefined_grad", "check_grad_dtypes", "masked"}
_REFUSED = {"check_batched_grad", "check_batched_forward_grad", "check_forward_ad"}
_REFUSED |= {"check_fwd_over_rev"}
_REQUIRED = {"check_backward_ad", "check_rev_over_rev"}


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _check_options(name: str, options: dict[str, Any]) -> None:
    for option, value in options.items():
        if option not in _HINTS | _REFUSED | _REQUIRED:
            raise TypeError(f"{name}() got an unexpected keyword argument {option!r}")
        if option in (_REFUSED if value else _REQUIRED):
            raise NotImplementedError(
                f"{name}: {option}={value} is not supported; only plain reverse mode is checked."
            )


def _floats(values: Any) -> list[Tensor]:
    return [x for x in as_tuple(values) if isinstance(x, Tensor) and x.is_floating_point()]


def _tracked(values: Any) -> list[Tensor]:
    return [each for each in _floats(values) if each.requires_grad]


def _array(x: Tensor) -> np.ndarray:
    return values_of(x).astype(np.float64)


def _differences(
    evaluate: Callable[[], np.ndarray], x: Tensor, eps: float, size: int
) -> np.ndarray:
    """A column for each element of `x`, which is moved in place so that closures see it too."""
    elements, columns = x.data, np.zeros((size, x.numel()))
    for column, index in enumerate(np.ndindex(*x.shape)):
        element = elements[index]
        original = element.item()
        try:
            element.fill_(original + eps)
            above = evaluate()
            element.fill_(original - eps)
            columns[:, column] = (above - evaluate()) / (2 * eps)
        finally:
            element.fill_(original)
    return columns


def _first_fault(
    func: Callable[..., Any],
    inputs: Sequence[Any],
    eps: float,
    close: dict[str, float],
    noise: float,
) -> str | None:
    tracked, outputs = _tracked(inputs), _floats(func(*inputs))
    # An output without history is exempt, unless no output has one.
    checked = [at for at, x in enumerate(outputs) if x.requires_grad] or range(len(outputs))
    sizes = [outputs[at].numel() for at in checked]
    if not sum(sizes):
        return None

    def evaluate() -> np.ndarray:
        found = _floats(func(*inputs))
        return np.concatenate([_array(found[at]).ravel() for at in checked])

    numerical = [
        np.split(_differences(evaluate, x, eps, sum(sizes)), np.cumsum(sizes)[:-1]) for x in tracked
    ]
    for row, at in enumerate(checked):
        first, second = (jacobian_blocks(outputs[at], tracked) for _ in range(2))
        for column, (block, again) in enumerate(zip(first, second, strict=True)):
            expected = numerical[column][row]
            found = _array(block).reshape(expected.shape)
            where = f"output {at} with respect to input {column}"
            if not np.allclose(found, expected, **close):  # type: ignore[arg-type]
                return (
                    f"Jacobian mismatch for {where},\nnumerical:\n{expected}\nanalytical:\n{found}"
                )
            if not np.allclose(_array(block), _array(again), rtol=0, atol=noise):
                return f"Backward is not reentrant: two passes differ for {where}."
    return None


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    **options: Any,
) -> bool:
    """Whether the gradients of `func(*inputs)` match central differences of step `eps`.

    Inputs that require grad are checked, and should be float64. Two backward passes must agree
    within `nondet_tol`. A mismatch raises `GradcheckError` unless `raise_exception` is false.
    """
    _check_options("gradcheck", options)
    tracked = _tracked(inputs)
    if not tracked:
        raise ValueError("gradcheck: no input is a tensor that requires grad.")
    for each in tracked:
        if each.dtype is not rl.float64:
            warnings.warn(
                f"gradcheck: an input is {each.dtype}, and only float64 is exact enough.",
                stacklevel=2,
            )
        if any(n > 1 and not step for n, step in zip(each.shape, each.stride(), strict=True)):
            raise RuntimeError("gradcheck: an input's elements share memory; pass a clone of it.")
    with rl.enable_grad():
        fault = _first_fault(func, as_tuple(inputs), eps, {"atol": atol, "rtol": rtol}, nondet_tol)
    if fault and raise_exception:
        raise GradcheckError(fault)
    return fault is None


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    **options: Any,
) -> bool:
    """`gradcheck`, with its options, of the gradients that `grad_outputs` or random ones give."""
    arguments = as_tuple(inputs)
    if grad_outputs is None:
        generator = rl.Generator()

        def random_like(x: Tensor) -> Tensor:
            pairs = rl.randn(*x.shape, 2, dtype=x.dtype, generator=generator, device=x.device)
            spaced = pairs[..., 0]
            return (
                spaced.detach() if gen_non_contig_grad_outputs else spaced.clone()
            ).requires_grad_()

        grad_outputs = [random_like(each) for each in _tracked(func(*arguments))]

    def slopes(*values: Any) -> tuple[Tensor, ...]:
        point, seeds = values[: len(arguments)], values[len(arguments) :]
        return tuple(pull_back(_tracked(func(*point)), seeds, _tracked(point), create_graph=True))

    return gradcheck(slopes, (*arguments, *as_tuple(grad_outputs)), **options)
