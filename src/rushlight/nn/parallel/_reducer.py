"""Averages a module's gradients over the ranks while the backward pass is still running."""

from __future__ import annotations

import bisect
import collections
import contextlib
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor import backward, graph
from rushlight._engine.tensor.backward import Pairs
from rushlight.distributed import DistError, _steps
from rushlight.distributed._channel import Channel, Exchange
from rushlight.distributed._objects import met, votes
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel._buckets import Bucket, SparseBucket, copy_from, grouped

_MOST_FORWARD_PASSES = 1 << 14
_numbers: collections.Counter[Channel] = collections.Counter()


class Options(NamedTuple):
    """See `DistributedDataParallel`."""

    broadcast_buffers: bool = True
    bucket_cap_mb: float = 25
    gradient_dtype: rl.dtype | None = None
    top_k: float | None = None


class Join(NamedTuple):
    """What becomes of ranks that run out of batches."""

    counts_them: bool
    raises: bool


class Reducer:
    """Keeps `module`, and any `others` that are trained with it, the same on all ranks."""

    def __init__(
        self, module: Module, channel: Channel, options: Options, others: Sequence[Tensor] = ()
    ) -> None:
        self.module, self.channel, self.options, self.others = module, channel, options, others
        self.join: Join | None = None
        self._spans: collections.deque[tuple[int, int]] = collections.deque(
            maxlen=_MOST_FORWARD_PASSES
        )
        self._buckets: list[Bucket] = []
        self._outline: list[Any] = []
        self._check_alike()
        _numbers[channel] += 1
        self._name = f"model {_numbers[channel]}"
        relay = weakref.WeakMethod(self._relay)

        def if_alive(pairs: Pairs, nodes: Sequence[graph.Node], accumulating: bool) -> Pairs:
            method = relay()
            return method(pairs, nodes, accumulating) if method else pairs

        backward.relays.append(if_alive)
        weakref.finalize(self, backward.relays.remove, if_alive)

    def _check_alike(self) -> None:
        named = [*self.module.named_parameters(), *[("a tensor", x) for x in self.others]]
        named += self.module.named_buffers() if self.options.broadcast_buffers else []
        own = [f"{name} {x._layout}{' (trained)' * x.requires_grad}" for name, x in named]
        everyones = met(self.channel, "the check of a model").allgather((own, self.options))
        (first, options), ranks = everyones[0], self.channel.ranks
        for rank, (lines, other_options) in zip(ranks, everyones, strict=True):
            pairs = itertools.zip_longest(first, lines, fillvalue="nothing")
            for ours, theirs in [*pairs, (options, other_options)]:
                if ours != theirs:
                    raise DistError(
                        f"The ranks' models differ: where rank {ranks[0]} has {ours}, "
                        f"rank {rank} has {theirs}."
                    )

    def _parameters(self) -> list[Tensor]:
        return [*self.module.parameters(), *self.others]

    def _buffers(self) -> list[Tensor]:
        return list(self.module.buffers()) if self.options.broadcast_buffers else []

    def copy_from(self, root: int) -> None:
        """Give every rank the parameters and buffers of one."""
        tensors = self._parameters() + self._buffers()
        copy_from(self.channel, root, tensors, f"the broadcast of {self._name}")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Any backward pass through what is computed in here will be averaged."""
        start = graph.next_sequence()
        yield
        if (end := graph.next_sequence()) > start + 1:
            self._spans.append((start, end))

    def _relay(self, pairs: Pairs, nodes: Sequence[graph.Node], accumulating: bool) -> Pairs:
        sequences = [node.sequence for node in nodes]
        for start, end in reversed(self._spans):
            if not sequences or end < sequences[0]:
                break
            if bisect.bisect(sequences, start) < bisect.bisect(sequences, end):
                return self._averaged(pairs, accumulating)
        return pairs

    def _averaged(self, pairs: Pairs, accumulating: bool) -> Pairs:
        if rl.is_grad_enabled():
            raise NotImplementedError(
                "Gradients that are averaged over ranks have no graph. For create_graph=True, "
                "use autograd.grad, which stays on one rank."
            )
        yield from self._reduce(pairs, accumulating, self._roll_call(training=True))

    def _roll_call(self, training: bool) -> list[int]:
        """The ranks that have a batch."""
        if self.join is None:
            return list(range(self.channel.size))
        answers = votes(self.channel, f"a step of {self._name} within join()", training)
        if self.join.raises and len(set(answers)) > 1:
            raise DistError(f"Rank {self.channel.ranks[answers.index(False)]} ran out of batches.")
        return [rank for rank, answer in enumerate(answers) if answer]

    def stand_by(self) -> None:
        """Add zeros to the steps of other ranks until they are done, and take the last's model."""
        is_behind = False
        with rl.no_grad():
            while training := self._roll_call(training=False):
                collections.deque(self._reduce(iter(()), False, training), maxlen=0)
                is_behind = True
        if any(behind := votes(self.channel, "the end of join()", is_behind)):
            self.copy_from(behind.index(False))

    def _current_buckets(self) -> list[Bucket]:
        """Backward goes roughly from the last parameter to the first, so buckets do too."""
        params = [each for each in self._parameters() if each.requires_grad][::-1]
        outline = [(id(each), each.shape, each.dtype, each.device) for each in params]
        if outline != self._outline:
            _, megabytes, wire, share = self.options
            self._outline, self._buckets = outline, []
            for at, members in enumerate(grouped(params, megabytes * 2**20)):
                settings = members, self.channel, f"bucket {at} of {self._name}'s gradients", wire
                self._buckets.append(SparseBucket(*settings, share) if share else Bucket(*settings))
        return self._buckets

    def _reduce(self, pairs: Pairs, accumulating: bool, training: list[int]) -> Pairs:
        buckets = self._current_buckets()
        weight = 1 / (
            self.channel.size if not self.join or self.join.counts_them else len(training)
        )
        awaited = {param: bucket for bucket in buckets for param in bucket.params}
        lacking = {bucket: len(bucket.params) for bucket in buckets}
        earlier: dict[Tensor, Tensor | None] = {}  # what `.grad` held, which is averaged as well
        unstarted, started = collections.deque(buckets), collections.deque[Bucket]()

        def put(param: Tensor, grad: Tensor | None) -> None:
            """All ranks start their buckets in the same order, whatever order they fill up in."""
            if accumulating:
                earlier[param], param._grad = param._grad, None
            awaited[param].put(param, weight, grad, earlier.get(param))
            lacking[awaited.pop(param)] -= 1
            while unstarted and not lacking[unstarted[0]]:
                unstarted[0].start()
                started.append(unstarted.popleft())

        def finish_oldest(unused: set[Tensor]) -> Pairs:
            bucket = started.popleft()
            for param, total in zip(bucket.params, bucket.finish(), strict=True):
                if accumulating and param._grad is not None:
                    raise NotImplementedError(
                        "A parameter got gradients from a backward pass and from one nested in "
                        "it, which cannot be averaged over ranks. Use utils.checkpoint."
                    )
                if (held := earlier.pop(param, None)) is not None:
                    param._grad = held.zero_()
                if param not in unused:
                    yield param, backward.lent(total)

        try:
            for param, grad in pairs:
                if param not in awaited:
                    yield param, grad
                    continue
                put(param, grad)
                while not accumulating and len(started) > 1:  # the newest travels meanwhile
                    yield from finish_oldest(set())
            idle = {param for param in awaited if not accumulating or param._grad is None}
            for param in list(awaited):
                put(param, None)
            unused = self._idle_everywhere(idle)
            copy_from(self.channel, training[0], self._buffers(), f"{self._name}'s buffers")
            while started:
                yield from finish_oldest(unused)
        finally:  # the pass may have failed, or a stream of gradients been dropped
            for bucket in started:
                with contextlib.suppress(DistError):
                    bucket.finish()
            for param, held in earlier.items():
                param._grad = held

    def _idle_everywhere(self, idle: set[Tensor]) -> set[Tensor]:
        """Those of `idle` that no rank has a gradient for. Optimizers must leave them alone."""
        params = [param for bucket in self._buckets for param in bucket.params]
        if not params:
            return idle
        flags = rl.tensor([param in idle for param in params], device=params[0].device)
        purpose = f"the end of {self._name}'s backward pass"
        _steps.run(self.channel, Exchange("all_reduce", purpose, "MIN"), flags)
        return set(itertools.compress(params, flags.tolist())) if idle else idle
