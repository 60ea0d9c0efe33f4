"""Opens an ONNX file, and reads the tensors in it or beside it."""

from __future__ import annotations

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np

from rushlight.onnx._library import library


class Source:
    """A path, a binary file or an `onnx.ModelProto`."""

    def __init__(self, given: Any) -> None:
        self.onnx = library()
        is_path = isinstance(given, str | os.PathLike)
        if not (is_path or hasattr(given, "read") or isinstance(given, self.onnx.ModelProto)):
            raise TypeError(
                "onnx.load: needs a path, a binary file or an onnx.ModelProto, "
                f"but got {type(given).__name__}."
            )
        name = given if is_path else getattr(given, "name", None)
        self.given = given
        self.path = Path(name) if isinstance(name, str | os.PathLike) else None

    def __str__(self) -> str:
        return str(self.path or "the model")

    def model(self) -> Any:
        """The model, with its external data still outside."""
        model = self.given
        if not isinstance(model, self.onnx.ModelProto):
            model = self.onnx.load(model, format="protobuf", load_external_data=False)
        if not (model.graph.output and model.opset_import):
            raise ValueError("it lacks a graph with outputs, or an opset")
        return model

    def array(self, tensor: Any) -> np.ndarray:
        """The values of a `TensorProto`."""
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"the tensor {tensor.name!r} has the shape {list(tensor.dims)}")
        folder = ""
        if tensor.data_location == tensor.EXTERNAL:
            tensor, folder = self._located(tensor)
        return self.onnx.numpy_helper.to_array(tensor, folder)

    def dense(self, sparse: Any) -> np.ndarray:
        """The values of a `SparseTensorProto`."""
        values, indices = self.array(sparse.values), self.array(sparse.indices)
        result = np.zeros(tuple(sparse.dims), values.dtype)
        if indices.ndim == 1:
            result.reshape(-1)[indices] = values
        else:
            result[tuple(indices.T)] = values
        return result

    def _located(self, tensor: Any) -> tuple[Any, str]:
        """A copy of the tensor for `onnx` to fill, and the folder that its data is in."""
        if self.path is None:
            raise ValueError("its weights lie in other files, so it must be loaded by its path")
        twin = copy.deepcopy(tensor)
        locations = [each for each in twin.external_data if each.key == "location"]
        if len(locations) != 1:
            raise ValueError(f"the tensor {tensor.name!r} does not name one file for its data")
        # The model may be a link, to the latest of many or into the store of a download cache.
        folders = self.path.parent.resolve(), self.path.resolve().parent
        choices = [(folder / locations[0].value).resolve() for folder in folders]
        data = next(filter(Path.exists, choices), choices[0])
        if not any(map(data.is_relative_to, folders)):
            raise ValueError(f"its data {locations[0].value!r} lies outside its folder")
        locations[0].value = data.name  # `onnx` follows no links
        return twin, str(data.parent)
