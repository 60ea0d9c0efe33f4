"""A folder of IDX files or of pictures, as pixels in memory."""

import sys
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rushlight._engine import api as rl
from rushlight.cli.errors import CommandError
from rushlight.cli.models import CLASSES, SIDE
from rushlight.utils.data import TensorDataset
from rushlight.vision.datasets._ahead import read_ahead
from rushlight.vision.datasets.folder import ImageFolder, default_loader
from rushlight.vision.idx import read_split
from rushlight.vision.transforms.functional import resize

PICTURE_SIZE, PRETRAINED_SIZE = 32, 224
_TEST_FOLDERS = ("test", "val", "valid", "validation")
_HELD_OUT = 5  # one picture in so many


class Split(NamedTuple):
    """Pixels in shape `(N, channels, size, size)` from 0 to 255, and labels."""

    pixels: np.ndarray
    labels: np.ndarray

    def dataset(self) -> TensorDataset:
        return TensorDataset(rl.tensor(self.pixels), rl.tensor(self.labels, dtype=rl.int64))


class Images(NamedTuple):
    """Both splits, and the name of each label."""

    train: Split
    test: Split
    classes: list[str]
    from_idx: bool

    def card(self) -> dict[str, Any]:
        """What a checkpoint must know of the data, to build its model and to read pictures."""
        pixels = self.train.pixels
        levels = sum(np.bincount(image.ravel(), minlength=256) for image in pixels)
        mean = float(np.average(np.arange(256), weights=levels))
        variance = float(np.average((np.arange(256) - mean) ** 2, weights=levels))
        checksum = 0
        for array in (*self.train, *self.test):
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return {
            "classes": self.classes,
            "channels": pixels.shape[1],
            "size": pixels.shape[2],
            "mean": mean,
            "std": variance**0.5 or 1.0,
            "on_black": self.from_idx and not is_on_white(pixels),
            "checksum": checksum,
        }


def is_on_white(pixels: np.ndarray) -> bool:
    """Whether the edges of the images are mostly light."""
    edges = [pixels[..., [0, -1], :].ravel(), pixels[..., [0, -1]].ravel()]
    return bool(np.median(np.concatenate(edges)) > 127)


def read_picture(path: str | Path, size: int, channels: int = 3) -> np.ndarray:
    """The whole picture, scaled to `(channels, size, size)`."""
    picture: Any = resize(default_loader(path), [size, size])
    if channels == 1:
        return np.asarray(picture.convert("L"))[None]
    return np.asarray(picture).transpose(2, 0, 1)


def load_images(folder: Path, size: int | None, usual_size: int = PICTURE_SIZE) -> Images:
    """Read and check a folder of IDX files, or one of class folders."""
    if not folder.is_dir():
        raise CommandError(f"{folder} is not a folder.")
    if not any(folder.glob("*idx?-ubyte*")):
        return _load_pictures(folder, size or usual_size)
    if size not in (None, SIDE):
        raise CommandError(f"--size scales pictures, but {folder} holds IDX files.")
    splits = []
    for train in (True, False):
        pixels, labels = read_split(folder, train=train, classes=CLASSES)
        if pixels.shape[1:] != (SIDE, SIDE):
            raise CommandError(
                f"{folder} has images of {pixels.shape[1]} x {pixels.shape[2]} pixels, "
                f"but IDX files must have {SIDE} x {SIDE}."
            )
        splits.append(Split(pixels[:, None], labels))
    return Images(splits[0], splits[1], list(map(str, range(CLASSES))), from_idx=True)


def _load_pictures(folder: Path, size: int) -> Images:
    own_test = next((folder / name for name in _TEST_FOLDERS if (folder / name).is_dir()), None)
    is_split = (folder / "train").is_dir() and own_test is not None
    by_class = _listed(folder / "train" if is_split else folder)
    if len(by_class) < 2:
        raise CommandError(
            f"{folder} needs IDX files, or pictures in two or more class folders, as in "
            f"{folder / 'cat' / '1.jpg'}. It has pictures in {len(by_class)}."
        )
    classes = list(by_class)
    if is_split and own_test:
        held = _listed(own_test)
        if unknown := sorted(held.keys() - by_class.keys()):
            raise CommandError(f"{own_test} has the classes {unknown}, which train lacks.")
    else:
        by_class, held = _hold_out(by_class)
    if not held:
        raise CommandError(f"{folder} has too few pictures to set any aside for testing.")
    train, test = (_read(paths, classes, size) for paths in (by_class, held))
    if (train.pixels == train.pixels[:, :1]).all() and (test.pixels == test.pixels[:, :1]).all():
        train, test = (Split(x.pixels[:, :1].copy(), x.labels) for x in (train, test))
    return Images(train, test, classes, from_idx=False)


def _listed(folder: Path) -> dict[str, list[str]]:
    """The pictures of each class that has any."""
    if not any(path.is_dir() for path in folder.iterdir()):
        return {}
    found = ImageFolder(folder, allow_empty=True)
    by_class: dict[str, list[str]] = {}
    for path, label in found.samples:
        by_class.setdefault(found.classes[label], []).append(path)
    for name in found.classes:
        if by_class and name not in by_class:
            print(f"Leaving out {folder / name}, which has no pictures.", file=sys.stderr)
    return by_class


def _hold_out(by_class: dict[str, list[str]]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Split each class in the same way on every run, so that runs can be compared."""
    kept, held = {}, {}
    for name, paths in by_class.items():
        order = rl.randperm(len(paths), generator=rl.Generator().manual_seed(0)).tolist()
        count = max(len(paths) // _HELD_OUT, len(paths) > 1)
        kept[name] = [paths[at] for at in order[count:]]
        if count:
            held[name] = [paths[at] for at in order[:count]]
    return kept, held


def _read(by_class: dict[str, list[str]], classes: Sequence[str], size: int) -> Split:
    paths = [path for each in by_class.values() for path in each]
    labels = np.repeat(list(map(classes.index, by_class)), list(map(len, by_class.values())))
    pixels = np.empty((len(paths), 3, size, size), np.uint8)
    for at, picture in enumerate(read_ahead(partial(read_picture, size=size), paths)):
        pixels[at] = picture
    return Split(pixels, labels)
