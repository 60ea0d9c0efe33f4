"""Recurrent layers that run over whole sequences."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.state import local
from rushlight.nn import functional as F
from rushlight.nn.modules.arguments import Device, DType, new_parameter
from rushlight.nn.modules.recurrence import CELLS, State, Weights, rnn_mode, scan
from rushlight.nn.modules.rnn_cell import _Recurrent
from rushlight.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "RNNBase"]


class RNNBase(_Recurrent):
    """The base class of `RNN`, `GRU` and `LSTM`.

    They take `(L, N, input_size)`, `(N, L, input_size)` if `batch_first`, a single sequence
    `(L, input_size)` or a `PackedSequence`. They return the last layer's output at every step, in
    the same form, and the final state, `(num_layers * directions, N, hidden_size)`.
    """

    _shown_unless: ClassVar[Mapping[str, object]] = {
        "proj_size": 0,
        "num_layers": 1,
        "bias": True,
        "batch_first": False,
        "dropout": 0,
        "bidirectional": False,
    }

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = dropout
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._check_settings()
        self.dropout = float(dropout)
        rows, width = CELLS[self.mode].gates * hidden_size, proj_size or hidden_size
        directions = ("", "_reverse") if bidirectional else ("",)
        # Weights are found by name at each call, so replacing one (as weight_norm does) works.
        self._weight_names: list[dict[str, str]] = []
        for layer in range(num_layers):
            incoming = width * len(directions) if layer else input_size
            shapes: dict[str, tuple[int, ...]]
            shapes = {"weight_ih": (rows, incoming), "weight_hh": (rows, width)}
            if bias:
                shapes.update(bias_ih=(rows,), bias_hh=(rows,))
            if proj_size:
                shapes.update(weight_hr=(proj_size, hidden_size))
            for direction in directions:
                names = {role: f"{role}_l{layer}{direction}" for role in shapes}
                self._weight_names.append(names)
                for role, shape in shapes.items():
                    self.register_parameter(names[role], new_parameter(shape, device, dtype))
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_weight_names" not in state:  # PyTorch saved it
            self._weight_names = [
                {name.partition("_l")[0]: name for name in names} for names in state["_all_weights"]
            ]

    def _check_settings(self) -> None:
        name, dropout = type(self).__name__, self.dropout
        for setting in ("input_size", "hidden_size", "num_layers"):
            value = getattr(self, setting)
            if not hasattr(value, "__index__"):
                raise TypeError(f"{name}: {setting} is {value!r}, but must be an integer")
            if value <= 0:
                raise ValueError(f"{name}: {setting} is {value}, but must be positive")
        if isinstance(dropout, bool) or not isinstance(dropout, Real) or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: dropout is {dropout!r}, but must be between 0 and 1")
        if self.dropout and self.num_layers == 1:
            warnings.warn(f"{name}: dropout acts between layers, and there is one", stacklevel=3)
        if self.proj_size and self.mode != "LSTM":
            raise ValueError(f"{name}: proj_size is {self.proj_size}, but only LSTM projects")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(
                f"{name}: proj_size is {self.proj_size}, but must be at least 0 and below "
                f"hidden_size={self.hidden_size}"
            )

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters, in one list for each layer and direction."""
        return [[getattr(self, name) for name in names.values()] for names in self._weight_names]

    def flatten_parameters(self) -> None:
        """Do nothing: these layers are as fast with their weights in separate tensors."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        output: Tensor | PackedSequence
        if isinstance(input, PackedSequence):
            output, state = self._forward_packed(input, hx)
        else:
            output, state = self._forward_padded(input, hx)
        return output, state if self.mode == "LSTM" else state[0]

    def _state_for(self, hx: Any, batch: tuple[int, ...], like: Tensor) -> State:
        widths = [self.proj_size or self.hidden_size]
        if self.mode == "LSTM":
            widths.append(self.hidden_size)
        shapes = [(len(self._weight_names), *batch, width) for width in widths]
        return self._starting_state(hx, shapes, like)

    def _forward_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        self._check_input(input, (2, 3))
        if input.ndim == 2:
            state = tuple(part.unsqueeze(1) for part in self._state_for(hx, (), input))
            output, state = self._run_layers(input, [1] * input.shape[0], state)
            return output, tuple(part.squeeze(1) for part in state)
        if self.batch_first:
            input = input.transpose(0, 1)
        length, batch, _ = input.shape
        state = self._state_for(hx, (batch,), input)
        rows, state = self._run_layers(input.flatten(0, 1), [batch] * length, state)
        output = rows.view(length, batch, rows.shape[1])
        return output.transpose(0, 1) if self.batch_first else output, state

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        self._check_input(input.data, (2,))
        batch_sizes = input.batch_sizes.tolist()
        state = _reorder(self._state_for(hx, (batch_sizes[0],), input.data), input.sorted_indices)
        rows, state = self._run_layers(input.data, batch_sizes, state)
        return input._replace(data=rows), _reorder(state, input.unsorted_indices)

    def _run_layers(
        self, rows: Tensor, batch_sizes: Sequence[int], state: State
    ) -> tuple[Tensor, State]:
        name = type(self).__name__
        if not batch_sizes:
            raise RuntimeError(f"{name}: the input has no time steps, but needs at least one")
        weights = [
            Weights(**{role: getattr(self, attribute) for role, attribute in names.items()})
            for names in self._weight_names
        ]
        if rows.dtype != weights[0].weight_ih.dtype and not local.state.autocast:
            raise ValueError(
                f"{name}: the input is {rows.dtype}, but the weights are "
                f"{weights[0].weight_ih.dtype}; convert one of them with .to()"
            )
        finals: list[State] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                rows = F.dropout(rows, self.dropout, self.training)
            outputs = []
            for reverse in (False, True) if self.bidirectional else (False,):
                at = len(finals)
                start = tuple(part[at] for part in state)
                output, final = scan(self.mode, rows, batch_sizes, start, weights[at], reverse)
                outputs.append(output)
                finals.append(final)
            rows = rl.cat(outputs, 1) if self.bidirectional else outputs[0]
        return rows, tuple(rl.stack(parts) for parts in zip(*finals, strict=True))


def _reorder(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)


class RNN(RNNBase):
    """Stacked Elman layers, `h = tanh(W x + U h + b)`, or with "relu". Shapes: see `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.mode = rnn_mode(nonlinearity)
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)


class GRU(RNNBase):
    """Stacked gated recurrent units; gates are ordered reset, update, new. See `RNNBase`."""

    mode = "GRU"


class LSTM(RNNBase):
    """Stacked long short-term memory; gates are ordered input, forget, cell, output.

    The state is a pair `(h, c)`, and `proj_size` narrows `h`. Shapes: see `RNNBase`.
    """

    mode = "LSTM"
