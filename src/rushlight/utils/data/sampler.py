"""Samplers: the order in which a loader visits a data set."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from rushlight._engine import api as rl

T_co = TypeVar("T_co", covariant=True)


class Sampler(Generic[T_co]):
    """An iterable of data set keys. Subclasses define `__iter__`, and `__len__` if they can."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class SequentialSampler(Sampler[int]):
    """Every index of `data_source`, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices of `data_source`; by default, each of them once.

    Without replacement, no index comes again until all the others have come.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: rl.Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_flag(self, "replacement", replacement, TypeError)
        _check_count(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass yields; by default, the data set's present length."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        for drawn in self._draws():
            yield from drawn.tolist()

    def _draws(self) -> Iterator[rl.Tensor]:
        size, wanted = len(self.data_source), self.num_samples
        if not size:
            raise ValueError("RandomSampler: the data set is empty, but needs a sample to draw.")
        for start in range(0, wanted, size):
            if self.replacement:
                drawn = rl.randint(
                    0, size, (min(size, wanted - start),), generator=self.generator, device="cpu"
                )
            else:
                drawn = rl.randperm(size, generator=self.generator, device="cpu")
            yield drawn[: wanted - start]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, each once, in a new random order on every pass."""

    def __init__(self, indices: Sequence[int], generator: rl.Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        order = rl.randperm(len(self.indices), generator=self.generator, device="cpu")
        for position in order.tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, where `i` is drawn in proportion to `weights[i]`."""

    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: rl.Generator | None = None,
    ) -> None:
        _check_count(self, "num_samples", num_samples)
        _check_flag(self, "replacement", replacement, ValueError)
        self.weights = rl.as_tensor(weights, dtype=rl.float64)
        if self.weights.ndim != 1:
            raise ValueError(
                f"WeightedRandomSampler: weights has shape {tuple(self.weights.shape)}, "
                "but needs one dimension, with a weight for each sample."
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from rl.multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Group the keys of another sampler into lists.

    >>> list(BatchSampler(range(5), batch_size=2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_count(self, "batch_size", batch_size)
        _check_flag(self, "drop_last", drop_last, ValueError)
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        keys = iter(self.sampler)
        while len(batch := list(itertools.islice(keys, self.batch_size))) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + (rest > 0 and not self.drop_last)


def _check_count(sampler: Sampler, name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{type(sampler).__name__}: got {name}={value!r}, but needs an int > 0.")


def _check_flag(sampler: Sampler, name: str, value: object, error: type[Exception]) -> None:
    if not isinstance(value, bool):
        raise error(f"{type(sampler).__name__}: got {name}={value!r}, but needs True or False.")
