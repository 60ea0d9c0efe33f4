"""Reading pictures in threads, which pays since Pillow decodes and scales without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rushlight._engine import api as rl


def read_ahead(read: Callable[[Any], Any], paths: Iterable) -> Iterator:
    """`map(read, paths)`. Only a few results wait at a time: a decoded photograph is 50 MB."""
    threads = rl.get_num_threads()
    waiting: deque[Future] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for path in paths:
            waiting.append(pool.submit(read, path))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
