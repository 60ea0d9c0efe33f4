"""Make batches from a data set: the same code serves the caller's process and the workers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rushlight.utils.data._in_memory import gather_batch, gather_pass
from rushlight.utils.data.collate import default_collate
from rushlight.utils.data.dataset import IterableDataset, samples_at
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

    def whole_pass(self, keys: Iterable) -> Iterator:
        """Make the batch for each of `keys`, in this process."""
        is_plain = self.batched and self.collate is default_collate
        return (is_plain and gather_pass(self.dataset, keys)) or map(self.start_pass(), keys)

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
        if self.collate is default_collate and (batch := gather_batch(self.dataset, key)):
            return batch
        return self.collate(samples_at(self.dataset, key))
