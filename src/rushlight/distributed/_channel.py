"""Collectives on arrays and Python objects, over one MPI communicator.

Before each, the ranks meet and compare what they are about to do. MPI would hang or mix up data if
they differed, and would wait for ever for a rank that has exited.
"""

from __future__ import annotations

import atexit
import functools
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.tensor.state import using
from rushlight.distributed._job import end_job, mpi

_WORDS_BYTES = 120
_EXITED = "has exited"
_SPIN_SECONDS, _LONGEST_NAP = 1e-4, 1e-3


class DistError(RuntimeError):
    """The ranks are out of step, or one of them is gone."""


class Exchange(NamedTuple):
    """What happens, in place, to a flat array of the same size on each rank.

    `kind` is "all_reduce" by `op`, "broadcast" from `root`, or "all_gather", to which each rank
    brings its own part of the array. `purpose` is for error messages.
    """

    kind: str
    purpose: str
    op: str = ""
    root: int = 0
    timeout: float = 0


class Channel:
    """A communicator. `ranks` are its members' numbers in the whole job."""

    def __init__(self, comm: Any, ranks: list[int], timeout: float) -> None:
        self.comm, self.ranks, self.timeout = comm, ranks, timeout
        self.rank, self.size = comm.rank, comm.size
        self.failure: str | None = None
        self._meeting: tuple[Any, ...] = ()
        if not _channels:
            atexit.register(_take_leave, os.getpid())
        _channels.append(self)

    def announce(self, words: str, vote: bool = False) -> None:
        """Start a meeting."""
        heard = np.empty(self.size, f"S{_WORDS_BYTES}")
        own = np.array([f"{vote:d}{words}".encode()], heard.dtype)
        self._meeting = self.comm.Iallgather(own.view(np.uint8), heard.view(np.uint8)), heard, own

    def listen(self, timeout: float) -> list[str] | None:
        """Each rank's vote and words. Unlike MPI's own waiting, this leaves the core to others."""
        (request, heard, _), start = self._meeting, time.monotonic()
        while not request.Test():
            if (waited := time.monotonic() - start) > timeout:
                return None
            if waited > _SPIN_SECONDS:
                time.sleep(min(waited / 16, _LONGEST_NAP))
        self._meeting = ()
        return [each.decode(errors="replace") for each in heard.tolist()]

    def meet(self, purpose: str, timeout: float = 0, vote: bool = False) -> list[bool]:
        """Wait until all ranks are here for the same `purpose`. Returns the `vote` of each."""
        if self.failure or self._meeting:
            raise DistError(self.failure or "An earlier collective was interrupted.")
        self.announce(f"is in {purpose}", vote)
        said = self.listen(timeout := timeout or self.timeout)
        if said is None:
            self.failure = f"Not all ranks came to {purpose} within {timeout:g} seconds."
            raise DistError(self.failure)
        heard = [each[1:] for each in said]
        if len(set(heard)) > 1:
            firsts = [f"rank {self.ranks[heard.index(x)]} {x}" for x in dict.fromkeys(heard)]
            message = (
                f"The ranks are out of step: {'; '.join(firsts)}. All must make the same "
                "collective calls. If they have unequal numbers of batches, train inside "
                "DistributedDataParallel.join()."
            )
            self.failure = message if _EXITED in heard else None
            raise DistError(message)
        return [each[0] == "1" for each in said]

    def meet_for(self, exchange: Exchange, array: Any) -> None:
        how = exchange.op or (f"from {self.ranks[exchange.root]}" * (exchange.kind == "broadcast"))
        details = ", ".join(filter(None, [f"{array.size} x {array.dtype}", how]))
        self.meet(f"{exchange.purpose} ({details})", exchange.timeout)

    def run(self, exchange: Exchange, array: np.ndarray) -> None:
        self.meet_for(exchange, array)
        in_place, raw = mpi().IN_PLACE, array.view(np.uint8)
        if exchange.kind == "broadcast":
            self.comm.Bcast(raw, exchange.root)
        elif exchange.kind == "all_gather":
            self.comm.Allgather(in_place, raw)
        elif array.dtype.name in ("float16", "bfloat16"):
            self.comm.Allreduce(in_place, array.view(np.uint16), _half_op(exchange.op, array.dtype))
        else:
            numbers = raw if array.dtype == bool else array
            self.comm.Allreduce(in_place, numbers, getattr(mpi(), exchange.op))

    def start(self, exchange: Exchange, array: np.ndarray) -> Future[None]:
        """Run on a thread, since MPI's own non-blocking calls move no data between calls."""
        global _latest
        _latest = _background.submit(self.run, exchange, array)
        return _latest


_channels: list[Channel] = []
_background = ThreadPoolExecutor(1, "rushlight-mpi")
_latest: Future[None] | None = None


def drain() -> None:
    """Let what was started finish, so that MPI sees all calls in the program's order."""
    if _latest:
        _latest.exception()  # which is for its owner to raise


@functools.cache
def _half_op(name: str, of: np.dtype) -> Any:
    """MPI has no bfloat16, and only some of its builds have float16."""
    combine: Any = {"SUM": rl.add, "PROD": rl.mul, "MIN": rl.minimum, "MAX": rl.maximum}[name]

    def apply(theirs: Any, ours: Any, _: Any) -> None:
        x, y = (rl.from_numpy(np.frombuffer(each, of)) for each in (theirs, ours))
        with using(tape=None, autocast=None, transform=None):
            combine(y, x, out=y)

    return mpi().Op.Create(apply, commute=True)


def _take_leave(pid: int) -> None:
    """Come to one last meeting, so that a rank which still counts on this one finds out."""
    if pid != os.getpid() or mpi().Is_finalized():
        return
    if any(each._meeting for each in _channels):
        end_job(1)
    sound = [each for each in _channels if not each.failure]
    for each in sound:
        each.announce(_EXITED)
    for each in sound:
        each.listen(float("inf"))
