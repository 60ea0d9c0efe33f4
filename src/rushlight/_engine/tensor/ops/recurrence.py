"""A recurrent layer as one native loop over time, forward and backward.

Only the product with the hidden weights is inside the loop. The cell's own derivative comes from
differentiating its code, so a cell is written once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...devices.cpu.caches import odd_lines
from ..backward import gradients
from ..dispatch import composite
from ..grad_mode import is_grad_enabled
from ..state import using
from ..tensor import Tensor
from .joining import stack
from .products import contract
from .repeating import Role, count_parts, repeat

State = tuple[Tensor, ...]
"""(h,), or (h, c) for an LSTM. Each has one row per sequence."""


class Cell(NamedTuple):
    """How a state, and the input's and hidden state's shares of the `gates`, make the next."""

    gates: int
    combine: Callable[[Any, Tensor, State], State]
    is_additive: bool = True
    """Whether only the sum of the shares matters. `combine` then gets None and that sum."""


def in_parts(steps: Tensor) -> Tensor:
    """View (time, rows, features) as `recur` takes it: (parts, time, rows of a part, features)."""
    return steps.unflatten(1, (count_parts(steps.shape[1], steps.device), -1)).transpose(0, 1)


def _packed(matrix: Tensor) -> Tensor:
    """A copy that every step can read as it lies."""
    rows, columns = matrix.shape
    return matrix.new_empty(rows, odd_lines(columns, matrix.element_size()))[:, :columns].copy_(
        matrix
    )


def _hidden_share(
    cell: Cell, from_input: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    return contract(hidden, weight, from_input if cell.is_additive else bias)


@composite
def _step(
    from_input: Tensor,
    from_hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *carried: Tensor,
    cell: Cell,
) -> None:
    before, after = carried[::2], carried[1::2]
    from_hidden.copy_(_hidden_share(cell, from_input, before[0], weight, bias))
    for place, part in zip(
        after,
        cell.combine(None if cell.is_additive else from_input, from_hidden, before),
        strict=True,
    ):
        place.copy_(part)


@composite
def _step_back(
    from_input: Tensor | None,
    from_hidden: Tensor,
    to_input: Tensor | None,
    to_hidden: Tensor,
    weight: Tensor,
    *others: Tensor,
    cell: Cell,
) -> None:
    """`others` are the state before the step, and the gradients of it and of the state after."""
    parts = len(others) // 3
    state, earlier, later = others[:parts], others[parts::2], others[parts + 1 :: 2]
    given = [
        x.detach().requires_grad_() for x in (*state, from_hidden, from_input) if x is not None
    ]
    with using(grad_enabled=True):
        after = cell.combine(
            None if from_input is None else given[-1], given[parts], tuple(given[:parts])
        )
    found = gradients(after, later, given)
    for place, grad in zip((to_hidden, to_input), found[parts:], strict=False):
        assert place is not None and grad is not None
        place.copy_(grad)
    for place, grad in zip(earlier, found, strict=False):
        if grad is not None:
            place.add_(grad)
    earlier[0].copy_(contract(to_hidden, weight, earlier[0]))


def _unrolled(
    from_input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    state: State,
    cell: Cell,
    backwards: bool,
) -> Tensor:
    """The plain form, for higher derivatives."""
    states = [stack(state)]
    for share in from_input.unbind(1)[:: -1 if backwards else 1]:
        from_hidden = _hidden_share(cell, share, state[0], weight.t(), bias)
        state = cell.combine(None if cell.is_additive else share, from_hidden, state)
        states.append(stack(state))
    return stack(states[:: -1 if backwards else 1], 2)


def _carried(states: Tensor, backwards: bool) -> list[tuple[Tensor, Role]]:
    """Each tensor of the state before a step, and after it."""
    roles = (Role.NEXT, Role.CURRENT) if backwards else (Role.CURRENT, Role.NEXT)
    return [(history, role) for history in states for role in roles]


@composite
def recur(
    from_input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *state: Tensor,
    cell: Cell,
    backwards: bool,
) -> tuple[Tensor, Tensor | None]:
    """All states, as (h or c, parts, time + 1, rows, features). If `backwards`, the first is last.

    `from_input` is `in_parts`, and includes `bias` if the cell is additive. See `repeating.Role`.
    """
    state = tuple(each.unflatten(0, from_input.shape[::2]) for each in state)
    if is_grad_enabled():
        return _unrolled(from_input, weight, bias, state, cell, backwards), None
    from_input = from_input.contiguous()
    parts, times = from_input.shape[:2]
    states = from_input.new_empty(len(state), parts, times + 1, *state[0].shape[1:])
    from_hidden = from_input.new_empty(from_input.shape)
    for history, start in zip(states, state, strict=True):
        history[:, -1 if backwards else 0] = start
    stepped = (from_input, Role.CURRENT), (from_hidden, Role.CURRENT)
    shared = (_packed(weight.t()), Role.SHARED), (bias, Role.SHARED)
    repeat(_step, *stepped, *shared, *_carried(states, backwards), backwards=backwards, cell=cell)
    return states, from_hidden


@recur.define_vjp
def _recur_vjp(
    grad: Tensor,
    from_input: Tensor,
    weight: Tensor,
    out: Tensor,
    extras: Sequence[Tensor],
    cell: Cell,
    backwards: bool,
) -> tuple[Tensor, ...]:
    grads, to_hidden = grad._arranged(tuple(range(5))), grad.new_empty(from_input.shape)
    before = out[:, :, 1:] if backwards else out[:, :, :-1]
    own, to_input = (
        (None, None)
        if cell.is_additive
        else (from_input.contiguous(), grad.new_empty(from_input.shape))
    )
    stepped = [(each, Role.CURRENT) for each in (own, extras[0], to_input, to_hidden, *before)]
    shared = _packed(weight), Role.SHARED
    repeat(
        _step_back,
        *stepped[:4],
        shared,
        *stepped[4:],
        *_carried(grads, backwards),
        backwards=not backwards,
        cell=cell,
    )
    to_weight = (to_hidden.flatten(1, 2).mT @ before[0].flatten(1, 2)).sum(0)
    to_bias, to_start = to_hidden.sum((0, 1, 2)), grads[:, :, -1 if backwards else 0].flatten(1, 2)
    return to_hidden if to_input is None else to_input, to_weight, to_bias, *to_start
