"""The training loop on several ranks, which take every step and every decision together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import distributed
from rushlight._engine import api as rl
from rushlight.distributed._channel import Channel
from rushlight.distributed._objects import met, votes
from rushlight.nn.parallel._reducer import Options, Reducer
from rushlight.train._agreement import check_agreement
from rushlight.train._loop import Loop
from rushlight.train._run import Run
from rushlight.train._scoring import Scorer, Totals
from rushlight.train._shares import Dealt, Share, Split, sampler_of, shares_of


class SharedLoop(Loop):
    """Each rank's loss counts by its samples, so a step is that of the joined batch."""

    def __init__(
        self,
        run: Run,
        scorer: Scorer,
        compile: bool,
        channel: Channel,
        options: Options,
        presplit: bool,
    ) -> None:
        check_agreement(run, channel, presplit)
        run.rank, run.world_size = channel.rank, channel.size
        super().__init__(run, scorer, compile)
        self.channel, self.group = channel, distributed.ProcessGroup(channel, "mpi")
        self.data = shares_of(run.data, channel, presplit)
        run._batches_in_a_step = 1 if isinstance(self.data, Split) else channel.size
        run._batches_dealt = channel.size if isinstance(self.data, Dealt) else 1
        if run.valid is not None:
            self.valid = shares_of(run.valid, channel, presplit, exact=True)
        known = set(run.model.parameters())
        others = [param for param in run.parameters() if param not in known]  # a loss's, say
        self.reducer = Reducer(run.model, channel, options, others)
        self.reducer.copy_from(0)
        self.own_step, self.step = self.step, self._joint_step
        self.own_score, self.score = self.score, self._counted_score
        self.counts = True
        self.signalled = False

    def _joined(self, totals: Totals) -> Totals:
        joined = Totals(totals.names)
        everyones = met(self.channel, "fit's scores").allgather((totals.samples, totals.sums))
        for samples, sums in everyones:
            joined.samples += samples
            joined.sums = [a + b for a, b in zip(joined.sums, sums, strict=True)]
        return joined

    def _joint_step(self, share: Share) -> tuple[int, list[Any]]:
        batch, self.counts = share
        samples, scores = self.own_step(batch)
        return int(samples), scores

    def _counted_score(self, share: Share) -> tuple[int, list[Any]]:
        batch, counts = share
        return self.own_score(batch) if counts else (0, [])

    def _backward(self, samples: int, scores: list[Any]) -> tuple[Any, list[Any]]:
        """The scores become those of the joined batch, which a line search depends on."""
        loss, own = scores[0], samples * self.counts
        numbers = [rl.as_tensor(each, rl.float64, loss.device).detach() for each in (1, *scores)]
        for name, number in zip(self.scorer.names, numbers[1:], strict=True):
            if number.numel() != 1:
                raise ValueError(f"{name} must give one number for a batch, not {number._layout}.")
        sums = rl.stack([each.reshape(()) for each in numbers]) * own
        distributed.all_reduce(sums, group=self.group)
        with self.reducer.watching():
            weighted = loss * (own * self.channel.size / sums[0]).to(loss.dtype)
        weighted.backward()
        return sums[0], list((sums[1:] / sums[0]).unbind())

    def _note_ctrl_c(self, number: int, frame: Any) -> None:
        if self.signalled:
            raise KeyboardInterrupt
        self.signalled = True

    def _hooks(self, name: str) -> list[Callable[[Run], None]]:
        return super()._hooks(name) + [self._agree] * (name != "on_gradients")

    def _agree(self, run: Run) -> None:
        """What stops one rank stops all, at the same point."""
        own = self.signalled, run.history.stopped
        if not any(votes(self.channel, "fit's callbacks", any(own))):
            return
        signalled, reasons = zip(*met(self.channel, "fit's stopping").allgather(own), strict=True)
        self.interrupted = any(signalled)
        run.history.stopped = next(filter(None, reasons), None)

    def _epoch(self, saved: dict[str, Any] | None) -> None:
        if (sampler := sampler_of(self.run.data)) is not None:
            sampler.set_epoch(len(self.run.history.rows))
        super()._epoch(saved)
