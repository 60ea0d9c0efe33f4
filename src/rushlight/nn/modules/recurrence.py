"""The arithmetic of recurrent layers: one step of each cell, and the loop over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.autocast import cast, lowered
from rushlight._engine.tensor.ops.recurrence import Cell, State, in_parts, recur
from rushlight._engine.tensor.state import local
from rushlight.nn import functional as F


class Weights(NamedTuple):
    """The parameters of one layer in one direction. `weight_hr` is an LSTM's projection."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None


def _tanh_cell(_: Tensor | None, gates: Tensor, state: State) -> State:
    return (gates.tanh(),)


def _relu_cell(_: Tensor | None, gates: Tensor, state: State) -> State:
    return (gates.relu(),)


def _gru_cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    input_reset, input_keep, input_new = from_input.chunk(3, -1)
    hidden_reset, hidden_keep, hidden_new = from_hidden.chunk(3, -1)
    new = (input_new + (input_reset + hidden_reset).sigmoid() * hidden_new).tanh()
    return (new + (input_keep + hidden_keep).sigmoid() * (state[0] - new),)


def _lstm_cell(_: Tensor | None, gates: Tensor, state: State) -> State:
    write, keep, new, read = gates.chunk(4, -1)
    memory = keep.sigmoid() * state[1] + write.sigmoid() * new.tanh()
    return read.sigmoid() * memory.tanh(), memory


CELLS = {
    "RNN_TANH": Cell(1, _tanh_cell),
    "RNN_RELU": Cell(1, _relu_cell),
    "GRU": Cell(3, _gru_cell, is_additive=False),
    "LSTM": Cell(4, _lstm_cell),
}


def rnn_mode(nonlinearity: str) -> str:
    """Name the plain cell that has this nonlinearity."""
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is {nonlinearity!r}, but must be 'tanh' or 'relu'")
    return f"RNN_{nonlinearity.upper()}"


@composite
def _combine(from_input: Tensor, from_hidden: Tensor, *state: Tensor, cell: Cell) -> State:
    if cell.is_additive:
        return cell.combine(None, from_input + from_hidden, state)
    return cell.combine(from_input, from_hidden, state)


def advance(mode: str, from_input: Tensor, state: State, weights: Weights) -> State:
    """Take one step, given the input already multiplied by `weight_ih`."""
    from_hidden = F.linear(state[0], weights.weight_hh, weights.bias_hh)
    state = _combine(from_input, from_hidden, *state, cell=CELLS[mode])
    if weights.weight_hr is None:
        return state
    return F.linear(state[0], weights.weight_hr), *state[1:]


def _scan_equal_lengths(
    cell: Cell, x: Tensor, state: State, weights: Weights, reverse: bool
) -> tuple[Tensor, State]:
    weight_ih, weight_hh, bias_ih, bias_hh, _ = weights
    if cell.is_additive and bias_ih is not None and bias_hh is not None:
        bias_ih, bias_hh = bias_ih + bias_hh, None
    from_input = F.linear(in_parts(x), weight_ih, bias_ih)
    if local.state.autocast:
        # A GRU's state keeps its precision, as in PyTorch, and the loop computes in one type.
        of = rl.promote_types(from_input.dtype, state[0].dtype)
        types = {x.device.type: from_input.dtype if cell.is_additive else of}
        from_input, weight_hh, bias_hh = (cast(x, types) for x in (from_input, weight_hh, bias_hh))
        state = tuple(cast(part, types) for part in state)
    states, _ = recur(from_input, weight_hh, bias_hh, *state, cell=cell, backwards=reverse)
    outputs = states[0, :, :-1] if reverse else states[0, :, 1:]
    rows = outputs.transpose(0, 1).clone(memory_format=rl.contiguous_format).flatten(0, 2)
    return rows, states[:, :, 0 if reverse else -1].flatten(1, 2).unbind()


def scan(
    mode: str,
    rows: Tensor,
    batch_sizes: Sequence[int],
    state: State,
    weights: Weights,
    reverse: bool,
) -> tuple[Tensor, State]:
    """Run one layer in one direction, and return its output rows and its final state.

    `rows` is packed: `batch_sizes[t]` rows for each time `t`, longest sequences first. A batch of
    equal lengths is the case in which all the sizes are the same.
    """
    if batch_sizes[-1] == batch_sizes[0] > 0 and weights.weight_hr is None:
        x = rows.unflatten(0, (len(batch_sizes), -1))
        if whole := getattr(local.state.transform, "recurrent_layer", None):  # ONNX has such layers
            return whole(mode, x, state, weights, reverse)
        return _scan_equal_lengths(CELLS[mode], x, state, weights, reverse)
    steps = F.linear(rows, weights.weight_ih, weights.bias_ih).split(list(batch_sizes))
    if mode.startswith("RNN") or weights.weight_hr is not None:
        state = lowered(state[0]), *state[1:]  # these come out of a product at every step
    outputs = []
    for from_input in reversed(steps) if reverse else steps:
        active = from_input.shape[0]
        if active == batch_sizes[0]:
            state = moved = advance(mode, from_input, state, weights)
        else:  # sequences that have no element at this time keep their state
            moved = advance(mode, from_input, tuple(part[:active] for part in state), weights)
            state = tuple(
                rl.cat((new, old[active:])) for new, old in zip(moved, state, strict=True)
            )
        outputs.append(moved[0])
    return rl.cat(outputs[::-1] if reverse else outputs), state
