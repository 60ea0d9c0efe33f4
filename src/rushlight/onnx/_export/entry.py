"""`export`: reads the arguments, and runs the model under the recorder."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.layout import dense
from rushlight._engine.core.shapes import Ints
from rushlight._engine.core.trees import holding, leaves
from rushlight._engine.tensor.exchange import values_of
from rushlight._engine.tensor.state import flush, using
from rushlight.nn import Module
from rushlight.onnx._export import axes
from rushlight.onnx._export.merging import merged
from rushlight.onnx._export.nodes import ExportError, Node, operator
from rushlight.onnx._export.preserving import snapshot
from rushlight.onnx._export.probing import Probes
from rushlight.onnx._export.program import File, ONNXProgram, check, declared
from rushlight.onnx._export.protobuf import Writer
from rushlight.onnx._export.recorder import Recorder, identity_of
from rushlight.onnx._library import library
from rushlight.train._scoring import evaluating

_OLDEST_OPSET, _DEFAULT_OPSET = 11, 20
_HINTS = {"autograd_inlining", "do_constant_folding", "dynamo", "fallback", "optimize"}
_ONLY_IF_OFF = {
    "artifacts_dir", "custom_opsets", "custom_translation_table", "dump_exported_program",
    "export_modules_as_functions", "operator_export_type", "profile", "report", "verify",
}  # fmt: skip
_Setting = int | float | str | enum.Enum | rl.dtype | rl.device | None
_is_exporting = ContextVar("is_exporting", default=False)


class TrainingMode(enum.Enum):
    """The mode that `export` records a model in. `PRESERVE` is the one that it is in."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


def is_in_onnx_export() -> bool:
    """Whether the calling code is being run by `export`."""
    return _is_exporting.get()


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: File | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None = None,
    opset_version: int | None = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    external_data: bool | None = None,
    training: TrainingMode = TrainingMode.EVAL,
    verbose: bool | None = None,
    **options: Any,
) -> ONNXProgram:
    """Turn a module or a function into an ONNX model, and save it to `f` if that is given.

    The tensors in `args` and `kwargs` become the inputs, and only their types and shapes matter.
    Other arguments are fixed in the graph. `dynamic_axes` says by input name which axes may have
    other sizes; `dynamic_shapes` says it by argument. Without `export_params`, the weights become
    inputs too. What cannot be exported exactly raises an `ExportError`.
    """
    opset = _checked_options(opset_version, options)
    args = args if isinstance(args, tuple) else (args,)
    if kwargs is None and args and type(args[-1]) is dict:  # PyTorch's older way to pass them
        args, kwargs = args[:-1], args[-1]
    arguments = args, dict(kwargs or {})
    with _in_mode(_owner_of(model), training), using(tape=None, transform=None, grad_enabled=False):
        runs = _Runs(model, arguments, input_names, opset)
        if dynamic_shapes is None:
            given = [axes.from_dynamic_axes(dynamic_axes or {}, name) for name in runs.names]
        elif dynamic_axes:
            raise ValueError("onnx.export: takes dynamic_axes or dynamic_shapes, but got both.")
        else:
            forward = model.forward if isinstance(model, Module) else model
            given = axes.from_dynamic_shapes(dynamic_shapes, forward, *arguments)
        marks = list(map(axes.marks_for, runs.names, [x.ndim for x in runs.examples], given))
        runs.axes = axes.gathered(runs.examples, marks)
        probes = Probes(runs.record, runs.axes)
        outputs = _named_outputs(probes, output_names, dynamic_axes or {}, runs)
        inputs = runs.inputs(probes.example)
        graph = merged(probes, inputs)
    weights = {name: values_of(each) for name, each in runs.weights.items()}
    writer = Writer(graph, inputs, outputs, weights, opset)
    check(writer.model, writer.arrays)
    as_inputs = writer.weight_names if keep_initializers_as_inputs or not export_params else []
    skeleton = declared(writer.model, writer.arrays, as_inputs)
    kept = {name: x for name, x in writer.arrays.items() if export_params or name not in as_inputs}
    if verbose:
        print(library().printer.to_text(skeleton))
    program = ONNXProgram(skeleton, kept, external_data)
    if f is not None:
        program.save(f)
    return program


def _checked_options(opset: int | None, options: Mapping[str, Any]) -> int:
    for name, value in options.items():
        if name not in _HINTS | _ONLY_IF_OFF:
            raise TypeError(f"export() got an unexpected keyword argument {name!r}")
        if name in _ONLY_IF_OFF and value:
            raise NotImplementedError(f"onnx.export: {name} is not supported; leave it out.")
    newest = library().defs.onnx_opset_version()
    if opset is not None and opset not in range(_OLDEST_OPSET, newest + 1):
        raise ValueError(
            f"onnx.export: opset_version must be from {_OLDEST_OPSET} to {newest}, not {opset!r}."
        )
    return int(opset or _DEFAULT_OPSET)


def _owner_of(model: Any) -> Any:
    """A method, such as `model.encode`, is exported with its module's weights and mode."""
    return getattr(model, "__self__", model)


@contextlib.contextmanager
def _in_mode(model: Any, mode: TrainingMode) -> Iterator[None]:
    if not isinstance(mode, TrainingMode):
        raise TypeError(f"onnx.export: training must be a TrainingMode, not {mode!r}.")
    flush()
    with contextlib.ExitStack() as stack:
        if isinstance(model, Module) and mode is not TrainingMode.PRESERVE:
            stack.enter_context(evaluating(model))
            model.train(mode is TrainingMode.TRAINING)
        stack.callback(rl.set_rng_state, rl.get_rng_state())
        stack.callback(_is_exporting.reset, _is_exporting.set(True))
        yield


def _names(role: str, given: Sequence[str] | None, count: int, taken: Sequence[str]) -> list[str]:
    if isinstance(given, str) or not all(x and isinstance(x, str) for x in given or ()):
        raise TypeError(f"onnx.export: {role}_names must be a list of names, not {given!r}.")
    names = list(given or ())
    if len(names) > count:
        raise ValueError(f"onnx.export: there are {len(names)} {role}_names for {count} {role}s.")
    names += [f"{role}_{at}" if count > 1 else role for at in range(len(names), count)]
    for name in names:
        if names.count(name) > 1 or name in taken:
            raise ValueError(f"onnx.export: two inputs, outputs or weights are named {name!r}.")
    return names


def _named_outputs(
    probes: Probes, given: Sequence[str] | None, dynamic_axes: Mapping[str, Any], runs: _Runs
) -> dict[str, dict[int, str]]:
    """The name of each output, with those that the caller gave to its axes."""
    outputs, found = probes.recordings[probes.example].outputs, {}
    names = _names("output", given, len(outputs), [*runs.names, *runs.weights])
    if unknown := sorted(dynamic_axes.keys() - {*runs.names, *names}):
        raise ValueError(
            f"onnx.export: dynamic_axes has {unknown[0]!r}, but the inputs and outputs are named "
            f"{[*runs.names, *names]}."
        )
    for name, node in zip(names, outputs, strict=True):
        marks = axes.marks_for(name, node.ndim, axes.from_dynamic_axes(dynamic_axes, name))
        found[name] = {dim: mark.name for dim, mark in marks.items()}
    return found


class _Runs:
    """Calls the model on stand-ins for its inputs, and leaves no trace on it."""

    def __init__(self, model: Any, arguments: Any, names: Sequence[str] | None, opset: int) -> None:
        self.model, self.arguments, self.opset = model, arguments, opset
        self.axes: list[axes.Axis] = []
        self.constants: dict[Hashable, np.ndarray] = {}
        for each in leaves(arguments):
            if not isinstance(each, Tensor | _Setting):
                raise TypeError(
                    "onnx.export: arguments must be tensors, numbers, strings or None, alone or in "
                    f"lists, tuples, dicts and dataclasses, but one is a {type(each).__name__}."
                )
        self.examples = [each for each in leaves(arguments) if isinstance(each, Tensor)]
        owner, state = _owner_of(model), {}
        if isinstance(owner, Module):
            state = owner.state_dict(keep_vars=True) | dict(owner.named_buffers())
        self.weights = {name: x for name, x in state.items() if isinstance(x, Tensor)}
        self.weight_names = {identity_of(x): name for name, x in reversed(self.weights.items())}
        self.names = _names("input", names, len(self.examples), list(self.weights))
        self.restore = snapshot(owner)

    def inputs(self, sizes: Ints) -> list[Node]:
        shapes = [list(each.shape) for each in self.examples]
        for axis, size in zip(self.axes, sizes, strict=True):
            for number, dim in axis.places:
                shapes[number][dim] = size
        return [
            Node("input", (), each.dtype, tuple(shape), name=name)
            for each, shape, name in zip(self.examples, shapes, self.names, strict=True)
        ]

    def record(self, sizes: Ints) -> list[Node]:
        """The outputs, when the dynamic axes have these sizes."""
        recorder = Recorder(self.weight_names, self.constants, self.opset)
        stand_ins = (
            recorder.tensor(
                node, dense(x.dtype, node.shape, None if x.is_contiguous() else x._layout.order)
            )
            for node, x in zip(self.inputs(sizes), self.examples, strict=True)
        )
        given = [next(stand_ins) if isinstance(x, Tensor) else x for x in leaves(self.arguments)]
        args, kwargs = holding(self.arguments, given)
        try:
            with using(transform=recorder):
                returned = [x for x in leaves(self.model(*args, **kwargs)) if x is not None]
            outputs = list(map(recorder.read, returned))
        finally:
            recorder.close()
            self.restore()
        if not outputs or None in outputs:
            kinds = sorted({type(each).__name__ for each in returned})
            raise ExportError(
                "onnx.export: the model must return tensors or numbers, alone or in lists, tuples, "
                f"dicts and dataclasses, but returned {', '.join(kinds) or 'nothing'}."
            )
        return [
            operator("Identity", x).shaped(x.shape) if x.kind == "constant" else x for x in outputs
        ]
