"""MNIST and the data sets in its format."""

# ruff: noqa: RUF012 (`classes` is a list on the class, as in torchvision)

import os
from collections.abc import Sequence

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.tensor.exchange import values_of
from rushlight.vision.datasets._in_memory import InMemory
from rushlight.vision.datasets.utils import download_files
from rushlight.vision.datasets.vision import Root, Transform
from rushlight.vision.idx import IdxError, read_split

_FILES = [
    f"{split}-{part}-ubyte.gz"
    for split in ("train", "t10k")
    for part in ("images-idx3", "labels-idx1")
]


def _resources(*checksums: str) -> list[tuple[str, str]]:
    return list(zip(_FILES, checksums, strict=True))


class MNIST(InMemory):
    """Handwritten digits, 28 x 28 and grey: 60,000 to train on and 10,000 to test on.

    The files belong in `root/MNIST/raw`, gzipped or not. `download` fetches them if they are
    missing or damaged.
    """

    mirrors: Sequence[str] = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    resources = _resources(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes = [
        f"{digit} - {word}"
        for digit, word in enumerate(
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
        )
    ]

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
            images, labels = self._read()
        except (FileNotFoundError, IdxError) as error:
            if not download:
                raise RuntimeError(
                    f"{type(self).__name__}: {error} Pass download=True, or put "
                    f"{', '.join(_FILES)} in {os.path.abspath(self.raw_folder)}."
                ) from None
            self.download()
            images, labels = self._read()
        self.data, self.targets = rl.from_numpy(images), rl.tensor(labels, dtype=rl.int64)

    @property
    def raw_folder(self) -> str:
        """Where the files are kept."""
        return os.path.join(self.root, type(self).__name__, "raw")

    def download(self) -> None:
        """Fetch the files that are missing or damaged."""
        download_files(self.mirrors, self.resources, self.raw_folder)

    def _read(self) -> tuple[np.ndarray, np.ndarray]:
        return read_split(self.raw_folder, train=self.train, classes=len(self.classes))

    def _labels(self, rows: list[int]) -> list[int]:
        if isinstance(self.targets, rl.Tensor):
            return values_of(self.targets)[rows].astype(int).tolist()
        return list(map(int, super()._labels(rows)))


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in MNIST's format, under `root/FashionMNIST/raw`."""

    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    resources = _resources(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes = [
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ]


class KMNIST(MNIST):
    """Ten cursive Japanese characters, in MNIST's format, under `root/KMNIST/raw`."""

    mirrors = ("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",)
    resources = _resources(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]
