"""Data sets whose pictures are one array of bytes."""

import operator
from typing import Any

import numpy as np

from rushlight._engine.api import Tensor
from rushlight._engine.tensor.exchange import values_of
from rushlight.utils.data import default_collate
from rushlight.vision._pillow import pillow
from rushlight.vision.datasets.vision import VisionDataset, applied
from rushlight.vision.transforms._batches import BatchTransform
from rushlight.vision.transforms._composition import in_turn


class InMemory(VisionDataset):
    """Pictures in `data`, `(N, H, W)` or `(N, H, W, 3)`, with their labels in `targets`.

    Both are read afresh each time, since scripts replace them to take a part of the data set.
    """

    data: Any
    targets: Any
    classes: list[str]
    train: bool

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class name."""
        return {name: label for label, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"

    def _array(self) -> Any:
        return values_of(self.data) if isinstance(self.data, Tensor) else self.data

    def _labels(self, rows: list[int]) -> list[Any]:
        return [self.targets[row] for row in rows]

    def _started(self, transform: BatchTransform, rows: list[int]) -> Tensor | None:
        """The pictures after the start of the transform, unless they must be taken one by one."""
        array = self._array()
        if not (transform.possible and isinstance(array, np.ndarray) and array.dtype == np.uint8):
            return None
        return transform.start(
            (array[:, None] if array.ndim == 3 else array.transpose(0, 3, 1, 2))[rows]
        )

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        rows, transform = [operator.index(index)], BatchTransform(self.transform)
        if (batch := self._started(transform, rows)) is not None:
            image = in_turn(transform.rest, batch[0])
        else:
            image = applied(self.transform, pillow().fromarray(np.array(self._array()[rows[0]])))
        return image, applied(self.target_transform, self._labels(rows)[0])

    def _whole_batch(self, keys: Any) -> list[Any] | None:
        """What a `DataLoader` would collate from these samples, or None to leave that to it."""
        if type(self).__getitem__ is not InMemory.__getitem__:
            return None
        rows, transform = list(map(operator.index, keys)), BatchTransform(self.transform)
        if (batch := self._started(transform, rows)) is None:
            return None
        if transform.rest:
            batch = default_collate([in_turn(transform.rest, image) for image in batch])
        labels = [applied(self.target_transform, label) for label in self._labels(rows)]
        return [batch, default_collate(labels)]
