"""A rank's life in MPI: joining the job, and ending all of it when this rank fails."""

from __future__ import annotations

import functools
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from rushlight._engine.core import extras
from rushlight.distributed import _environment

INSTALL = f"{extras.advice('mpi')} mpich  # or without mpich, to use the MPI of a cluster"
_SECONDS_TO_JOIN = 2
_SECONDS_TO_FORWARD = 0.2  # the launcher drops whatever output it has not read by an abort


@functools.cache
def mpi() -> Any:
    """mpi4py's `MPI` module. The first call waits until every rank has made it."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the latter, if there is no MPI library
        raise ImportError(f"Training on several ranks needs MPI. {INSTALL}") from error
    MPI.COMM_WORLD.Barrier()
    _unlink_shared_memory()
    return MPI


def _unlink_shared_memory() -> None:
    """MPICH removes its files only at a clean exit, although no rank needs their names by now."""
    with suppress(FileNotFoundError):  # a neighbour was quicker, or this is not Linux
        for path in set(re.findall(r"/dev/shm/mpich_\w+", Path("/proc/self/maps").read_text())):
            Path(path).unlink(missing_ok=True)


def end_job(status: int) -> NoReturn:
    """Stop every rank. A plain exit would leave the others waiting for this one."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    time.sleep(_SECONDS_TO_FORWARD)
    # If the others do not come to join, a death by signal ends the job as well.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_SECONDS_TO_JOIN)
    with suppress(ImportError):
        mpi().COMM_WORLD.Abort(status)
    os._exit(status)


def become_rank() -> None:
    """Take up the part that a launcher gave this process. MPI itself starts when it is needed."""
    if not _environment.adopt():
        return
    report = sys.excepthook

    def fail(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not _environment.is_rank():
            report(kind, error, trace)
            return
        print(f"Rank {os.environ['RANK']} failed, which ends the job:", file=sys.stderr)
        report(kind, error, trace)
        end_job(130 if isinstance(error, KeyboardInterrupt) else 1)

    sys.excepthook = fail
