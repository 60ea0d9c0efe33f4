"""A function's value at a point, with the history that leads back to that point."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core import trees
from rushlight._engine.tensor import backward as engine
from rushlight._engine.tensor import graph
from rushlight._engine.tensor.examples import place_of
from rushlight._engine.tensor.state import local, using
from rushlight._engine.tensor.tensor import alias
from rushlight.autograd._node import FunctionNode
from rushlight.func._modules import substituted
from rushlight.func._variables import Variables, variables
from rushlight.nn import Module, Parameter

_is_nested = contextvars.ContextVar("is_nested", default=False)
"""Whether this code runs inside a function that is being differentiated."""


def _stand_in(x: Tensor) -> Tensor:
    """`x` as a tensor that nothing else depends on, in the graph of the innermost `vmap`."""
    if not local.state.grad_enabled:
        x = x.detach()
    if (level := local.state.transform) and not level.owns(x):
        x = level.wrap(x, shared=True)
    return x.view_as(x) if graph.edge_of(x) else alias(x).requires_grad_()


def _is_tracked_behind(x: Tensor) -> bool:
    """Whether a derivative that is taken outside `vmap` would follow `x`."""
    place = place_of(x)
    return place is not None and place.values.requires_grad


def _depend_on_more(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> bool:
    """Whether the outputs have a history apart from that since the inputs."""
    if any(map(_is_tracked_behind, outputs)) or not all(each.is_leaf for each in inputs):
        return True
    edges, nodes = graph.edges_of(outputs), graph.history_of(outputs)
    sources = {edge[0] for edge in [*edges, *[x for node in nodes for x in node.edges]] if edge}
    return not all("_is_spent" in vars(leaf) for leaf in sources.difference(nodes, inputs))


def _spend(stand_ins: Iterable[Tensor]) -> None:
    """Note that a history which leads only to these is of no more use to an outer derivative."""
    for each in stand_ins:
        vars(each)["_is_spent"] = True


@contextlib.contextmanager
def _transposing(outputs: Sequence[Tensor]) -> Iterator[None]:
    """Have users' backward passes check that they can be differentiated: or the result is zero."""
    nodes = graph.history_of(outputs)
    with contextlib.ExitStack() as stack:
        for node in nodes:
            if isinstance(node, FunctionNode):
                stack.callback(setattr, node, "is_transposed", node.is_transposed)
                node.is_transposed = True
        yield


def _pull(
    outputs: Sequence[Tensor], seeds: Sequence[Any], inputs: Sequence[Tensor], **options: bool
) -> list[Tensor]:
    """The gradient for each input, with zeros where there is none."""
    used = [at for at, each in enumerate(outputs) if graph.edge_of(each)]
    found = engine.gradients(
        [outputs[at] for at in used], [seeds[at] for at in used], inputs, **options
    )
    with using(grad_enabled=options["create_graph"]):
        return [
            rl.zeros_like(x) if each is None else engine.owned(x, each)
            for x, each in zip(inputs, found, strict=True)
        ]


class Point:
    """One call of `func`, to be differentiated by the arguments that `argnums` picks.

    `inputs` and `outputs` are flat lists. `by` and `value` have the structure that they came in.
    """

    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: int | tuple[int, ...],
        has_aux: bool,
    ) -> None:
        self.name, self.has_aux = name, has_aux
        self._swapped: dict[Module, Variables] = {}
        chosen, args = self._positions(argnums, len(args)), list(args)
        with contextlib.ExitStack() as stack:
            for at in chosen:
                args[at] = trees.mapped(functools.partial(self._watched, stack), args[at])
            stack.callback(_is_nested.reset, _is_nested.set(True))
            with using(grad_enabled=True):
                result = func(*args, **kwargs)
            by = [trees.mapped(self._trainable, args[at]) for at in chosen]
        self.by = by[0] if isinstance(argnums, int) else tuple(by)
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(f"{name}: with has_aux, the function must return (output, aux).")
        self.value: Any = result[0] if has_aux else result
        self.aux: Any = result[1] if has_aux else None
        self.inputs, self.outputs = trees.leaves(self.by), trees.leaves(self.value)
        if not self.inputs:
            raise ValueError(f"{name}: the arguments to differentiate by hold no trainable tensor.")
        if not (self.outputs and all(isinstance(each, Tensor) for each in self.outputs)):
            kinds = [type(each).__name__ for each in self.outputs]
            raise RuntimeError(f"{name}: the function must return tensors, but returned {kinds}.")
        results = [each for each in trees.leaves(result) if isinstance(each, Tensor)]
        self.has_history = local.state.grad_enabled and _depend_on_more(results, self.inputs)
        _spend(each for each in self.inputs if not isinstance(each, Parameter))

    def _positions(self, argnums: Any, count: int) -> list[int]:
        given = argnums if isinstance(argnums, tuple) else (argnums,)
        valid = {at % count for at in given if isinstance(at, int) and -count <= at < count}
        if not given or len(valid) < len(given):
            raise RuntimeError(
                f"{self.name}: argnums is {argnums!r}, but must pick one or more of the {count} "
                f"positional arguments, each once."
            )
        return [at % count for at in given]

    def _watched(self, stack: contextlib.ExitStack, leaf: Any) -> Any:
        """What the function gets in place of a tensor or a module."""
        if isinstance(leaf, Tensor):
            return _stand_in(leaf)
        if not isinstance(leaf, Module):
            raise ValueError(
                f"{self.name}: can differentiate by tensors, modules and containers of them, but "
                f"got a {type(leaf).__name__}."
            )
        if _is_nested.get() or local.state.transform:  # otherwise the parameters serve as they are
            own = variables(leaf)
            twins = {p: _stand_in(p if _is_nested.get() else p.detach()) for p in own.parameters()}
            stack.enter_context(substituted(leaf, {x: twins[p] for x, p in own._paths.items()}))
            self._swapped[leaf] = own._holding(twins.values())
        return leaf

    def _trainable(self, leaf: Any) -> Any:
        """After the call, since a lazy layer has had no parameters until then."""
        return (self._swapped.get(leaf) or variables(leaf)) if isinstance(leaf, Module) else leaf

    def finished(self, tree: Any) -> Any:
        """Results of the function, without a history that leads only to the stand-ins."""
        if self.has_history:
            return tree
        return trees.mapped(lambda x: x.detach() if isinstance(x, Tensor) else x, tree)

    def returning(self, *results: Any) -> Any:
        """`results`, followed by the auxiliary output if there is one."""
        if self.has_aux:
            return (*results, self.finished(self.aux))
        return results if len(results) > 1 else results[0]

    def _records(self, seeds: Sequence[Any]) -> bool:
        tracked = any(x is not None and x.requires_grad for x in seeds)
        return local.state.grad_enabled and (self.has_history or tracked)

    def pull_back(
        self, seeds: Sequence[Any], keep: bool = True, records: bool | None = None
    ) -> list[Tensor]:
        """Turn a cotangent for each output into one for each input."""
        records = self._records(seeds) if records is None else records
        return _pull(self.outputs, seeds, self.inputs, keep=keep or records, create_graph=records)

    def linearized(self) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        """The function that turns a tangent for each input into one for each output.

        A pull-back is linear in its seeds, so its own pull-back is its transpose.
        """
        moving = [at for at, each in enumerate(self.outputs) if graph.edge_of(each)]
        seeds = {at: _stand_in(rl.zeros_like(self.outputs[at])) for at in moving}
        with _transposing(self.outputs):
            pulled = self.pull_back(list(map(seeds.get, range(len(self.outputs)))), records=True)
        _spend(seeds.values())

        def push_forward(tangents: Sequence[Tensor]) -> list[Tensor]:
            options = {"keep": True, "create_graph": self._records(tangents)}
            found = iter(_pull(pulled, tangents, list(seeds.values()), **options) if seeds else ())
            return [
                next(found) if at in seeds else rl.zeros_like(each)
                for at, each in enumerate(self.outputs)
            ]

        return push_forward
