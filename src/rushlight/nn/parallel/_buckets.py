"""Buckets: many tensors that travel as one, whole or compressed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.state import using
from rushlight.distributed import _steps
from rushlight.distributed._channel import Channel, Exchange


def grouped(tensors: Iterable[Tensor], most_bytes: float) -> Iterator[list[Tensor]]:
    """Lists of one type and device, each closed when it reaches `most_bytes`."""
    filling: dict[object, tuple[list[Tensor], int]] = {}
    for each in tensors:
        members, nbytes = filling.pop(kind := (each.dtype, each.device), ([], 0))
        members.append(each)
        if nbytes + each.nbytes >= most_bytes:
            yield members
        else:
            filling[kind] = members, nbytes + each.nbytes
    yield from (members for members, _ in filling.values())


def _slots(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    ends = itertools.accumulate(each.numel() for each in like)
    return [
        flat[end - each.numel() : end].view(each.shape).detach()
        for each, end in zip(like, ends, strict=True)
    ]


def _lasting_zeros(count: int, of: rl.dtype, device: rl.device) -> Tensor:
    """Made off the tape: it must stay where it is between a program's start and finish calls."""
    with using(tape=None):
        return rl.zeros(count, dtype=of, device=device)


def copy_from(channel: Channel, root: int, tensors: Iterable[Tensor], purpose: str) -> None:
    """Give `tensors` the values that they have on one rank, unseen by autograd."""
    for members in grouped(tensors, 25 << 20):
        flat = rl.cat([each.data.reshape(-1) for each in members])
        _steps.run(channel, Exchange("broadcast", purpose, root=root), flat)
        if channel.rank != root:
            for each, slot in zip(members, _slots(flat, members), strict=True):
                each.data.copy_(slot)


@composite
def _store(slot: Tensor, weight: Tensor, *parts: Tensor | None) -> None:
    """Weighting comes before the sum over ranks, which in half precision could overflow."""
    present = [each for each in parts if each is not None]
    slot.copy_(sum(present[1:], present[0]) * weight if present else 0)


class Bucket:
    """Sums the gradients of some parameters over the ranks. They travel as `wire`, if given."""

    def __init__(
        self, params: list[Tensor], channel: Channel, purpose: str, wire: rl.dtype | None
    ) -> None:
        self.params, self.channel, self.purpose = params, channel, purpose
        count, self.dtype = sum(each.numel() for each in params), params[0].dtype
        self.flat = _lasting_zeros(count, wire or self.dtype, params[0].device)
        self.slots = dict(zip(params, _slots(self.flat, params), strict=True))

    def put(self, param: Tensor, weight: float, *parts: Tensor | None) -> None:
        """Enter this rank's gradient, which is the sum of `parts`."""
        _store(self.slots[param], weight, *parts)

    def start(self) -> None:
        _steps.start(self.channel, Exchange("all_reduce", self.purpose, "SUM"), self.flat)

    def finish(self) -> list[Tensor]:
        """The sum for each parameter. It may lie in the bucket, and so last for one pass only."""
        _steps.finish(self.flat)
        return [slot.to(self.dtype) for slot in self.slots.values()]


class SparseBucket(Bucket):
    """Sends the largest `share` of the elements. The others stay, and join the next gradient."""

    def __init__(
        self,
        params: list[Tensor],
        channel: Channel,
        purpose: str,
        wire: rl.dtype | None,
        share: float,
    ) -> None:
        super().__init__(params, channel, purpose, rl.promote_types(params[0].dtype, rl.float32))
        self.count = math.ceil(share * len(self.flat))
        places = rl.int32 if len(self.flat) < 2**31 else rl.int64
        self.values, self.places = (
            _lasting_zeros(channel.size * self.count, of, self.flat.device)
            for of in (wire or self.dtype, places)
        )

    def put(self, param: Tensor, weight: float, *parts: Tensor | None) -> None:
        if present := [each for each in parts if each is not None]:
            self.slots[param].add_(sum(present[1:], present[0]), alpha=weight)

    def start(self) -> None:
        places = self.flat.abs().topk(self.count, sorted=False).indices
        values = self.flat[places].to(self.values.dtype)
        self.flat.index_add_(0, places, -values.to(self.flat.dtype))  # rounding errors stay too
        self.flat.nan_to_num_(0, 0, 0)  # a step that overflowed must not spoil the later ones
        own = slice(self.channel.rank * self.count, (self.channel.rank + 1) * self.count)
        for gathered, part in ((self.values, values), (self.places, places)):
            gathered[own] = part
            _steps.start(self.channel, Exchange("all_gather", self.purpose), gathered)

    def finish(self) -> list[Tensor]:
        _steps.finish(self.values)
        _steps.finish(self.places)
        total = rl.zeros_like(self.flat)
        # Rank by rank, so that no device's scatter can add in an order of its own.
        ranks = self.channel.size
        for places, values in zip(self.places.chunk(ranks), self.values.chunk(ranks), strict=True):
            total.index_add_(0, places, values.to(total.dtype))
        return _slots(total.to(self.dtype), self.params)
