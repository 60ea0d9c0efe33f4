"""Gradients, and the products of a Jacobian with a vector on either side."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._engine.api import Tensor
from rushlight._engine.core import trees
from rushlight._engine.tensor.graph import edges_of
from rushlight.func._point import Point

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def _of_scalar(
    name: str, func: Function, argnums: Argnums, has_aux: bool, arrange: Callable[..., Any]
) -> Function:
    """A function that returns `arrange(point, gradients)`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        point = Point(name, func, args, kwargs, argnums, has_aux)
        value = point.value
        if not isinstance(value, Tensor) or value.ndim:
            found = value._layout if isinstance(value, Tensor) else type(value).__name__
            raise RuntimeError(
                f"{name}: the function must return a 0-d tensor, but returned a {found}. Reduce "
                f"it to a scalar, or see has_aux, vjp and jacrev."
            )
        return arrange(point, trees.holding(point.by, point.pull_back([None], keep=False)))

    return differentiated


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function for the gradient of `func`, which returns a scalar, by the arguments `argnums`.

    Those may be tensors, modules and containers of both, and the gradient is shaped like them.
    With `has_aux`, `func` returns `(scalar, aux)` and the result is `(gradient, aux)`.

    >>> import rushlight
    >>> grad(grad(lambda x: x**3))(rushlight.tensor(2.0))
    tensor(12.)
    """
    return _of_scalar("grad", func, argnums, has_aux, Point.returning)


def _all_returned(point: Point) -> Any:
    return point.returning(point.finished(point.value))


def value_and_grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the result is `(what func returns, gradient)`.

    >>> from rushlight import nn, ones
    >>> model = nn.Sequential(nn.Linear(2, 1))
    >>> loss, grads = value_and_grad(lambda model, x: model(x).sum())(model, ones(3, 2))
    >>> grads[0].weight
    tensor([[3., 3.]])
    """
    return _of_scalar(
        "value_and_grad", func, argnums, has_aux, lambda at, grads: (_all_returned(at), grads)
    )


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """`value_and_grad` in PyTorch's order: `(gradient, what func returns)`."""
    return _of_scalar(
        "grad_and_value", func, argnums, has_aux, lambda at, grads: (grads, _all_returned(at))
    )


def _vectors(name: str, given: Any, like: Any) -> list[Tensor]:
    """The leaves of `given`, which must mirror `like`."""
    try:
        found = trees.spread(name, given, like, repeats=False)
    except ValueError as error:
        raise RuntimeError(*error.args) from None
    for each, model in zip(found, trees.leaves(like), strict=True):
        if not isinstance(each, Tensor) or each.shape != model.shape:
            what = each._layout if isinstance(each, Tensor) else type(each).__name__
            raise RuntimeError(f"{name} has a {what} in the place of a {model._layout} tensor.")
    return found


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`func(*primals)`, and a function from cotangents like it to a tuple like `primals`."""
    point = Point("vjp", func, primals, {}, tuple(range(len(primals))), has_aux)
    if not all(each.is_floating_point() for each in point.outputs):
        raise RuntimeError("vjp: all outputs must be floating-point; return others by has_aux.")

    def pull_back(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        seeds = _vectors("vjp: the cotangent", cotangents, point.value)
        return trees.holding(point.by, point.pull_back(seeds, retain_graph, create_graph))

    return point.returning(point.finished(point.value), pull_back)


def jvp(
    func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> Any:
    """`func(*primals)`, and its rate of change as the primals move along `tangents`.

    With `strict`, an output that does not depend on the primals is an error.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, not a {type(primals).__name__}.")
    point = Point("jvp", func, primals, {}, tuple(range(len(primals))), has_aux)
    if strict and not all(edges_of(point.outputs)):
        raise RuntimeError("jvp: an output is independent of the inputs, which strict forbids.")
    found = point.linearized()(_vectors("jvp: tangents", tangents, point.by))
    return point.returning(point.finished(point.value), trees.holding(point.value, found))
