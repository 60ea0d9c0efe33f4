"""Make batches from a data set: the same code serves the caller's process and the workers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.utils.data.collate import default_collate
from rushlight.utils.data.dataset import IterableDataset, Subset, TensorDataset, samples_at
from rushlight.utils.data.sampler import BatchSampler


@dataclass
class Fetcher:
    """The part of a loader that a worker needs."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: int | None
    drop_last: bool

    def start_pass(self) -> Callable[[Any], Any]:
        """Return a function from sampler key to batch. It raises StopIteration if a stream ends."""
        if not isinstance(self.dataset, IterableDataset):
            return self._fetch
        groups = self._stream()
        return lambda key: self.collate(next(groups))

    def grouped_stream(self) -> Iterable:
        """The samples of an iterable data set, in lists if the loader batches."""
        if self.batch_size is None:
            return self.dataset
        return BatchSampler(self.dataset, self.batch_size, self.drop_last)

    def _stream(self) -> Iterator:
        yield from self.grouped_stream()  # a generator, so `__iter__` fails where batches do

    def _fetch(self, key: Any) -> Any:
        try:
            return self._batch_at(key)
        except StopIteration as error:  # let through, it would cut the pass short in silence
            raise RuntimeError(f"DataLoader: reading {key} raised StopIteration.") from error

    def _batch_at(self, key: Any) -> Any:
        if not self.batched:
            return self.collate(self.dataset[key])
        if self.collate is default_collate and (batch := _gather(self.dataset, key)):
            return batch
        return self.collate(samples_at(self.dataset, key))


def _gather(dataset: Any, keys: Any) -> list[Tensor] | None:
    """Take a batch of in-memory rows in one op a tensor, or return None if that might differ."""
    while _reads_like(dataset, Subset):
        indices = dataset.indices
        if isinstance(indices, Tensor):
            indices = indices.numpy()
        dataset, keys = dataset.dataset, [indices[key] for key in keys]
    if not _reads_like(dataset, TensorDataset):
        return None
    if not all(isinstance(tensor, Tensor) for tensor in dataset.tensors):
        return None
    if not isinstance(keys, list) or set(map(type, keys)) - {int, np.int64, np.int32}:
        return None
    if not keys or min(keys) < 0 or max(keys) >= len(dataset.tensors[0]):
        return None  # plain indexing wraps a negative index and reports a bad one
    rows = rl.tensor(np.array(keys, np.int64))
    return [tensor.index_select(0, rows) for tensor in dataset.tensors]


def _reads_like(dataset: Any, cls: type) -> bool:
    return isinstance(dataset, cls) and all(
        getattr(type(dataset), method, None) is getattr(cls, method, None)
        for method in ("__getitem__", "__getitems__")
    )
