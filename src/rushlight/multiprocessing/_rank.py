"""What each process of `spawn` runs."""

import fcntl
import multiprocessing.spawn
import os
import pickle
import shutil
import signal
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from rushlight.distributed import _launch
from rushlight.distributed._job import end_job
from rushlight.multiprocessing import (
    ProcessException,
    ProcessExitedException,
    ProcessRaisedException,
)


def _end_with_parent(folder: Path) -> None:
    """The parent holds a lock for as long as it lives."""
    with suppress(FileNotFoundError), (folder / "parent").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
    shutil.rmtree(folder, ignore_errors=True)
    signal.raise_signal(signal.SIGKILL)


def _call(rank: int, task: Path) -> None:
    process = vars(multiprocessing.current_process())
    with task.open("rb") as file:
        process["_inheriting"] = True  # makes a script without a `__main__` guard say so
        multiprocessing.spawn.prepare(pickle.load(file))
        fn, args = pickle.load(file)
        del process["_inheriting"]
    fn(rank, *args)


def _main(folder: Path, rank: int) -> None:
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()
    failure: ProcessException
    try:
        _call(rank, folder / f"task-{rank}")
        return
    except KeyboardInterrupt:
        end_job(130)
    except SystemExit as request:
        if not (status := _launch.exit_status(request)):
            return
        failure = ProcessExitedException(f"Rank {rank} exited with status {status}.", rank, status)
    except Exception:
        failure = ProcessRaisedException(f"Rank {rank} failed:\n{traceback.format_exc()}", rank)
    (draft := folder / f"draft-{rank}").write_bytes(pickle.dumps(failure))
    draft.rename(folder / f"failure-{time.time_ns()}")
    end_job(1)


if __name__ == "__main__":
    _main(Path(*_launch.join()), int(os.environ["RANK"]))
