"""`spawn`: a function in each of several ranks on this host."""

from __future__ import annotations

import atexit
import fcntl
import io
import multiprocessing.spawn
import pickle
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable
from multiprocessing import context, reduction, resource_sharer
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rushlight._engine.api import Tensor
from rushlight.distributed import _launch

# To pickle a queue or a lock, Python asks the object that starts the process how to pass files on.
_STARTER: Any = SimpleNamespace(duplicate_for_child=lambda fd: fd, DupFd=resource_sharer.DupFd)


class ProcessException(Exception):
    """A rank failed. `error_index` is its number, or -1 if a signal killed it."""

    def __init__(self, msg: str, error_index: int = -1, exit_code: int = 1) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.exit_code = msg, error_index, exit_code


class ProcessRaisedException(ProcessException):
    """A rank raised an exception, whose traceback is the message."""


class ProcessExitedException(ProcessException):
    """A rank exited with `exit_code`, or was killed."""


class _Pickler(reduction.ForkingPickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor) and obj.is_shared():
            raise NotImplementedError(
                "spawn: each rank gets a copy of a tensor, so share_memory() would have no "
                "effect. Use DistributedDataParallel."
            )
        return NotImplemented


def _task(fn: Callable[..., object], args: tuple[Any, ...]) -> bytes:
    """What makes a new interpreter like this one, and then what it is to call."""
    pickler = _Pickler(file := io.BytesIO())
    context.set_spawning_popen(_STARTER)
    try:
        for part in (multiprocessing.spawn.get_preparation_data("rank"), (fn, args)):
            pickler.dump(part)
            pickler.clear_memo()
    finally:
        context.set_spawning_popen(None)
    return file.getvalue()


class ProcessContext:
    """Ranks that are running."""

    def __init__(self, fn: Callable[..., object], args: tuple[Any, ...], ranks: int) -> None:
        self._args = args  # a queue among them lasts only as long as this process holds it
        self._folder = Path(tempfile.mkdtemp(prefix="rushlight-ranks-"))
        self._failure: ProcessException | None = None
        self._lock = (self._folder / "parent").open("w")  # its release tells the ranks to end
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            task = [str(self._folder)]
            words, environment = _launch.command(ranks, "rushlight.multiprocessing._rank", task)
            for rank in range(ranks):
                (self._folder / f"task-{rank}").write_bytes(_task(fn, args))
            # In a session of its own, so that Ctrl-C reaches it once, by way of `join`.
            self._launcher = subprocess.Popen(
                words, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
            )
        except BaseException:
            self._clean_up()
            raise

    def join(self, timeout: float | None = None) -> bool:
        """Wait for the ranks, and say whether they are done. Raises if one of them failed."""
        try:
            status = self._launcher.wait(timeout)
        except subprocess.TimeoutExpired:
            return False
        except BaseException as error:
            self._stop(signal.SIGINT if isinstance(error, KeyboardInterrupt) else signal.SIGTERM)
            raise
        if self._folder.exists():
            self._failure = self._first_failure(status) if status else None
            self._clean_up()
        if self._failure:
            raise self._failure
        return True

    def _stop(self, by: int = signal.SIGTERM) -> None:
        try:
            self._launcher.send_signal(by)
            self._launcher.wait()
        finally:  # a second Ctrl-C does not wait
            self._launcher.terminate()
            self._clean_up()

    def _clean_up(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._lock.close()

    def _first_failure(self, status: int) -> ProcessException:
        reports = [path.read_bytes() for path in sorted(self._folder.glob("failure-*"))]
        if not reports:
            return ProcessExitedException(
                f"A rank was killed or crashed: mpiexec ended with status {status}.", -1, status
            )
        failure: ProcessException = pickle.loads(reports[0])
        return failure


def spawn(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(rank, *args)` in each of `nprocs` new processes, which form an MPI job.

    Each gets a copy of `args`. If one fails, all are stopped and the cause is raised here. Without
    `join` this returns at once, and at exit the ranks are awaited, or stopped if `daemon`.
    """
    if start_method != "spawn":
        raise ValueError(f"spawn: got start_method={start_method!r}, but ranks need 'spawn'.")
    if not isinstance(nprocs, int) or nprocs < 1:
        raise ValueError(f"spawn: got nprocs={nprocs!r}, but needs an int > 0.")
    ranks = ProcessContext(fn, args, nprocs)
    if join:
        ranks.join()
        return None
    atexit.register(ranks._stop if daemon else lambda: ranks._failure or ranks.join())
    return ranks
