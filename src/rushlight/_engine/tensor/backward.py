"""The backward engine.

A node is younger than all that it depends on, so taking the youngest node that has a gradient is
a valid order, and needs no pass over the graph beforehand.
"""

from __future__ import annotations

import bisect
import heapq
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..compiler.tape import Tape
from ..core.errors import AutogradError
from ..core.shapes import may_overlap_itself
from . import graph
from .graph import Edge, Gradients, Node, ancestry, edge_of
from .hooks import Hooks
from .state import local, using
from .tensor import Tensor, alias

_ONE: Any = 1.0

Pairs = Iterator[tuple[Tensor, Tensor]]
relays: list[Callable[[Pairs, Sequence[Node], bool], Pairs]] = []
"""While there are any, each gradient goes through them as soon as it is final.

A relay gets the tensors with their gradients, the nodes of the pass from oldest to youngest, and
whether what it yields will be added to `.grad`. It may change gradients and hold them back.
"""


def lent(grad: Tensor) -> Tensor:
    """`grad` as a tensor that the engine will not keep or change."""
    if edge_of(grad):
        return grad  # only copies of these become a `.grad`
    grad = alias(grad)
    grad._lent = True
    return grad


def solid(grad: Tensor) -> Tensor:
    """`grad` for users to view and change: a copy, if it is a broadcast to save memory."""
    of = grad._layout
    return grad.contiguous() if may_overlap_itself(of.shape, of.strides) else grad


def _through_hooks(hooks: Hooks | None, grad: Tensor) -> Tensor:
    for hook in tuple(hooks.values()) if hooks else ():
        grad = solid(grad)
        changed = hook(grad)
        if changed is not None:
            if not isinstance(changed, Tensor):
                raise TypeError(
                    f"A hook returned a {type(changed).__name__}, not a tensor or None."
                )
            if (changed.shape, changed.dtype) != (grad.shape, grad.dtype):
                raise AutogradError(
                    f"A hook turned a {grad._layout} gradient into {changed._layout}."
                )
            grad = changed
    return lent(grad)


def _leading_to(roots: Sequence[Edge], wanted: set[Edge]) -> set[Node]:
    """The nodes from which some wanted edge can be reached."""
    useful: set[Node] = set()
    for node in ancestry(source for source, _ in roots):
        if any(edge and (edge in wanted or edge[0] in useful) for edge in node.edges):
            useful.add(node)
    return useful


def _last_uses(nodes: Sequence[Node]) -> dict[Edge, int]:
    """For each edge behind `nodes`, the sequence of the last node to send a gradient along it."""
    return {
        edge: node.sequence for node in reversed(ancestry(nodes)) for edge in node.edges if edge
    }


def _releases(nodes: Sequence[Node]) -> list[tuple[int, Edge]]:
    """Each leaf, after the sequence of the last node that adds to its gradient or reads its value.

    They are in the order opposite to that in which the backward pass gets there.
    """
    last_reads = {
        saved._storage: node.sequence
        for node in reversed(nodes)
        for saved, _ in getattr(node, "versions", ())
    }
    # A checkpointed node has saved nothing yet, and may read any leaf of its segment to do so.
    rerunning = [x.sequence for x in nodes if x.hooks and getattr(x, "saved", None) == []]
    releases = []
    for edge, last in _last_uses(nodes).items():
        if isinstance(leaf := edge[0], Tensor):
            if at := bisect.bisect_right(rerunning, last):
                last = rerunning[at - 1]
            releases.append((min(last, last_reads.get(leaf._storage, last)), edge))
    return sorted(releases, key=lambda each: each[0])


def _watched(node: Node, grads: Gradients, keep: bool) -> Gradients:
    """Run a node in anomaly mode."""
    try:
        found = node.backward(grads, keep)
        for at, grad in enumerate(found if graph.checks_for_nan else ()):
            if grad is not None and (grad != grad).any():
                raise AutogradError(
                    f"Function '{node.name()}' returned nan values in its {at}th output."
                )
    except Exception:
        origin = "".join(node.origin.format()) if node.origin else "(before detection was on)"
        warnings.warn(f"Error detected in {node.name()}, recorded at:\n{origin}", stacklevel=5)
        raise
    return found


def _propagate(
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    keep: bool,
    wanted: set[Edge] | None,
    releases: list[tuple[int, Edge]] | None = None,
) -> Iterator[tuple[Edge, Tensor]]:
    """The gradient of each wanted edge, or of every leaf, that the roots depend on.

    Leaves come as `releases` has it. Without that they come at the end, or, if all are wanted,
    those that are complete come before any code of the user's runs.
    """
    useful = None if wanted is None else _leading_to(roots, wanted)
    pending: dict[Node, list[Tensor | None]] = {}
    queue: list[tuple[int, Node]] = []
    found: dict[Edge, Tensor] = {}
    last_uses = None
    state, watching = local.state, graph.detects_anomalies
    edges: Sequence[Edge | None] = roots
    arrived: Sequence[Tensor | None] = seeds
    while True:
        for edge, grad in zip(edges, arrived):  # noqa: B905 (a hot path)
            if edge is None or grad is None:
                continue
            node, index = edge
            if not isinstance(node, Node):
                found[edge] = found[edge] + grad if edge in found else grad
                continue
            sums = pending.get(node)
            if sums is None:
                pending[node] = sums = [None] * node.outputs
                heapq.heappush(queue, (-node.sequence, node))
            earlier = sums[index]
            sums[index] = grad if earlier is None else earlier + grad
        if not queue:
            break
        arrived, grad, earlier = (), None, None  # let go, so that memory is freed early
        node = heapq.heappop(queue)[1]
        sums = pending.pop(node)
        while releases and releases[-1][0] > node.sequence:
            edge = releases.pop()[1]
            if edge in found and (wanted is None or edge in wanted):
                yield edge, found.pop(edge)
        if node.hooks is not None or wanted:
            if found and wanted is None and releases is None:
                last_uses = last_uses or _last_uses([node, *pending])
                for edge in [x for x in found if last_uses.get(x, math.inf) > node.sequence]:
                    yield edge, found.pop(edge)
            for index, grad in enumerate(sums):
                is_wanted = bool(wanted and (node, index) in wanted)
                if grad is not None and (is_wanted or useful is None or node in useful):
                    sums[index] = grad = _through_hooks((node.hooks or {}).get(index), grad)
                    if is_wanted:
                        found[node, index] = grad
        if useful is None or node in useful:
            if node.replayer and state.tape is None:
                state.tape = Tape(node.replayer)
            edges = node.edges
            arrived = _watched(node, sums, keep) if watching else node.backward(sums, keep)
    yield from found.items() if wanted is None else [x for x in found.items() if x[0] in wanted]


def finished_gradients(
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    keep: bool,
    owners: Mapping[Edge, Tensor] | None,
    accumulating: bool,
) -> Pairs:
    """Each of `owners`, or each leaf, with its gradient: early, and past hooks and relays."""
    nodes, wanted = ancestry(source for source, _ in roots), set(owners) if owners else None

    def hooked() -> Pairs:
        for edge, grad in _propagate(roots, seeds, keep, wanted, _releases(nodes)):
            tensor: Any = owners[edge] if owners else edge[0]
            if tensor._requires_grad and not tensor._retaining:
                yield tensor, _through_hooks(tensor._hooks, grad) if tensor._hooks else grad

    pairs = hooked()
    for relay in tuple(relays):
        pairs = relay(pairs, nodes, accumulating)
    return pairs


def _deliver(tensor: Tensor, grad: Tensor, hooked: bool = False) -> None:
    """Finish a gradient that `backward` was asked for."""
    if not tensor._requires_grad or tensor._retaining:
        return
    hooks = tensor._hooks
    accumulate(tensor, _through_hooks(hooks, grad) if hooks and not hooked else grad)
    if tensor._hooks_after:
        for hook in tuple(tensor._hooks_after.values()):
            hook(tensor)


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add to `tensor.grad`."""
    if tensor._grad is None:
        tensor._grad = owned(tensor, grad)
    elif local.state.grad_enabled:
        tensor._grad = tensor._grad + grad
    else:
        tensor._grad.add_(grad)


def owned(tensor: Tensor, grad: Tensor) -> Tensor:
    """`grad`, arranged as `tensor` is and for nobody else to see. It is copied only if need be."""
    if (
        grad._layout is tensor._layout
        and grad._base is None
        and not (grad._lent or grad._requires_grad)
    ):
        return grad
    return grad._arranged(tensor._layout.order)


def seeded(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], as_number: bool = False
) -> tuple[list[Edge], list[Tensor]]:
    """The outputs' edges, and the gradient that each starts with.

    With `as_number`, a seed of 1 that only the engine will see is not made a tensor.
    """
    if len(outputs) != len(seeds):
        raise AutogradError(
            f"Got {len(outputs)} tensors to differentiate and {len(seeds)} gradients."
        )
    roots: list[Edge] = []
    grads = []
    for output, seed in zip(outputs, seeds):  # noqa: B905 (a hot path)
        edge = edge_of(output)
        if edge is None:
            raise AutogradError(
                f"element {len(roots)} of tensors does not require grad and does not have a "
                f"grad_fn. It was computed under no_grad(), or from tensors that do not require "
                f"grad."
            )
        if seed is None:
            if output._layout.numel != 1:
                raise AutogradError(
                    f"grad can be implicitly created only for scalar outputs, and this one is "
                    f"{output._layout}. Reduce it with .sum() or .mean(), or pass a gradient."
                )
            source = edge[0]
            is_unseen = (
                as_number
                and isinstance(source, Node)
                and source.takes_numbers
                and source.hooks is None
            )
            seed = _ONE if is_unseen else output._new_like(output._layout, 1)
        elif not isinstance(seed, Tensor):
            raise TypeError(f"A gradient must be a Tensor or None, not {type(seed).__name__}.")
        elif seed.shape != output.shape:
            raise AutogradError(
                f"The gradient given for a {output._layout} output is {seed._layout}."
            )
        else:
            seed = lent(seed.to(output.dtype))
        roots.append(edge)
        grads.append(seed)
    return roots, grads


def edges_wanted(inputs: Sequence[Tensor]) -> list[Edge]:
    edges = [edge_of(each) for each in inputs]
    if not edges or not all(edges):
        raise AutogradError("Gradients need at least one input, and every input must require grad.")
    return [each for each in edges if each]


def backward(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    keep: bool = False,
    create_graph: bool = False,
    inputs: Sequence[Tensor] | None = None,
) -> None:
    """Add the outputs' gradients to `.grad` of the `inputs`, or of all leaves."""
    state = local.state
    if state.transform:
        raise inside_vmap("backward")
    roots, grads = seeded(
        outputs, seeds, as_number=not (create_graph or inputs or len(outputs) > 1)
    )
    owners = None if inputs is None else dict(zip(edges_wanted(inputs), inputs, strict=True))
    tape, was_enabled, state.grad_enabled = state.tape, state.grad_enabled, create_graph
    try:
        if relays:
            for tensor, grad in finished_gradients(roots, grads, keep, owners, accumulating=True):
                _deliver(tensor, grad, hooked=True)
        elif owners:
            for edge, grad in _propagate(roots, grads, keep, set(owners)):
                _deliver(owners[edge], grad)
        else:
            for (leaf, _), grad in _propagate(roots, grads, keep, None):
                _deliver(leaf, grad)  # type: ignore[arg-type]
    finally:
        state.grad_enabled = was_enabled
        if state.tape is not tape:
            finish_recording()


def gradients(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    inputs: Sequence[Tensor],
    keep: bool = False,
    create_graph: bool = False,
) -> list[Tensor | None]:
    """The outputs' gradient for each input, or None for one that they do not depend on."""
    (roots, grads), edges, tape = seeded(outputs, seeds), edges_wanted(inputs), local.state.tape
    try:
        with using(grad_enabled=create_graph):
            found = dict(_propagate(roots, grads, keep, set(edges)))
            for edge, grad in found.items():
                if isinstance(leaf := edge[0], Tensor) and leaf._hooks:
                    found[edge] = _through_hooks(leaf._hooks, grad)
    finally:
        if local.state.tape is not tape:
            finish_recording()
    return [found.get(edge) for edge in edges]


def inside_vmap(name: str) -> AutogradError:
    return AutogradError(f"{name}() cannot be called inside vmap. Map func.grad(f) instead.")


def finish_recording() -> None:
    state = local.state
    tape, state.tape = state.tape, None
    assert tape is not None
    tape.flush()
