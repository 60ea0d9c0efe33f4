"""Recurrent layers, in ONNX's order of gates."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypedDict, Unpack

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.tensor.ops.recurrence import Cell, State, in_parts, recur
from rushlight.nn import functional as F
from rushlight.onnx._import.operators import activations
from rushlight.onnx._import.operators.indexing import reverse_sequence
from rushlight.onnx._import.table import Flag, Floats, Weight, operator

Name = Literal[
    "Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh",
    "HardSigmoid", "Elu", "Softsign", "Softplus",
]  # fmt: skip

_FUNCTIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "Relu": (F.relu, ()),
    "Tanh": (F.tanh, ()),
    "Sigmoid": (F.sigmoid, ()),
    "Softsign": (F.softsign, ()),
    "Softplus": (F.softplus, ()),
    "LeakyRelu": (activations.leaky_relu, ("alpha",)),
    "ThresholdedRelu": (activations.thresholded_relu, ("alpha",)),
    "Elu": (activations.elu, ("alpha",)),
    "HardSigmoid": (activations.hard_sigmoid, ("alpha", "beta")),
    "Affine": (lambda x, alpha=1.0, beta=0.0: alpha * x + beta, ("alpha", "beta")),
    "ScaledTanh": (lambda x, alpha=1.0, beta=1.0: alpha * (beta * x).tanh(), ("alpha", "beta")),
}


class Options(TypedDict, total=False):
    """The attributes that all three layers have."""

    activation_alpha: Floats
    activation_beta: Floats
    activations: tuple[Name, ...]
    clip: float
    direction: Literal["forward", "reverse", "bidirectional"]
    hidden_size: int
    layout: Flag


class _Activation(NamedTuple):
    name: str
    settings: tuple[tuple[str, float], ...]
    clip: float | None

    def __call__(self, x: Tensor) -> Tensor:
        x = x if self.clip is None else x.clamp(-self.clip, self.clip)
        return _FUNCTIONS[self.name][0](x, **dict(self.settings))


def _activations(options: Options, usual: Sequence[Name], directions: int) -> list[_Activation]:
    """Each function takes the next of the alphas and betas, if it has a use for one."""
    given = {"alpha": [*options.get("activation_alpha", ())]}
    given["beta"] = [*options.get("activation_beta", ())]
    return [
        _Activation(
            name,
            tuple([(key, given[key].pop(0)) for key in _FUNCTIONS[name][1] if given[key]]),
            options.get("clip"),
        )
        for name in options.get("activations") or [*usual] * directions
    ]


@functools.lru_cache(maxsize=64)
def _rnn_cell(f: _Activation) -> Cell:
    return Cell(1, lambda _, gates, state: (f(gates),))


@functools.lru_cache(maxsize=64)
def _gru_cell(f: _Activation, g: _Activation) -> Cell:
    def combine(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        input_keep, input_reset, input_new = from_input.chunk(3, -1)
        hidden_keep, hidden_reset, hidden_new = from_hidden.chunk(3, -1)
        new = g(input_new + f(input_reset + hidden_reset) * hidden_new)
        return (new + f(input_keep + hidden_keep) * (state[0] - new),)

    return Cell(3, combine, is_additive=False)


def _lstm_step(
    gates: Tensor,
    memory: Tensor,
    functions: Sequence[_Activation],
    coupled: int,
    peepholes: State = (),
) -> State:
    (f, g, h), (write, read, keep, new) = functions, gates.chunk(4, -1)
    if peepholes:
        write, keep = write + peepholes[0] * memory, keep + peepholes[2] * memory
    write = f(write)
    memory = (1 - write if coupled else f(keep)) * memory + write * g(new)
    read = read + peepholes[1] * memory if peepholes else read
    return f(read) * h._replace(clip=None)(memory), memory


@functools.lru_cache(maxsize=64)
def _lstm_cell(coupled: int, *functions: _Activation) -> Cell:
    return Cell(4, lambda _, gates, state: _lstm_step(gates, state[1], functions, coupled))


class _Pass(NamedTuple):
    """One direction of a layer."""

    number: int
    functions: Sequence[_Activation]
    from_input: Tensor
    weight: Tensor
    bias: Tensor | None
    start: State
    backwards: bool

    def natively(self, cell: Cell) -> Tensor:
        """All states, as (h or c, time + 1, rows, features). If `backwards`, the first is last."""
        from_input, bias, of = self.from_input, self.bias, self.from_input.dtype
        if cell.is_additive and bias is not None:
            from_input, bias = from_input + bias.to(of), None
        operands = [x if x is None else x.to(of) for x in (self.weight, bias, *self.start)]
        states, _ = recur(in_parts(from_input), *operands, cell=cell, backwards=self.backwards)
        return states.transpose(1, 2).flatten(2, 3)

    def in_python(self, step: Callable[[Tensor, State], State]) -> Tensor:
        """The same, for cells that need more than one product with the hidden state."""
        order, states = -1 if self.backwards else 1, [self.start]
        for share in self.from_input.unbind()[::order]:
            states.append(step(share, states[-1]))
        return rl.stack([rl.stack(state) for state in states[::order]], 1)


def _layer(
    x: Tensor,
    weights: tuple[Tensor, Tensor, Tensor | None],
    lengths: Tensor | None,
    starts: Sequence[Tensor | None],
    options: Options,
    usual: Sequence[Name],
    scan: Callable[[_Pass], Tensor],
) -> tuple[Tensor, ...]:
    (w, r, b), batch_first = weights, options.get("layout")
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    directions, features = ways[options.get("direction", "forward")], r.shape[-1]
    if len(w) != len(directions) or options.get("hidden_size", features) != features:
        raise ShapeError(f"The weights {list(r.shape)} do not fit the direction and hidden_size.")
    x = x.transpose(0, 1) if batch_first else x
    functions = _activations(options, usual, len(directions))
    outputs, finals = [], []
    for at, backwards in enumerate(directions):
        start = [
            x.new_zeros(x.shape[1], features) if each is None else each.select(batch_first or 0, at)
            for each in starts
        ]
        input_bias, hidden_bias = (None, None) if b is None else b[at].chunk(2)
        # Sequences of unequal length are turned round, so that all of them start together.
        turned = lengths if backwards else None
        steps = x if turned is None else reverse_sequence(x, turned)
        backwards = backwards and turned is None
        own = functions[at * len(usual) :][: len(usual)]
        from_input = F.linear(steps, w[at], input_bias)
        states = scan(_Pass(at, own, from_input, r[at], hidden_bias, tuple(start), backwards))
        output, final = (
            (states[0, :-1], states[:, 0]) if backwards else (states[0, 1:], states[:, -1])
        )
        if lengths is not None:
            final = states[:, lengths, rl.arange(len(lengths), device=x.device)]
            final = final.where(lengths[:, None] > 0, 0)
            times = rl.arange(len(x), device=x.device)[:, None, None]
            output = output.where(times < lengths[:, None], 0)
        outputs.append(output if turned is None else reverse_sequence(output, turned))
        finals.append(final)
    if batch_first:
        return rl.stack(outputs, 2).transpose(0, 1), *rl.stack(finals, 2).unbind()
    return rl.stack(outputs, 1), *rl.stack(finals, 1).unbind()


@operator("RNN", since=7)
def rnn(
    x: Tensor,
    w: Weight,
    r: Weight,
    b: Weight | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    **options: Unpack[Options],
) -> tuple[Tensor, ...]:
    def scan(way: _Pass) -> Tensor:
        return way.natively(_rnn_cell(*way.functions))

    return _layer(x, (w, r, b), lengths, [hidden], options, ["Tanh"], scan)


@operator("GRU", since=7)
def gru(
    x: Tensor,
    w: Weight,
    r: Weight,
    b: Weight | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **options: Unpack[Options],
) -> tuple[Tensor, ...]:
    def scan(way: _Pass) -> Tensor:
        if linear_before_reset:
            return way.natively(_gru_cell(*way.functions))
        (f, g), sizes = way.functions, [2 * r.shape[-1], r.shape[-1]]
        to_gates, to_new = way.weight.split(sizes)

        def step(share: Tensor, state: State) -> State:
            gates, new = (share if way.bias is None else share + way.bias).split(sizes, 1)
            keep, reset = f(gates + F.linear(state[0], to_gates)).chunk(2, 1)
            new = g(new + F.linear(reset * state[0], to_new))
            return (new + keep * (state[0] - new),)

        return way.in_python(step)

    return _layer(x, (w, r, b), lengths, [hidden], options, ["Sigmoid", "Tanh"], scan)


@operator("LSTM", since=7)
def lstm(
    x: Tensor,
    w: Weight,
    r: Weight,
    b: Weight | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    memory: Tensor | None = None,
    peepholes: Weight | None = None,
    *,
    input_forget: Flag = 0,
    **options: Unpack[Options],
) -> tuple[Tensor, ...]:
    def scan(way: _Pass) -> Tensor:
        if peepholes is None:
            return way.natively(_lstm_cell(input_forget, *way.functions))
        own = peepholes[way.number].chunk(3)

        def step(share: Tensor, state: State) -> State:
            gates = share + F.linear(state[0], way.weight, way.bias)
            return _lstm_step(gates, state[1], way.functions, input_forget, own)

        return way.in_python(step)

    return _layer(
        x, (w, r, b), lengths, [hidden, memory], options, ["Sigmoid", "Tanh", "Tanh"], scan
    )
