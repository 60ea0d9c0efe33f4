"""The life of one loader worker, and the messages that it exchanges with the loader."""

import enum
import multiprocessing
import pickle
import queue
import random
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight.utils.data import _worker_info
from rushlight.utils.data._fetch import Fetcher


class Request(enum.Enum):
    """What the loader asks, paired with a sampler key. Only FETCH is answered, and in order."""

    START_PASS = enum.auto()
    FETCH = enum.auto()
    STOP = enum.auto()


class Reply(enum.Enum):
    """What a worker answers, paired with the batch or the exception."""

    BATCH = enum.auto()
    ERROR = enum.auto()
    EXHAUSTED = enum.auto()


def serve(
    loader: Connection,
    fetcher: Fetcher,
    info: _worker_info.WorkerInfo,
    init: Callable[[int], object] | None,
) -> None:
    """Answer the loader's requests until it says stop or its process ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the loader's to handle
    _worker_info.current = info
    rl.set_num_threads(1)
    _seed(info.seed)
    failed_init = None
    try:
        if init is not None:
            init(info.id)
    except Exception as error:
        failed_init = _error_reply(error, info.id)

    # A full pipe blocks only the sending thread, so the next batches are made meanwhile.
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(replies, loader), daemon=True).start()
    for request, key in _requests(loader):
        if request is Request.START_PASS:
            fetch = fetcher.start_pass()
        else:
            replies.put(failed_init or _reply(fetch, key, info.id))


def _seed(seed: int) -> None:
    rl.manual_seed(seed)
    random.seed(seed)
    # Hashed, because NumPy and `random` share an algorithm and would draw the same numbers.
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))


def _requests(loader: Connection) -> Iterator[tuple[Request, Any]]:
    parent = multiprocessing.parent_process()
    assert parent is not None
    waiting: deque[tuple[Request, Any]] = deque()
    with suppress(EOFError, ConnectionError):
        while True:
            # Reading ahead lets STOP overtake prefetches that nobody wants any more.
            ready = wait([loader, parent.sentinel], timeout=0 if waiting else None)
            if parent.sentinel in ready:
                return
            if not ready:
                yield waiting.popleft()
                continue
            waiting.append(loader.recv())
            if waiting[-1][0] is Request.STOP:
                return


def _send_all(replies: queue.SimpleQueue[bytes], loader: Connection) -> None:
    with suppress(OSError):  # the loader has gone, and the main thread is about to notice
        while True:
            loader.send_bytes(replies.get())


def _reply(fetch: Callable[[Any], Any], key: Any, worker: int) -> bytes:
    try:
        return pickle.dumps((Reply.BATCH, fetch(key)), pickle.HIGHEST_PROTOCOL)
    except StopIteration:
        return pickle.dumps((Reply.EXHAUSTED, None))
    except Exception as error:
        return _error_reply(error, worker)


def _error_reply(error: Exception, worker: int) -> bytes:
    trace = "".join(traceback.format_exception(error))
    try:
        portable = pickle.loads(pickle.dumps(error))
    except Exception:  # a local class, or a constructor that pickle cannot call
        portable = RuntimeError(f"{type(error).__name__}: {error}")
    portable.add_note(f"Raised in DataLoader worker {worker}:\n{trace}")
    return pickle.dumps((Reply.ERROR, portable))
