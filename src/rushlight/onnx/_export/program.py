"""An exported model, and its files."""

from __future__ import annotations

import copy
import glob
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from rushlight._engine.core import dtypes
from rushlight.onnx._export.nodes import ExportError
from rushlight.onnx._library import ELEMENT_TYPES, library
from rushlight.serialization._atomic import open_atomic

File = str | os.PathLike[str] | IO[bytes]

_LARGEST_MESSAGE = 2**31 - 1
_HEADER = 256
"""An upper bound on the bytes that an initializer takes besides its name and its values."""
_PAGE = 1 << 16
"""A runtime can map weights into memory if they start at a multiple of this."""
_LARGEST_INSIDE = 1024


class ONNXProgram:
    """What `export` returns. It shares the model's weights until it is saved."""

    def __init__(
        self, skeleton: Any, arrays: Mapping[str, np.ndarray], external_data: bool | None
    ) -> None:
        self._skeleton, self._arrays, self._external_data = skeleton, arrays, external_data

    @property
    def model_proto(self) -> Any:
        """A new `onnx.ModelProto`, with the weights in it."""
        return self._with_weights({})

    def save(self, destination: File, *, external_data: bool | None = None) -> None:
        """Write the model. An earlier file is replaced only by a complete one.

        The weights go to a second file, named as the first plus `.data`, if `external_data` is
        true. Without it here or in `export`, they do if the first, which holds 2 GB, is too small.
        """
        external_data = self._external_data if external_data is None else external_data
        size = sum(x.nbytes + len(name) + _HEADER for name, x in self._arrays.items())
        is_large = size + self._skeleton.ByteSize() > _LARGEST_MESSAGE
        is_path = isinstance(destination, str | os.PathLike)
        if (is_large or external_data) and (external_data is False or not is_path):
            raise ValueError(
                f"onnx.export: {size / 1e9:.1f} GB of weights are to go to a file of their own, "
                "which needs a path as the destination, and external_data not to be False."
            )
        if not isinstance(destination, str | os.PathLike):
            destination.write(self.model_proto.SerializeToString())
        elif not Path(destination).resolve().parent.is_dir():
            raise FileNotFoundError(f"onnx.export: the folder of {destination} does not exist.")
        elif is_large or external_data:
            self._save_apart(Path(destination).resolve())
        else:
            self._save_graph(Path(destination), {})

    def _with_weights(self, places: Mapping[str, Mapping[str, Any]]) -> Any:
        """`places` says where the arrays are that stay outside the message."""
        model, onnx = copy.deepcopy(self._skeleton), library()
        for name, array in self._arrays.items():
            of = ELEMENT_TYPES[dtypes.from_numpy(array.dtype)]
            tensor = model.graph.initializer.add(name=name, data_type=of, dims=array.shape)
            if name not in places:
                tensor.raw_data = array.tobytes()
                continue
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in places[name].items():
                tensor.external_data.add(key=key, value=str(value))
        return model

    def _save_graph(self, path: Path, places: Mapping[str, Mapping[str, Any]]) -> None:
        with open_atomic(path) as stream:
            stream.write(self._with_weights(places).SerializeToString())

    def _save_apart(self, path: Path) -> None:
        """Two files cannot be replaced at once, and no graph may ever meet another's weights.

        So if there are earlier weights, the new model first moves in with its own under another
        name. They are then written again, since ONNX's readers refuse links.
        """
        final = path.with_name(path.name + ".data")
        if final.exists():
            self._save_pair(path, path.with_name(f"{path.name}.{os.urandom(4).hex()}.data"))
            final.unlink()
        self._save_pair(path, final)
        for interim in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.data"):
            interim.unlink()  # this export's, and those of any that were interrupted

    def _save_pair(self, path: Path, data: Path) -> None:
        spans = self._save_weights(data)
        try:
            self._save_graph(path, {x: {"location": data.name, **spans[x]} for x in spans})
        except Exception:
            data.unlink()
            raise

    def _save_weights(self, path: Path) -> dict[str, dict[str, int]]:
        spans = {}
        with open_atomic(path) as stream:
            for name, array in self._arrays.items():
                if array.nbytes > _LARGEST_INSIDE:
                    stream.write(bytes(-stream.tell() % (_PAGE if array.nbytes > _PAGE else 64)))
                    spans[name] = {"offset": stream.tell(), "length": array.nbytes}
                    stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return spans


def declared(skeleton: Any, arrays: Mapping[str, np.ndarray], names: Collection[str]) -> Any:
    """A copy of the model that has those `names` of `arrays` as inputs."""
    model, helper = copy.deepcopy(skeleton), library().helper
    for name in names:
        of = ELEMENT_TYPES[dtypes.from_numpy(arrays[name].dtype)]
        model.graph.input.append(helper.make_tensor_value_info(name, of, arrays[name].shape))
    return model


def check(skeleton: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Run ONNX's full check, for which the weights need no values."""
    onnx = library()
    try:
        onnx.checker.check_model(declared(skeleton, arrays, arrays), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ExportError(
            f"onnx.export: the graph is not valid in opset {skeleton.opset_import[0].version}, "
            f"and may need a later opset_version or other dtypes: {error}"
        ) from error
