"""Recurrent cells, which take a single time step per call."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.arguments import Device, DType, new_parameter
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.recurrence import CELLS, State, Weights, advance, rnn_mode
from rushlight.nn.parameter import Parameter

__all__ = ["GRUCell", "LSTMCell", "RNNCell", "RNNCellBase"]


class _Recurrent(Module):
    """What cells and multi-step layers have in common."""

    _shown_bare = ("input_size", "hidden_size")
    mode: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly within one over the square root of `hidden_size`."""
        bound = 1 / math.sqrt(self.hidden_size) if self.hidden_size else 0.0
        for param in self.parameters():
            init.uniform_(param, -bound, bound)

    def _check_input(self, input: Tensor, ranks: tuple[int, ...]) -> None:
        if input.ndim in ranks and input.shape[-1] == self.input_size:
            return
        found = f"{type(self).__name__}: input {tuple(input.shape)}"
        if input.ndim not in ranks:
            raise ValueError(f"{found} needs {' or '.join(map(str, ranks))} dimensions")
        raise RuntimeError(f"{found} must end in input_size={self.input_size}")

    def _starting_state(
        self, hx: Tensor | State | None, shapes: list[tuple[int, ...]], like: Tensor
    ) -> State:
        """Check the caller's state against `shapes`, or make one of zeros."""
        if hx is None:
            return tuple(like.new_zeros(shape) for shape in shapes)
        state = (hx,) if isinstance(hx, Tensor) else tuple(hx)
        found = [tuple(part.shape) for part in state]
        if found != shapes:
            fits_no_cell = isinstance(self, RNNCellBase) and any(len(x) > 2 for x in found)
            raise (ValueError if fits_no_cell else RuntimeError)(
                f"{type(self).__name__}: the state is {' and '.join(map(str, found))}, "
                f"but this input needs {' and '.join(map(str, shapes))}"
            )
        return state


class RNNCellBase(_Recurrent):
    """The base class of `RNNCell`, `GRUCell` and `LSTMCell`."""

    _shown_unless: ClassVar[Mapping[str, object]] = {"bias": True}
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        rows = CELLS[self.mode].gates * hidden_size
        self.weight_ih = new_parameter((rows, input_size), device, dtype)
        self.weight_hh = new_parameter((rows, hidden_size), device, dtype)
        self._optional_parameter("bias_ih", bias, (rows,), device, dtype)
        self._optional_parameter("bias_hh", bias, (rows,), device, dtype)
        self.reset_parameters()

    def _step(self, input: Tensor, hx: Tensor | State | None, parts: int) -> State:
        self._check_input(input, (1, 2))
        state = self._starting_state(hx, [(*input.shape[:-1], self.hidden_size)] * parts, input)
        batched = input.ndim == 2
        if not batched:
            input, state = input.unsqueeze(0), tuple(part.unsqueeze(0) for part in state)
        weights = Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        state = advance(self.mode, F.linear(input, self.weight_ih, self.bias_ih), state, weights)
        return state if batched else tuple(part.squeeze(0) for part in state)


class RNNCell(RNNCellBase):
    """One step of `RNN`. `(N, input_size)` and a state `(N, hidden_size)` in, a new state out."""

    _shown_unless: ClassVar[Mapping[str, object]] = {"bias": True, "nonlinearity": "tanh"}

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self.mode = rnn_mode(nonlinearity)
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"mode": rnn_mode(state["nonlinearity"])} | state)  # PyTorch has none

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(input, hx, 1)[0]


class GRUCell(RNNCellBase):
    """One step of `GRU`. `(N, input_size)` and a state `(N, hidden_size)` in, a new state out."""

    mode = "GRU"

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(input, hx, 1)[0]


class LSTMCell(RNNCellBase):
    """One step of `LSTM`. `(N, input_size)` and a state `(h, c)` in, the next `(h, c)` out."""

    mode = "LSTM"

    def forward(self, input: Tensor, hx: State | None = None) -> State:
        return self._step(input, hx, 2)
