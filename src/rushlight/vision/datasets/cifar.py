"""CIFAR-10 and CIFAR-100, whose pickles are read without running anything that they name."""

import os
import pickle
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rushlight.serialization._atomic import open_atomic
from rushlight.vision.datasets._in_memory import InMemory
from rushlight.vision.datasets.utils import check_integrity, download_files
from rushlight.vision.datasets.vision import Root, Transform

_SHAPE = 3, 32, 32
_PARTS_OF_AN_ARRAY = {
    *("numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct"),
    *("numpy.ndarray", "numpy.dtype", "_codecs.encode"),
}


class _Recipe:
    """Stands in for what a pickle would call, and only notes what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if f"{module}.{name}" not in _PARTS_OF_AN_ARRAY:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, but may hold only data")
        return _Recipe


def _pictures(array: _Recipe) -> np.ndarray:
    _, (count, _), dtype, by_columns, content = array.state
    if dtype.arguments[0] != "u1" or by_columns:
        raise ValueError("its pictures are not rows of bytes")
    content = content.arguments[0] if isinstance(content, _Recipe) else content
    content = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(content, np.uint8).reshape(count, *_SHAPE)


class CIFAR10(InMemory):
    """Photographs of ten classes, 32 x 32 in colour: 50,000 to train on and 10,000 to test on.

    `root` needs the archive or the folder from it. `download` fetches the archive if neither is
    there intact.
    """

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"
    _train_files: Sequence[str] = tuple(f"data_batch_{number}" for number in range(1, 6))
    _test_file, _meta_file = "test_batch", "batches.meta"
    _labels_key, _classes_key = "labels", "label_names"

    def __init__(
        self,
        root: Root,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        try:
            self._read()
        except ValueError as error:
            if download:
                self.download()
            elif check_integrity(Path(self.root, self.filename), self.tgz_md5):
                self._unpack()
            else:
                raise RuntimeError(
                    f"{type(self).__name__}: {error} Pass download=True, or put an intact copy "
                    f"of {self.url} in {os.path.abspath(self.root)}."
                ) from None
            self._read()

    @property
    def filename(self) -> str:
        """The name of the archive."""
        return self.url.rpartition("/")[2]

    def download(self) -> None:
        """Fetch the archive unless it is there intact, and unpack it."""
        mirror = self.url.removesuffix(self.filename)
        download_files([mirror], [(self.filename, self.tgz_md5)], self.root)
        self._unpack()

    def _unpack(self) -> None:
        names = *self._train_files, self._test_file, self._meta_file
        wanted = {f"{self.base_folder}/{name}" for name in names}
        Path(self.root, self.base_folder).mkdir(exist_ok=True)
        with tarfile.open(Path(self.root, self.filename)) as archive:
            for member in archive:
                if member.name in wanted and (content := archive.extractfile(member)):
                    with open_atomic(os.path.join(self.root, member.name)) as file:
                        shutil.copyfileobj(content, file)

    def _read(self) -> None:
        folder = Path(self.root, self.base_folder)
        pictures, self.targets = [], []
        try:
            self.classes = list(_unpickle(path := folder / self._meta_file)[self._classes_key])
            for name in self._train_files if self.train else [self._test_file]:
                batch = _unpickle(path := folder / name)
                pictures.append(_pictures(batch["data"]))
                labels = batch[self._labels_key]
                if len(labels) != len(pictures[-1]) or set(labels) - set(range(len(self.classes))):
                    raise ValueError("its labels do not fit its pictures and classes")
                self.targets += labels
        except FileNotFoundError:
            raise ValueError(f"{path} is missing.") from None
        except Exception as error:  # a damaged pickle can fail in almost any way
            raise ValueError(f"{path} cannot be read: {error}.") from error
        self.data = np.concatenate(pictures).transpose(0, 2, 3, 1)


def _unpickle(path: Path) -> Any:
    with open(path, "rb") as file:
        return _Unpickler(file, encoding="latin1").load()


class CIFAR100(CIFAR10):
    """As `CIFAR10`, with a hundred classes."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    base_folder = "cifar-100-python"
    _train_files = ("train",)
    _test_file, _meta_file = "test", "meta"
    _labels_key, _classes_key = "fine_labels", "fine_label_names"
