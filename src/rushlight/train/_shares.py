"""How the batches of `fit` are shared out among ranks. Rank 0 decides, as it would alone."""

from __future__ import annotations

import collections
import copy
import hashlib
import itertools
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight.distributed._channel import Channel
from rushlight.distributed._objects import met, votes
from rushlight.utils.data import BatchSampler, DataLoader, IterableDataset
from rushlight.utils.data.distributed import DistributedSampler

Share = tuple[Any, bool]
"""A batch, and whether it counts. A rank that has none repeats another, to stay in step."""
_KEYS_AT_ONCE = 256
_NOTHING: Any = object()


def sampler_of(data: Any) -> DistributedSampler | None:
    """The `DistributedSampler` of a loader that has one."""
    for owner in (data, getattr(data, "batch_sampler", None)):
        if isinstance(sampler := getattr(owner, "sampler", None), DistributedSampler):
            return sampler
    return None


def _with_keys(loader: DataLoader, keys: Iterable[list]) -> DataLoader:
    twin = copy.copy(loader)
    vars(twin).update(batch_sampler=keys, in_order=True, _pool=None)
    return twin


class _Again:
    """Makes a generator function an iterable that starts afresh."""

    def __init__(self, start: Any) -> None:
        self.start = start

    def __iter__(self) -> Iterator:
        return self.start()


class Shares:
    """This rank's share of each step. All ranks get the same number of them."""

    def __init__(self, data: Any, channel: Channel, reseeds: bool = True) -> None:
        self.data, self.channel, self.reseeds = data, channel, reseeds

    def _shares(self) -> Iterator[Share]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Share]:
        """Other ranks' random numbers follow from rank 0's, so its checkpoint serves for all."""
        origin = met(self.channel, "the start of a pass").bcast(rl.get_rng_state().tolist())
        shares = self._shares()
        for step in itertools.count():
            if self.channel.rank and self.reseeds:
                digest = hashlib.sha256(repr((origin, self.channel.rank, step)).encode()).digest()
                rl.manual_seed(int.from_bytes(digest[:8]))
                np.random.seed(int.from_bytes(digest[8:12]))
                random.seed(digest)
            if (share := next(shares, None)) is None:
                return
            yield share


class Split(Shares):
    """Cuts each of a loader's batches by its keys, so that a rank reads only its own samples."""

    def __init__(self, data: DataLoader, channel: Channel) -> None:
        super().__init__(data, channel)
        self._counting: collections.deque[bool] = collections.deque()
        self._loader = _with_keys(data, _Again(self._keys))
        if channel.rank:  # or the workers of all ranks would draw the same numbers
            self._loader.generator = None

    def _keys(self) -> Iterator[list]:
        rank, size = self.channel.rank, self.channel.size
        batches = iter(() if rank else self.data.batch_sampler)
        while some := met(self.channel, "the order of a pass").bcast(
            [list(keys) for keys in itertools.islice(batches, _KEYS_AT_ONCE)]
        ):
            for keys in some:
                parts = min(size, max(1, len(keys) // 2))  # batch norm needs two samples
                self._counting.append(rank < parts)
                part = rank % parts
                yield keys[part * len(keys) // parts : (part + 1) * len(keys) // parts]

    def _shares(self) -> Iterator[Share]:
        self._counting.clear()
        for batch in self._loader:
            yield batch, self._counting.popleft()


class Dealt(Shares):
    """Hands out whole batches in turn. Nothing says along which dimension they could be cut."""

    def _shares(self) -> Iterator[Share]:
        size, batches = self.channel.size, iter(() if self.channel.rank else self.data)
        while True:
            some = list(itertools.islice(batches, size))
            hands = [(some[at % len(some)], at < len(some)) if some else None for at in range(size)]
            if (share := met(self.channel, "the dealing of batches").scatter(hands)) is None:
                return
            yield share


class Own(Shares):
    """Each rank has data of its own, and perhaps fewer batches than others."""

    def _shares(self) -> Iterator[Share]:
        batches, latest = iter(self.data), _NOTHING
        while True:
            batch = next(batches, _NOTHING)
            has_batch = votes(self.channel, "the reading of a batch", batch is not _NOTHING)
            if not any(has_batch):
                return
            if latest is _NOTHING and not all(has_batch):  # some rank has none of its own at all
                latest = met(self.channel, "a loan of a batch").bcast(batch, has_batch.index(True))
            latest = latest if batch is _NOTHING else batch
            yield latest, batch is not _NOTHING


def shares_of(data: Any, channel: Channel, presplit: bool, exact: bool = False) -> Shares:
    """With `exact`, the samples that a `DistributedSampler` repeats are left out."""
    sampler = sampler_of(data)
    if exact and sampler is not None and type(sampler) is DistributedSampler and data.batch_size:
        count = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))
        keys = _Again(lambda: itertools.islice(sampler, count))
        data = _with_keys(data, BatchSampler(keys, data.batch_size, data.drop_last))
    if presplit or sampler is not None:
        return Own(data, channel, reseeds=sampler is not None)
    if (
        type(data).__iter__ is DataLoader.__iter__
        and data.batch_sampler is not None
        and not isinstance(data.dataset, IterableDataset)
    ):
        return Split(data, channel)
    return Dealt(data, channel)
