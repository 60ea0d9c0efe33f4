"""ONNX import: a file is read into a graph, its tensors get their roles, and a module runs it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator
from typing import IO, Any

from rushlight.onnx._import import operators
from rushlight.onnx._import.files import Source
from rushlight.onnx._import.host import at_once
from rushlight.onnx._import.model import Model
from rushlight.onnx._import.patterns import join_layers, store_by_output
from rushlight.onnx._import.reading import Reader
from rushlight.onnx._import.roles import assign_roles, resolve_modes
from rushlight.onnx._import.support import RESOLVED_AT_LOAD
from rushlight.onnx._import.table import OPERATORS


def load(f: str | os.PathLike[str] | IO[bytes] | Any, *, trainable: Collection[str] = ()) -> Model:
    """A module that computes what an ONNX model does, and can be compiled and trained further.

    `f` is a path, a binary file or an `onnx.ModelProto`. The model's weights become parameters,
    as do the tensors that are named in `trainable`. The module starts in the mode that the file was
    written for, which is nearly always `eval()`.

    A model that needs anything unsupported raises a `NotImplementedError` that lists all of it.
    """
    if isinstance(trainable, str):
        raise TypeError(f"onnx.load: trainable must be a list of names, as in [{trainable!r}].")
    source = Source(f)
    with at_once():
        with _blaming(source):
            reader = Reader(source)
        if refused := reader.support.refused:
            lines = [f"\n  {kind}: {', '.join(sorted(of))}" for kind, of in refused.items()]
            raise NotImplementedError(
                f"Cannot load {source}, which needs what rushlight lacks:{''.join(lines)}"
            )
        graph, tensors = reader.graph, reader.initializers | reader.constants
        floating = {name for name, each in tensors.items() if each.is_floating_point()}
        if unknown := sorted(set(trainable) - (floating & graph.captured())):
            raise ValueError(f"onnx.load: {source} uses no floating-point tensors named {unknown}.")
        with _blaming(source):
            is_for_training = resolve_modes(graph, tensors)
            roles = assign_roles(graph, reader.initializers, reader.constants, trainable)
            join_layers(graph, roles)
            store_by_output(graph, roles)
            return Model(graph, reader.inputs, roles).train(is_for_training)


@contextlib.contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:  # a damaged file can break any assumption, ours or a library's
        raise RuntimeError(f"Cannot load {source} as an ONNX model: {error}") from error


def supported_operators() -> list[str]:
    """The names of the ONNX operators that `load` accepts."""
    return sorted([*OPERATORS, *RESOLVED_AT_LOAD])
