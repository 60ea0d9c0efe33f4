"""`DistributedSampler`: each rank's share of a data set."""

import itertools
from collections.abc import Iterator, Sized

from rushlight._engine import api as rl
from rushlight.utils.data.sampler import Sampler


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index, from `rank` on, of an order that all ranks agree on.

    So that all get the same number, the first indices come again at the end, or with `drop_last`
    the last are left out. The shuffle depends on `seed` and on `set_epoch`.

    >>> [list(DistributedSampler(range(5), 2, rank, shuffle=False)) for rank in (0, 1)]
    [[0, 2, 4], [1, 3, 0]]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        from rushlight import distributed

        self.num_replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(
                f"DistributedSampler: got rank={self.rank}, but with "
                f"num_replicas={self.num_replicas} needs 0 to {self.num_replicas - 1}."
            )
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.epoch = 0
        whole, rest = divmod(len(dataset), self.num_replicas)
        self.num_samples = whole + (rest > 0 and not drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle. Without a call before each epoch, all have the same order."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order: list[int] | range = range(len(self.dataset))
        if self.shuffle:
            generator = rl.Generator().manual_seed(self.seed + self.epoch)
            order = rl.randperm(len(order), generator=generator, device="cpu").tolist()
        padded = itertools.cycle(order)
        return itertools.islice(padded, self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
