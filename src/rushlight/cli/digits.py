"""A folder of IDX files as standardised tensors."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rushlight._engine import api as rl
from rushlight.cli.errors import CommandError
from rushlight.cli.models import CLASSES, SIDE
from rushlight.utils.data import TensorDataset
from rushlight.vision.idx import read_split


class Digits(NamedTuple):
    """Both splits as `(pixel - mean) / std`, with the statistics of the training pixels (0-255)."""

    train: TensorDataset
    test: TensorDataset
    mean: float
    std: float


def load_digits(folder: Path) -> Digits:
    """Read and check both splits."""
    train, test = (read_split(folder, train=which, classes=CLASSES) for which in (True, False))
    mean, std = float(train[0].mean()), float(train[0].std(dtype=np.float32)) or 1.0

    def as_tensors(images: np.ndarray, labels: np.ndarray) -> TensorDataset:
        if images.shape[1:] != (SIDE, SIDE):
            raise CommandError(
                f"{folder} has images of {images.shape[1]} x {images.shape[2]} pixels, "
                f"but the models need {SIDE} x {SIDE}."
            )
        standardised = (images[:, None].astype(np.float32) - mean) / std
        return TensorDataset(rl.tensor(standardised), rl.tensor(labels.astype(np.int64)))

    return Digits(as_tensors(*train), as_tensors(*test), mean, std)
