"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.onnx._export.nodes import Node, concat, reshape, results, sliced

# ONNX's operator, our gates in the order that it wants them, and its attributes.
_LAYERS: dict[str, tuple[str, Sequence[int], dict[str, Any]]] = {
    "RNN_TANH": ("RNN", [0], {}),
    "RNN_RELU": ("RNN", [0], {"activations": ("Relu",)}),
    "GRU": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "LSTM": ("LSTM", [0, 3, 1, 2], {}),
}


def recurrent_layer(
    mode: str, x: Node, state: Sequence[Node], weights: Sequence[Any], reverse: bool
) -> list[Node]:
    """The output rows and the parts of the final state, for `x` of (time, rows, features)."""
    (kind, order, attributes), (rows, width) = _LAYERS[mode], state[0].shape

    def stacked(*parts: Node) -> Node:
        gates = [sliced(y, 0, at * width, (at + 1) * width) for y in parts for at in order]
        return reshape(concat(gates, 0).to(x.dtype), (1, len(gates) * width, *parts[0].shape[1:]))

    weight_ih, weight_hh, bias_ih, bias_hh = weights
    given = stacked(weight_ih), stacked(weight_hh), bias_ih and stacked(bias_ih, bias_hh)
    starts = [reshape(each.to(x.dtype), (1, rows, width)) for each in state]
    output, *finals = results(
        kind,
        [x, *given, None, *starts],
        *[x.dtype] * (1 + len(state)),
        hidden_size=width,
        direction="reverse" if reverse else "forward",
        **attributes,
    )
    output.shaped((x.shape[0], 1, rows, width))
    return [
        reshape(output, (x.shape[0] * rows, width)),
        *[reshape(y, (rows, width)) for y in finals],
    ]
