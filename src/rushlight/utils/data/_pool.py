"""The loader's side of its worker processes: start them, feed them, watch them, stop them."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from rushlight.utils.data._fetch import Fetcher
from rushlight.utils.data._worker import Reply, Request, serve
from rushlight.utils.data._worker_info import WorkerInfo

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

    from rushlight.utils.data.dataloader import DataLoader

_GRACE_SECONDS = 2.0  # how long a worker may take over its last batch before it is killed


class _Worker(NamedTuple):
    id: int
    process: BaseProcess
    pipe: Connection


class WorkerPool:
    """An iterator over batches made by worker processes, which end when it is dropped."""

    def __init__(self, loader: DataLoader, fetcher: Fetcher, seed: int) -> None:
        self._prefetch = loader.prefetch_factor or 0
        self._timeout = loader.timeout or None
        self._in_order = loader.in_order
        self._persistent = loader.persistent_workers
        self._keys: Iterator = iter(())
        self._workers: list[_Worker] = []
        self._awaited: deque[_Worker] = deque()  # who owes each batch, oldest request first
        self._close = weakref.finalize(self, _stop, self._workers, os.getpid())
        context = loader.multiprocessing_context or multiprocessing.get_context()
        for number in range(loader.num_workers):
            ours, theirs = context.Pipe()
            info = WorkerInfo(number, loader.num_workers, seed + number, fetcher.dataset)
            args = theirs, fetcher, info, loader.worker_init_fn
            process = context.Process(target=serve, args=args, daemon=True)
            with theirs:  # with our copy closed, the worker's death closes the pipe
                process.start()
            self._workers.append(_Worker(number, process, ours))

    @property
    def running(self) -> bool:
        """Whether the workers can serve another pass."""
        return self._close.alive

    def start_pass(self, keys: Iterator) -> None:
        """Drop what is left of the last pass, and ask for the first batches of a new one."""
        while self._awaited:
            self._receive()
        self._keys = keys
        for worker in self._workers:
            self._send(worker, Request.START_PASS)
        for worker in self._workers * self._prefetch:
            self._request_batch(worker)

    def __iter__(self) -> WorkerPool:
        return self

    def __next__(self) -> Any:
        while self._awaited:
            worker, message = self._receive()
            reply, content = pickle.loads(message)
            if reply is Reply.EXHAUSTED:
                continue
            self._request_batch(worker)
            if reply is Reply.BATCH:
                return content
            try:
                raise content
            finally:
                del content  # a cycle through this frame would keep the workers alive
        if not self._persistent:
            self._close()
        raise StopIteration

    def _request_batch(self, worker: _Worker) -> None:
        with suppress(StopIteration):
            self._send(worker, Request.FETCH, next(self._keys))
            self._awaited.append(worker)

    def _send(self, worker: _Worker, request: Request, key: Any = None) -> None:
        with suppress(ConnectionError):  # `_receive` reports a dead worker
            worker.pipe.send_bytes(pickle.dumps((request, key)))

    def _receive(self) -> tuple[_Worker, bytes]:
        try:
            worker = self._wait()
            try:
                message = worker.pipe.recv_bytes()
            except (EOFError, OSError):
                _report_death(worker)
        except BaseException:  # even Ctrl-C may leave half a message in a pipe
            self._awaited.clear()
            self._close()
            raise
        self._awaited.remove(worker)
        return worker, message

    def _wait(self) -> _Worker:
        """Return a worker whose reply is due and has arrived."""
        due = [self._awaited[0]] if self._in_order else list(dict.fromkeys(self._awaited))
        sentinels = [worker.process.sentinel for worker in self._workers]
        ready = wait([*(worker.pipe for worker in due), *sentinels], self._timeout)
        for worker in due:
            if worker.pipe in ready:
                return worker
        for worker in self._workers:
            if worker.process.sentinel in ready:
                _report_death(worker)
        raise RuntimeError(f"DataLoader timed out: no batch came in {self._timeout} seconds.")


def _report_death(worker: _Worker) -> NoReturn:
    worker.process.join(_GRACE_SECONDS)
    code = worker.process.exitcode
    how = f"was killed by signal {-code}" if code and code < 0 else f"ended with status {code}"
    raise RuntimeError(
        f"DataLoader worker {worker.id} (pid {worker.process.pid}) exited unexpectedly: it {how}. "
        "It may have run out of memory; num_workers=0 runs the data set in this process."
    ) from None


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a forked child has a copy of the pool, but the workers are not its
        return
    for worker in workers:
        with suppress(OSError):
            worker.pipe.send((Request.STOP, None))
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(0.0, deadline - time.monotonic()))
        worker.process.kill()
        worker.process.join()
        worker.pipe.close()
