"""Data sets: the two base classes, and ways to wrap, join and split them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """Samples looked up by key. Subclasses define `__getitem__`, and usually `__len__`.

    One that can read many samples at once may also define `__getitems__(keys)`, returning a list.
    """

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__ to be indexed.")

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Subclasses define `__iter__`.

    Every loader worker runs the whole stream, unless `__iter__` splits it by `get_worker_info()`.
    """

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is row `i` of each tensor. A loader takes a whole batch of rows in one gather.

    >>> [t.tolist() for t in TensorDataset(rl.eye(2), rl.arange(2))[1]]
    [[0.0, 1.0], 1]
    """

    def __init__(self, *tensors: Tensor) -> None:
        rows = [len(tensor) for tensor in tensors]
        if len(set(rows)) > 1:
            raise AssertionError(
                f"TensorDataset: the tensors have {rows} rows, but all need the same number."
            )
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[T_co]):
    """The samples of `dataset` at `indices`, in that order."""

    def __init__(self, dataset: Dataset[T_co], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> T_co:
        if isinstance(idx, list):
            return self.dataset[[self.indices[i] for i in idx]]
        return self.dataset[self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> list[T_co]:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[i] for i in indices]
        return samples_at(self.dataset, [self.indices[i] for i in indices])

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[T_co]):
    """Several indexed data sets, end to end."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset: got no data sets, but needs at least one.")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError(
                "ConcatDataset: got an IterableDataset, which has no indices. Use ChainDataset."
            )
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> T_co:
        size = len(self)
        if not -size <= idx < size:
            kind = ValueError if idx < 0 else IndexError  # as in PyTorch
            raise kind(f"ConcatDataset: index {idx} is out of range for {size} samples.")
        position = int(idx) % size
        part = bisect.bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets: Iterable[Any] = datasets

    def __iter__(self) -> Iterator:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError(
                    f"ChainDataset: got a {type(dataset).__name__}, but needs IterableDatasets."
                )
            yield from dataset

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def samples_at(dataset: Any, keys: Any) -> list:
    """Read several samples, in one call if the data set offers that."""
    if read_many := getattr(dataset, "__getitems__", None):
        return read_many(keys)
    return [dataset[key] for key in keys]


def random_split(
    dataset: Any, lengths: Sequence[int | float], generator: rl.Generator | None = None
) -> list[Subset]:
    """Deal the samples into disjoint random subsets, sized by counts or by fractions of one.

    >>> [len(part) for part in random_split(range(10), [0.75, 0.25])]
    [8, 2]
    """
    total = len(dataset)
    counts: list[Any] = list(lengths)
    if math.isclose(sum(lengths), 1) and all(0 <= share <= 1 for share in lengths):
        counts = [math.floor(total * share) for share in lengths]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"random_split: the sizes {counts} leave a subset empty.", stacklevel=2)
    if sum(counts) != total or any(count < 0 for count in counts):
        raise ValueError(
            f"random_split: got lengths {list(lengths)}, but needs counts that add up to the "
            f"{total} samples, or fractions that add up to 1."
        )
    order = rl.randperm(total, generator=generator, device="cpu").tolist()
    bounds = itertools.accumulate(counts, initial=0)
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise(bounds)]
