"""The ways into the backward engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import AutogradError
from rushlight._engine.tensor import backward as engine
from rushlight._engine.tensor import graph
from rushlight._engine.tensor.history import Tensors, tensors_among
from rushlight._engine.tensor.state import using
from rushlight._engine.tensor.streaming import stream

Seeds = Tensor | Iterable[Tensor | None] | None


def _seeds(given: Seeds, count: int) -> list[Tensor | None]:
    if given is None:
        return [None] * count
    return [given] if isinstance(given, Tensor) else list(given)


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Seeds = None,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradients of several tensors to `.grad` of the leaves, or of `inputs`."""
    if grad_variables is not None:
        if grad_tensors is not None:
            raise RuntimeError(
                "backward: grad_variables is the old name of grad_tensors; pass one."
            )
        grad_tensors = grad_variables
    outputs = tensors_among("tensors", tensors)
    keep = create_graph if retain_graph is None else retain_graph
    wanted = None if inputs is None else tensors_among("inputs", inputs)
    engine.backward(outputs, _seeds(grad_tensors, len(outputs)), keep, create_graph, wanted)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradient of `outputs` for each of `inputs`, as a tuple, or a dict for a dict.

    No `.grad` changes. With `allow_unused`, an input that played no part gets None, or zeros with
    `materialize_grads`. With `is_grads_batched`, each row of `grad_outputs` gives a row of results.

    >>> x = rl.tensor(3.0, requires_grad=True)
    >>> (slope,) = grad(x**3, x, create_graph=True)
    >>> slope.item(), grad(slope, x)[0].item()
    (27.0, 18.0)
    """
    if not only_inputs:
        raise NotImplementedError("grad: for only_inputs=False, call backward instead.")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False.")
    results, wanted = tensors_among("outputs", outputs), tensors_among("inputs", inputs)
    seeds = _seeds(grad_outputs, len(results))
    keep = create_graph if retain_graph is None else retain_graph
    differentiate = _row_by_row if is_grads_batched else engine.gradients
    found = differentiate(results, seeds, wanted, keep, create_graph)
    for at, each in enumerate(found):
        if each is not None:
            with using(grad_enabled=create_graph):
                found[at] = engine.solid(each)
        elif materialize_grads or (not allow_unused and _depend_on(results, wanted[at])):
            found[at] = rl.zeros_like(wanted[at], requires_grad=create_graph)
        elif not allow_unused:
            raise AutogradError(
                f"The differentiated Tensor at index {at} appears to not have been used in the "
                f"graph. Pass allow_unused=True to get None for it."
            )
    return dict(zip(inputs, found, strict=True)) if isinstance(inputs, Mapping) else tuple(found)


def gradients(
    loss: Tensor,
    gradient: Tensor | None = None,
    *,
    inputs: Tensors | None = None,
    retain_graph: bool = False,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Run the backward pass bit by bit, and yield each leaf, or each of `inputs`, and its gradient.

    A pair comes as soon as the gradient is final and the rest of the pass has no use for the leaf,
    so the leaf can be updated and the gradient dropped at once. No leaf's `.grad` changes.

    >>> w = rl.tensor([1.0, 2.0], requires_grad=True)
    >>> [(leaf is w, grad.tolist()) for leaf, grad in gradients((w * w).sum())]
    [(True, [2.0, 4.0])]
    """
    if not isinstance(loss, Tensor):
        raise TypeError(f"gradients: needs a Tensor, but got {type(loss).__name__}.")
    leaves = None if inputs is None else tensors_among("inputs", inputs)
    if not all(each.is_leaf for each in leaves or ()):
        raise AutogradError("gradients: inputs must be leaves. For others, see retain_grad.")
    return stream(loss, gradient, leaves, retain_graph)


def _depend_on(outputs: list[Tensor], input: Tensor) -> bool:
    """Whether the graph leads to `input`. A step function on the way sends it no gradient."""
    nodes = graph.history_of(outputs)
    source, index = graph.edge_of(input) or (None, 0)
    return any(
        edge and edge[0] is source and edge[1] == index for node in nodes for edge in node.edges
    )


def _row_by_row(
    outputs: list[Tensor], seeds: list[Any], inputs: list[Tensor], keep: bool, create_graph: bool
) -> list[Tensor | None]:
    counts = {len(each) if each is not None and each.ndim else 0 for each in seeds}
    if len(counts) != 1 or not (count := counts.pop()):
        raise AutogradError(
            "grad: is_grads_batched needs a gradient for each output, all with the same number "
            "of rows, and at least one."
        )
    rows: list[Any] = [
        engine.gradients(
            outputs, [each[row] for each in seeds], inputs, keep or row < count - 1, create_graph
        )
        for row in range(count)
    ]
    return [None if each[0] is None else rl.stack(each) for each in zip(*rows, strict=True)]
