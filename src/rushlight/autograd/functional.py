"""Derivatives of a function at a point. Inputs and results are a tensor or a tuple of tensors.

Results have a history only with `create_graph`. Where an output does not depend on an input the
derivative is zero, or with `strict` an error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import AutogradError
from rushlight._engine.tensor.backward import gradients
from rushlight._engine.tensor.graph import history_of
from rushlight.autograd._node import FunctionNode

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Function = Callable[..., Any]


def as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)


def _like(model: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, (tuple, list)) else values[0]


def _finished(model: Any, values: Sequence[Tensor], create_graph: bool) -> Any:
    return _like(model, values if create_graph else [each.detach() for each in values])


def _stand_ins(inputs: Any, create_graph: bool) -> list[Tensor]:
    """The inputs as tensors that nothing else depends on."""
    if not all(isinstance(each, Tensor) for each in as_tuple(inputs)):
        raise TypeError("The inputs must be a tensor or a tuple of tensors.")
    return [
        each.view_as(each)
        if create_graph and each.requires_grad
        else each.detach().requires_grad_()
        for each in as_tuple(inputs)
    ]


def _evaluate(func: Function, inputs: Any, create_graph: bool) -> tuple[list[Tensor], Any]:
    point = _stand_ins(inputs, create_graph)
    output = func(*point)
    if not all(isinstance(each, Tensor) for each in as_tuple(output)):
        raise TypeError("The function must return a tensor or a tuple of tensors.")
    return point, output


def pull_back(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    inputs: Sequence[Tensor],
    create_graph: bool = False,
    strict: bool = False,
) -> list[Tensor]:
    """The gradient for each input, with zeros in place of None. The graph is kept."""
    used = [at for at, each in enumerate(outputs) if each.requires_grad]
    found = gradients(
        [outputs[at] for at in used], [seeds[at] for at in used], inputs, True, create_graph
    )
    if strict and (len(used) < len(outputs) or any(each is None for each in found)):
        raise AutogradError("An output is independent of an input, which strict=True forbids.")
    return [rl.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def jacobian_blocks(
    output: Tensor, inputs: Sequence[Tensor], create_graph: bool = False, strict: bool = False
) -> list[Tensor]:
    """For each input, the derivatives of `output`, of shape `output.shape + input.shape`."""
    rows = []
    for at in range(output.numel()):
        seed = output.new_zeros(output.numel())
        seed[at] = 1
        rows.append(pull_back([output], [seed.view(output.shape)], inputs, create_graph, strict))
    if not rows:
        return [x.new_zeros(output.shape + x.shape) for x in inputs]
    blocks = [rl.stack(each) for each in zip(*rows, strict=True)]
    return [each.reshape(output.shape + x.shape) for each, x in zip(blocks, inputs, strict=True)]


def _transposed(
    outputs: Sequence[Tensor], point: Sequence[Tensor], strict: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """A pull-back and its seeds. It is linear in them, so its own pull-back is the transpose."""
    seeds = [rl.zeros_like(each, requires_grad=True) for each in outputs]
    return pull_back(outputs, seeds, point, True, strict), seeds


def _blocks_by_columns(
    outputs: Sequence[Tensor], point: Sequence[Tensor], create_graph: bool
) -> list[list[Tensor]]:
    """The `jacobian_blocks` of each output, with a pass for each element of the inputs."""
    pulled, seeds = _transposed(outputs, point, strict=False)
    columns = [jacobian_blocks(each, seeds, create_graph) for each in pulled]
    return [
        [
            block.reshape(x.numel(), y.numel()).t().reshape(y.shape + x.shape)
            for block, x in zip(row, point, strict=True)
        ]
        for y, *row in zip(outputs, *columns, strict=True)
    ]


def _can_transpose(outputs: Sequence[Tensor]) -> bool:
    """A user's `backward` need not be differentiable."""
    has_custom = any(isinstance(node, FunctionNode) for node in history_of(outputs))
    return not has_custom and all(each.requires_grad for each in outputs)


def _vectors(v: Any, against: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None and len(against) == 1 and against[0].numel() == 1:
        return [rl.ones_like(against[0])]
    shapes = [each.shape for each in against]
    if v is None or [each.shape for each in as_tuple(v)] != shapes:
        raise AutogradError(f"v must be given, with the shapes {[tuple(x) for x in shapes]}.")
    return as_tuple(v)


@rl.enable_grad()
def vjp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's value, and `v` times its Jacobian."""
    point, output = _evaluate(func, inputs, create_graph)
    outputs = as_tuple(output)
    found = pull_back(outputs, _vectors(v, outputs), point, create_graph, strict)
    return _finished(output, outputs, create_graph), _finished(inputs, found, create_graph)


@rl.enable_grad()
def jvp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's value, and its Jacobian times `v`."""
    point, output = _evaluate(func, inputs, create_graph)
    outputs = as_tuple(output)
    pulled, seeds = _transposed(outputs, point, strict)
    found = pull_back(pulled, _vectors(v, point), seeds, create_graph, strict)
    return _finished(output, outputs, create_graph), _finished(output, found, create_graph)


@rl.enable_grad()
def jacobian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each output by each input. `vectorize` is a hint.

    "reverse-mode" takes a pass for each element of the outputs. "forward-mode" takes one for each
    element of the inputs, unless it is `strict` or `func` uses an `autograd.Function`.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(f"The strategy is {strategy!r}, not 'reverse-mode' or 'forward-mode'.")
    point, output = _evaluate(func, inputs, create_graph)
    outputs = as_tuple(output)
    if strategy == "forward-mode" and not strict and _can_transpose(outputs):
        rows = _blocks_by_columns(outputs, point, create_graph)
    else:
        rows = [jacobian_blocks(each, point, create_graph, strict) for each in outputs]
    return _like(output, [_finished(inputs, each, create_graph) for each in rows])


def _value_and_slopes(
    func: Function, point: Sequence[Tensor], strict: bool
) -> tuple[Tensor, list[Tensor]]:
    value = func(*point)
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise AutogradError("A Hessian needs a function that returns one single-element tensor.")
    return value, pull_back([value], [None], point, True, strict)


def hessian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function. The last two arguments are `jacobian`'s."""

    def slopes(*point: Tensor) -> Any:
        return _like(inputs, _value_and_slopes(func, point, strict)[1])

    return jacobian(slopes, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


@rl.enable_grad()
def vhp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """A scalar function's value, and the product of `v` and its Hessian, which is symmetric."""
    point = _stand_ins(inputs, create_graph)
    value, slopes = _value_and_slopes(func, point, strict)
    found = pull_back(slopes, _vectors(v, point), point, create_graph, strict)
    return _finished(value, [value], create_graph), _finished(inputs, found, create_graph)


hvp = vhp
