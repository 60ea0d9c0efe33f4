"""`save` and `load`: check the arguments, open the file and choose its format.

The formats are imported on first use, which keeps `zipfile` out of `import rushlight`.
"""

import os
import pickle
from contextlib import nullcontext
from typing import IO, Any

from rushlight.serialization._atomic import open_atomic
from rushlight.serialization._location import MapLocation, check_map_location

File = str | os.PathLike[str] | IO[bytes]


def save(
    obj: object,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write `obj` to a path, atomically, or to a binary file object, in a form PyTorch reads too.

    A path that ends in `.safetensors` gets that format, which holds a flat dict of tensors.

    >>> import io
    >>> file = io.BytesIO()
    >>> save({"epoch": 3}, file)
    >>> _ = file.seek(0)
    >>> load(file)
    {'epoch': 3}
    """
    from rushlight.serialization import _safetensors, _writer

    _check_pickle_module("save", pickle_module)
    if not _use_new_zipfile_serialization:
        raise NotImplementedError(
            "save: got _use_new_zipfile_serialization=False, but only the zip format is supported."
        )
    path = _path_of("save", f, "write")
    opened: Any = nullcontext(f) if path is None else open_atomic(path)
    with opened as stream:
        if _is_safetensors(path):
            _safetensors.write(obj, stream)
        else:
            _writer.write(obj, stream, pickle_protocol)


def load(
    f: File,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` or `torch.save` wrote, from a path or a seekable binary file object.

    Only tensors, plain containers and what `safe_globals` allows are rebuilt. `weights_only=False`
    lifts that limit, and so lets the file run any code. `map_location="cpu"` reads tensors that
    were saved on a GPU. `mmap` is a hint: the data is always read and its checksums verified.
    """
    from rushlight.serialization import _reader, _safetensors

    _check_pickle_module("load", pickle_module)
    check_map_location(map_location)
    path = _path_of("load", f, "seek")
    trusted = weights_only is not None and not weights_only
    opened: Any = nullcontext(f) if path is None else open(path, "rb")  # noqa: SIM115
    with opened as stream:
        name = getattr(stream, "name", "the file object")
        try:
            if _is_safetensors(path):
                return _safetensors.read(name, map_location)
            return _reader.read(stream, map_location, trusted, pickle_load_args)
        except Exception as error:  # damage can surface as almost any exception
            refused = isinstance(error, pickle.UnpicklingError)
            kind = pickle.UnpicklingError if refused else RuntimeError
            raise kind(f"load: cannot read {name}: {str(error) or repr(error)}") from error


def _path_of(call: str, f: File, method: str) -> str | None:
    """Return the path that `f` names, or None for a file object."""
    if isinstance(f, str | os.PathLike):
        return os.fspath(f)
    if not hasattr(f, method):
        raise AttributeError(
            f"{call}: f is a {type(f).__name__}, but must be a path or a file with `{method}`."
        )
    return None


def _is_safetensors(path: str | None) -> bool:
    return path is not None and path.endswith(".safetensors")


def _check_pickle_module(call: str, module: Any) -> None:
    if module not in (None, pickle):
        raise NotImplementedError(
            f"{call}: got pickle_module={module!r}, but only the standard `pickle` is supported."
        )
