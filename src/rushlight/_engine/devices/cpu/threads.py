"""The thread pool: Python threads that sit in generated code with the GIL released.

A job is a count of chunks. Each thread starts on a share of its own, which keeps the same data
in the same cache from one job to the next, and then takes from the others. A job therefore never
waits for a thread that is asleep or descheduled before it starts.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ...core.dtypes import int64
from ...core.shapes import round_up
from ...kernels.jit import Routine, kernel
from ...kernels.language import Kernel
from ...kernels.memory import Pointer
from ...kernels.values import Value, where

_SPIN_NANOSECONDS = 400_000
MAX_THREADS = 1024

# The pool's state, in words. Words that different threads write lie on different cache lines.
_LINE = 16
_GENERATION, _STOPPING, _SIZE, _RUN_CHUNK, _JOB, _BACKWARDS = range(6)
_BUSY, _UNFINISHED, _SLEEPERS, _MUTEX, _CONDITION, _SHARES = range(_LINE, 7 * _LINE, _LINE)
_SHARE_LEFT, _SHARE_END, _SHARE_STEP = range(3)


def clock(k: Kernel) -> Value:
    """Nanoseconds, as `time.monotonic_ns` counts them."""
    moment = k.array(int64, 2)
    k.call_system("clock_gettime", time.CLOCK_MONOTONIC, moment)
    return moment[0] * 1_000_000_000 + moment[1]


@contextlib.contextmanager
def _locked(k: Kernel, pool: Pointer) -> Iterator[None]:
    k.call_system("pthread_mutex_lock", pool + _MUTEX)
    yield
    k.call_system("pthread_mutex_unlock", pool + _MUTEX)


def _spin_briefly(k: Kernel, waiting: Callable[[], Value]) -> None:
    """Spin for a few microseconds at most, then let another process have the core."""
    turns = k.variable(0)
    with k.repeat_while(lambda: waiting() & (turns.value < 512)):
        k.pause()
        turns.value += 1
    with k.when(waiting()):
        k.call_system("sched_yield")


def _take_chunks(k: Kernel, pool: Pointer, me: Value | int) -> None:
    size = pool[_SIZE]
    with k.loop(size) as turn:
        share = pool + _SHARES + (turn + me) % size * _LINE
        with k.repeat_while(lambda: (share + _SHARE_LEFT).atomic_load() > 0):
            left = (share + _SHARE_LEFT).atomic("sub", 1)
            with k.when(left > 0):  # only now is the job sure to outlive our reading it
                k.call(
                    pool[_RUN_CHUNK], pool[_JOB], share[_SHARE_END] - left * share[_SHARE_STEP], me
                )
                (pool + _UNFINISHED).atomic("sub", 1)


def run_job(
    k: Kernel,
    pool: Pointer,
    run_chunk: Value,
    job: Pointer,
    chunks: Value,
    while_waiting: Callable[[], None],
) -> None:
    """Call `run_chunk(job, chunk, thread)` for every chunk, and return when all are done."""
    taken = (pool + _BUSY).atomic("xchg", 1) != 0
    with k.when(taken), k.loop(chunks) as chunk:  # another Python thread has the pool
        k.call(run_chunk, job, chunk, 0)
    with k.when(~taken):
        pool[_RUN_CHUNK], pool[_JOB], pool[_UNFINISHED] = run_chunk, job.address, chunks
        size = pool[_SIZE]
        # Long jobs take turns in direction, so each starts on what the last one left in cache.
        pool[_BACKWARDS] = backwards = pool[_BACKWARDS] ^ (chunks >= 4 * size).to(int64)
        with k.loop(size) as thread:
            share = pool + _SHARES + thread * _LINE
            start, end = ((chunks * at + size - 1) // size for at in (thread, thread + 1))
            share[_SHARE_END] = where(backwards == 0, end, start - 1)
            share[_SHARE_STEP] = 1 - 2 * backwards
            (share + _SHARE_LEFT).atomic("xchg", end - start)
        (pool + _GENERATION).atomic("add", 1)
        with k.when((pool + _SLEEPERS).atomic_load() > 0), _locked(k, pool):
            k.call_system("pthread_cond_broadcast", pool + _CONDITION)
        _take_chunks(k, pool, 0)

        def unfinished() -> Value:
            return (pool + _UNFINISHED).atomic_load() > 0

        with k.repeat_while(unfinished):
            _spin_briefly(k, unfinished)
            while_waiting()
        (pool + _BUSY).atomic("xchg", 0)


@kernel
def serve(k: Kernel) -> None:
    """The life of a worker: take chunks, spin for a while, sleep, until the pool stops."""
    pool, me = k.pointer("pool", int64), k.argument("me")
    seen = k.variable((pool + _GENERATION).atomic_load())

    def idle() -> Value:
        return (pool + _GENERATION).atomic_load() == seen.value

    with k.repeat_while(lambda: (pool + _STOPPING).atomic_load() == 0):
        _take_chunks(k, pool, me)
        deadline = clock(k) + _SPIN_NANOSECONDS
        with k.repeat_while(lambda: idle() & (clock(k) < deadline)):
            _spin_briefly(k, idle)
        with k.when(idle()), _locked(k, pool):
            (pool + _SLEEPERS).atomic("add", 1)
            with k.repeat_while(idle):
                k.call_system("pthread_cond_wait", pool + _CONDITION, pool + _MUTEX)
            (pool + _SLEEPERS).atomic("sub", 1)
        seen.value = (pool + _GENERATION).atomic_load()


class Pool:
    """`size - 1` workers, which help whichever thread runs a program."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._memory = np.zeros(_SHARES + (size + 1) * _LINE, np.int64)
        self.address = round_up(self._memory.ctypes.data, 8 * _LINE)
        self._words = self._memory[(self.address - self._memory.ctypes.data) // 8 :]
        self._workers: list[threading.Thread] = []
        self._starting = threading.Lock()
        self.reset()

    def reset(self) -> None:
        """Forget the workers, as a forked child must: it has none of them."""
        self._workers, self._starting = [], threading.Lock()
        self._words[:] = 0
        self._words[_SIZE] = self.size
        self._system("pthread_mutex_init", _MUTEX, None)
        self._system("pthread_cond_init", _CONDITION, None)

    def prepare(self, start: bool) -> None:
        """Have the workers' code ready, and `start` them once there is work to share."""
        if len(self._workers) + 1 < self.size:
            routine = serve()
            with self._starting:
                for me in range(len(self._workers) + 1, self.size if start else 0):
                    worker = threading.Thread(None, self._serve, f"rushlight-{me}", (me, routine))
                    worker.daemon = True
                    worker.start()
                    self._workers.append(worker)

    def stop(self) -> None:
        """End the workers. Programs that still hold this pool then run on their caller alone."""
        self._system("pthread_mutex_lock", _MUTEX)
        self._words[_STOPPING] = 1
        self._words[_GENERATION] = -1 << 62
        self._system("pthread_cond_broadcast", _CONDITION)
        self._system("pthread_mutex_unlock", _MUTEX)
        for worker in self._workers:
            worker.join()

    def _serve(self, me: int, routine: Routine) -> None:
        arguments = np.array([self.address, me], np.int64)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(routine.address)(arguments.ctypes.data)

    def _system(self, name: str, word: int, *rest: None) -> None:
        getattr(ctypes.CDLL(None), name)(ctypes.c_void_p(self.address + 8 * word), *rest)


def default_size() -> int:
    """`OMP_NUM_THREADS`, or else as many cores as affinity and the cgroup's quota allow."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdigit() and int(asked) > 0:
        return min(int(asked), MAX_THREADS)
    cpus = (
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    # Hardware threads of one core share its vector units, so they count once.
    cores = {_read(f"/sys/devices/system/cpu/cpu{n}/topology/thread_siblings") or n for n in cpus}
    quota = _read("/sys/fs/cgroup/cpu.max").split() or [
        _read(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us") for name in ("quota", "period")
    ]
    allowed = math.ceil(int(quota[0]) / int(quota[1])) if quota[0].isdigit() else MAX_THREADS
    return min(len(cores), allowed)


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


_pool: Pool | None = None


def pool() -> Pool:
    global _pool
    if not _pool:
        first = Pool(default_size())
        _pool = _pool or first  # another thread may have come in between
    return _pool


def resize(size: int) -> Pool:
    global _pool
    old, _pool = _pool, Pool(size)
    if old:
        old.stop()
    return _pool


def _restart_in_child() -> None:
    if _pool:
        had_workers = bool(_pool._workers)
        _pool.reset()
        if had_workers:
            _pool.prepare(start=True)


os.register_at_fork(after_in_child=_restart_in_child)
atexit.register(lambda: _pool.stop() if _pool else None)
