"""IDX files, the format of MNIST and its relatives."""

import gzip
import io
import math
import os
import struct
import zlib
from pathlib import Path

import numpy as np

from rushlight.serialization._atomic import open_atomic

SAMPLE = Path(__file__).with_name("mnist_sample")
"""The folder of the 5,000 training and 1,000 test digits that ship with rushlight."""

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: "i2", 0x0C: "i4", 0x0D: "f4", 0x0E: "f8"}
_MOST_DIMENSIONS = 64  # NumPy's limit
_CHUNK = 1 << 24


class IdxError(ValueError):
    """An IDX file is damaged, or does not hold what was needed."""


def read_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """Read an IDX file, gzipped or not, into an array."""
    with open(path, "rb") as file:
        try:
            return _parse(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise IdxError(f"{path}: the gzip data is cut off or damaged ({error}).") from error
        except ValueError as error:
            raise IdxError(f"{path}: {error}") from None


def write_idx(path: str | os.PathLike[str], array: np.ndarray) -> None:
    """Write an array as an IDX file, gzipped if `path` ends in `.gz`."""
    codes = {np.dtype(name): code for code, name in _DTYPES.items()}
    if array.dtype not in codes:
        known = ", ".join(map(str, codes))
        raise TypeError(f"write_idx: got an array of {array.dtype}, but needs one of {known}.")
    header = struct.pack(f">xxBB{array.ndim}I", codes[array.dtype], array.ndim, *array.shape)
    content = header + array.astype(array.dtype.newbyteorder(">")).tobytes()
    with open_atomic(path) as file:
        file.write(gzip.compress(content, mtime=0) if Path(path).suffix == ".gz" else content)


def read_split(
    folder: str | os.PathLike[str], *, train: bool, classes: int = 10
) -> tuple[np.ndarray, np.ndarray]:
    """Read the images `(N, H, W)` and labels `(N,)` of a folder with MNIST's file names.

    >>> images, labels = read_split(SAMPLE, train=False)
    >>> images.shape, labels.shape
    ((1000, 28, 28), (1000,))
    """
    prefix = "train" if train else "t10k"
    images_path = _find(Path(folder), f"{prefix}-images", "idx3-ubyte")
    labels_path = _find(Path(folder), f"{prefix}-labels", "idx1-ubyte")
    images, labels = _read_bytes(images_path, ndim=3), _read_bytes(labels_path, ndim=1)
    if len(images) != len(labels):
        raise IdxError(
            f"{images_path} has {len(images)} images, but {labels_path} has {len(labels)} labels. "
            "Each image needs one label."
        )
    if (bad := np.flatnonzero(labels >= classes)).size:
        raise IdxError(
            f"{labels_path}: image {bad[0]} has the label {labels[bad[0]]}, "
            f"but labels must be from 0 to {classes - 1}."
        )
    return images, labels


def _find(folder: Path, stem: str, kind: str) -> Path:
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder, but one with IDX files is needed.")
    names = [f"{stem}{joint}{kind}{ending}" for joint in "-." for ending in ("", ".gz")]
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise FileNotFoundError(f"{folder} has none of {', '.join(names)}; one of them is needed.")


def _read_bytes(path: Path, ndim: int) -> np.ndarray:
    array = read_idx(path)
    if array.dtype != np.uint8 or array.ndim != ndim or not array.size:
        raise IdxError(
            f"{path} holds {array.dtype} of shape {array.shape}, "
            f"but a non-empty {ndim}-dimensional array of uint8 is needed."
        )
    return array


def _parse(stream: io.BufferedIOBase) -> np.ndarray:
    magic = _take(stream, 4, "the magic number")
    if any(magic[:2]) or magic[2] not in _DTYPES or magic[3] > _MOST_DIMENSIONS:
        raise IdxError(f"it starts with {magic.hex(' ')}, but an IDX file starts like 00 00 08 03.")
    dtype, ndim = np.dtype(_DTYPES[magic[2]]), magic[3]
    shape = struct.unpack(f">{ndim}I", _take(stream, 4 * ndim, "the list of sizes"))
    data = _take(stream, math.prod(shape) * dtype.itemsize, f"the header's shape {shape}")
    if stream.read(1):  # reaching the end also makes gzip verify its checksum
        raise IdxError(f"it has more than the {len(data)} bytes that its shape {shape} needs.")
    return np.frombuffer(data, dtype.newbyteorder(">")).astype(dtype, copy=False).reshape(shape)


def _take(stream: io.BufferedIOBase, count: int, what: str) -> bytearray:
    """Read `count` bytes in pieces, so that a wrong header cannot ask for unbounded memory."""
    data = bytearray()
    while len(data) < count:
        piece = stream.read(min(count - len(data), _CHUNK))
        if not piece:
            raise IdxError(
                f"{what} needs {count} bytes, but only {len(data)} are there. "
                "The file is cut off or damaged."
            )
        data += piece
    return data
