"""`DataLoader`: a data set, an order and a way to collate, joined into an iterable of batches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rushlight import cuda
from rushlight._engine import api as rl
from rushlight.utils.data._fetch import Fetcher
from rushlight.utils.data.collate import default_collate, default_convert, pinned
from rushlight.utils.data.dataset import Dataset, IterableDataset
from rushlight.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

if TYPE_CHECKING:
    from rushlight.utils.data._pool import WorkerPool

T_co = TypeVar("T_co", covariant=True)

# The samplers are built from these, so assigning to one later would have no effect.
_FIXED = {"batch_sampler", "batch_size", "dataset", "drop_last", "persistent_workers", "sampler"}


class DataLoader(Generic[T_co]):
    """Iterate over `dataset` in batches, made in this process or by `num_workers` others.

    The order comes from `shuffle`, `sampler` or `batch_sampler`; `batch_size=None` yields single
    samples. Workers seed rushlight, NumPy and `random` from `generator`, differently for each
    worker. With a GPU, `pin_memory` puts batches in page-locked memory. `pin_memory_device` is a
    hint.

    >>> [batch.tolist() for batch in DataLoader(range(5), batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable | None = None,
        batch_sampler: Iterable[list] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: rl.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        ordering = {
            "shuffle": bool(shuffle),
            "sampler": sampler is not None,
            "batch_sampler": batch_sampler is not None,
        }
        if isinstance(dataset, IterableDataset):
            _refuse("an IterableDataset, which sets its own order", **ordering)
        if sampler is not None:
            _refuse("a sampler, which sets the order", shuffle=bool(shuffle))
        if batch_sampler is not None:
            clashes = ordering | {"batch_sampler": False, "batch_size": batch_size != 1}
            _refuse("a batch_sampler, which forms the batches", **clashes, drop_last=drop_last)
            batch_size = None
        if batch_size is None:
            _refuse("batch_size=None, which turns batching off", drop_last=drop_last)
        if num_workers == 0:
            _refuse(
                "num_workers=0, which starts no workers",
                prefetch_factor=prefetch_factor is not None,
                persistent_workers=persistent_workers,
                multiprocessing_context=multiprocessing_context is not None,
            )
        elif prefetch_factor is None:
            prefetch_factor = 2
        _check_at_least(0, num_workers=num_workers, timeout=timeout)
        _check_at_least(1, prefetch_factor=prefetch_factor)

        if sampler is None:
            sampler = _default_sampler(dataset, shuffle, generator)
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = _context(multiprocessing_context)
        self.generator = generator
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self._pool: WorkerPool | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, "_pool"):
            raise ValueError(f"DataLoader: {name} is fixed once the loader is built. Make another.")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        streamed = isinstance(self.dataset, IterableDataset)
        batches: Any = self._fetcher().grouped_stream() if streamed else self._keys()
        return len(batches)

    def __iter__(self) -> Iterator[Any]:
        # Drawn even without workers, so that their number does not change the order of a shuffle.
        seed = int(rl.randint(0, 1 << 62, (1,), generator=self.generator, device="cpu").item())
        if self.num_workers == 0:
            if self.timeout:
                raise AssertionError(
                    f"DataLoader: got timeout={self.timeout}, which needs num_workers > 0."
                )
            return _Pass(self, self._fetcher().whole_pass(self._keys()))

        from rushlight.utils.data._pool import WorkerPool  # multiprocessing is slow to import

        pool = self._pool
        if pool is None or not pool.running:
            self.prefetch_factor = self.prefetch_factor or 2  # num_workers may have been raised
            pool = WorkerPool(self, self._fetcher(), seed)
        if self.persistent_workers:
            self._pool = pool
        pool.start_pass(iter(self._keys()))
        return _Pass(self, pool)

    def _keys(self) -> Iterable:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _fetcher(self) -> Fetcher:
        batched = self.batch_sampler is not None
        return Fetcher(self.dataset, self.collate_fn, batched, self.batch_size, self.drop_last)


class _Pass:
    """One pass over a loader. Unlike a generator, it has a length and can go on after an error."""

    def __init__(self, loader: DataLoader, batches: Iterator) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> Any:
        batch = next(self._batches)
        return pinned(batch) if self._loader.pin_memory and cuda.is_available() else batch

    def __len__(self) -> int:
        return len(self._loader)


def _default_sampler(dataset: Any, shuffle: bool | None, generator: rl.Generator | None) -> Any:
    if isinstance(dataset, IterableDataset):
        return itertools.repeat(None)  # a stream has no keys, and says itself when it ends
    return RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)


def _context(context: Any) -> Any:
    if context is None:
        return None
    import multiprocessing

    if isinstance(context, str):
        return multiprocessing.get_context(context)
    if not isinstance(context, multiprocessing.context.BaseContext):
        raise TypeError(
            f"DataLoader: got multiprocessing_context={context!r}, but needs a context or the "
            "name of a start method."
        )
    return context


def _refuse(reason: str, **given: bool) -> None:
    if clashes := [name for name, present in given.items() if present]:
        raise ValueError(f"DataLoader: {' and '.join(clashes)} cannot be combined with {reason}.")


def _check_at_least(least: int, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and value < least:
            raise ValueError(f"DataLoader: got {name}={value}, but needs at least {least}.")
