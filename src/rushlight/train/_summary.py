"""A table of a model's layers: their shapes, parameters and arithmetic."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from rushlight._engine.api import Tensor
from rushlight._engine.tensor.state import using
from rushlight.nn import Module
from rushlight.train._flops import FlopCounter
from rushlight.train._scoring import evaluating


@dataclass
class Layer:
    """One call of a module. `parameters` and `flops` include those of the modules inside it."""

    name: str
    kind: str
    depth: int
    shape: Any = None
    parameters: int = 0
    flops: int = 0


@dataclass(repr=False)
class Summary:
    """What `summary` found. It prints as a table. `layers[0]` is the whole model."""

    layers: list[Layer]
    parameters: int
    trainable: int
    flops: int

    def __repr__(self) -> str:
        rows = [("Layer", "Output", "Parameters", "FLOPs")]
        for each in self.layers:
            label = f"{each.name} ({each.kind})" if each.name else each.kind
            shape = str(each.shape).replace("'", "")
            rows.append(
                ("  " * each.depth + label, shape, f"{each.parameters:,}", f"{each.flops:,}")
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                f"{cell:{side}{n}}" for cell, side, n in zip(row, "<<>>", widths, strict=True)
            )
            for row in rows
        ]
        rule = "-" * len(lines[0])
        total = (
            f"{self.parameters:,} parameters, {self.trainable:,} trainable; {self.flops:,} FLOPs"
        )
        return "\n".join([lines[0], rule, *lines[1:], rule, total])


def _shapes(output: Any) -> Any:
    if isinstance(output, Tensor):
        return tuple(output.shape)
    if isinstance(output, Mapping):
        return {name: _shapes(part) for name, part in output.items()}
    return [_shapes(part) for part in output] if isinstance(output, tuple | list) else None


def _count(module: Module) -> int:
    return sum(param.numel() for param in module.parameters())


def summary(model: Module, *inputs: Any, **named_inputs: Any) -> Summary:
    """Run `model` once, in evaluation mode, and tabulate each call of one of its modules.

    FLOPs are those of the forward pass on the whole input: two for each multiply-add in matrix
    products, convolutions, attention and recurrence. A shared parameter counts once.

    >>> import rushlight as rl
    >>> summary(rl.nn.Linear(3, 2), rl.ones(5, 3))
    Layer   Output  Parameters  FLOPs
    ---------------------------------
    Linear  (5, 2)           8     60
    ---------------------------------
    8 parameters, 8 trainable; 60 FLOPs
    """
    names = {module: name for name, module in model.named_modules()}
    counter = FlopCounter()
    layers: list[Layer] = []
    calls: list[tuple[Layer, int]] = []

    def enter(module: Module, args: Any) -> None:
        layers.append(Layer(names.get(module, ""), type(module).__name__, len(calls)))
        calls.append((layers[-1], counter.flops))

    def leave(module: Module, args: Any, output: Any) -> None:
        layer, before = calls.pop()
        layer.shape, layer.parameters = _shapes(output), _count(module)
        layer.flops = counter.flops - before

    with evaluating(model), ExitStack() as hooks, using(transform=counter):
        for module in names:
            hooks.callback(module.register_forward_pre_hook(enter).remove)
            hooks.callback(module.register_forward_hook(leave).remove)
        model(*inputs, **named_inputs)
    trainable = sum(param.numel() for param in model.parameters() if param.requires_grad)
    return Summary(layers, _count(model), trainable, counter.flops)
