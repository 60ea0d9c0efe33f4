"""`save` and `load`: check the arguments, open the file and choose its format.

The formats are imported on first use, which keeps `zipfile` out of `import rushlight`.
"""

import os
import pickle
from contextlib import nullcontext
from typing import IO, Any

from rushlight.serialization._atomic import open_atomic
from rushlight.serialization._storages import MapLocation, check_map_location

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
    from rushlight.serialization import _legacy, _safetensors, _writer

    _check_pickle_module("save", pickle_module)
    path = _path_of("save", f, "write")
    opened: Any = nullcontext(f) if path is None else open_atomic(path)
    with opened as stream:
        if path is not None and path.endswith(".safetensors"):
            _safetensors.write(obj, stream)
        else:
            form = _writer if _use_new_zipfile_serialization else _legacy
            form.write(obj, stream, pickle_protocol)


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
    were saved on a GPU. With `mmap`, a tensor's bytes are read only when they are used, and so
    their checksum is not verified. The format, safetensors included, is told from the content.
    """
    from rushlight.serialization._unpicklers import Unpickle

    _check_pickle_module("load", pickle_module)
    check_map_location(map_location)
    path = _path_of("load", f, "seek")
    if mmap and path is None:
        raise ValueError("load: mmap=True needs a path, but got a file object.")
    unpickle = Unpickle(weights_only is not None and not weights_only, pickle_load_args)
    opened: Any = nullcontext(f) if path is None else open(path, "rb")  # noqa: SIM115
    with opened as stream:
        name = getattr(stream, "name", "the file object")
        try:
            return _read(stream, path, map_location, unpickle, bool(mmap))
        except Exception as error:  # damage can surface as almost any exception
            refused = isinstance(error, pickle.UnpicklingError)
            kind = pickle.UnpicklingError if refused else RuntimeError
            raise kind(f"load: cannot read {name}: {str(error) or repr(error)}") from error


def _read(
    stream: IO[bytes], path: str | None, where: MapLocation, unpickle: Any, mmap: bool
) -> Any:
    from rushlight.serialization import _legacy, _reader, _safetensors

    start, head = stream.tell(), stream.read(32)
    stream.seek(start)
    if _safetensors.begins(head):
        if path is None:
            return _safetensors.read_bytes(stream.read(), where)
        return _safetensors.read(stream, path, where, mmap)
    if head.startswith(_reader.MAGIC):
        return _reader.read(stream, where, unpickle, mmap)
    if _legacy.MAGIC in head:
        return _legacy.read(stream, where, unpickle, mmap)
    if head.startswith(b"version https://git-lfs"):
        raise ValueError("it is only Git LFS's pointer to a file. Run `git lfs pull`.")
    found = f"begins with {head[:8]!r}" if head else "is empty"
    raise ValueError(f"it {found}, so it is damaged, or not a checkpoint or safetensors file.")


def _path_of(call: str, f: File, method: str) -> str | None:
    """Return the path that `f` names, or None for a file object."""
    if isinstance(f, str | os.PathLike):
        return os.fspath(f)
    if not hasattr(f, method):
        raise AttributeError(
            f"{call}: f is a {type(f).__name__}, but must be a path or a file with `{method}`."
        )
    return None


def _check_pickle_module(call: str, module: Any) -> None:
    if module not in (None, pickle):
        raise NotImplementedError(
            f"{call}: got pickle_module={module!r}, but only the standard `pickle` is supported."
        )
