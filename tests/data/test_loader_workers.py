"""Worker processes: order, seeds, failures and shutdown."""

import multiprocessing
import os
import random
import signal
import threading

import numpy as np
import pytest

import rushlight as rl
from rushlight.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info


class Computed:
    """A data set whose sample `i` is `function(i)`."""

    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


def forked(dataset, **options):
    """A two-worker loader that needs nothing to be picklable."""
    return DataLoader(dataset, num_workers=2, multiprocessing_context="fork", **options)


def values(loader):
    return [batch.tolist() for batch in loader]


@pytest.fixture(autouse=True)
def no_worker_outlives_its_test():
    yield
    assert multiprocessing.active_children() == []


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_do_not_change_the_batches(method):
    def shuffled(**options):
        rl.manual_seed(0)
        loader = DataLoader(TensorDataset(rl.arange(23)), 3, shuffle=True, **options)
        return [rows.tolist() for (rows,) in loader]

    assert shuffled(num_workers=2, multiprocessing_context=method) == shuffled()


def test_seeds_are_distinct_and_repeatable():
    def draw(index):
        return np.array([np.random.random(), random.random(), rl.rand((), dtype=rl.float64).item()])

    def two_epochs(seed):
        rl.manual_seed(seed)
        loader = forked(Computed(draw))
        return np.ravel([values(loader), values(loader)]).tolist()

    first = two_epochs(0)
    assert len(set(first + two_epochs(1))) == 96
    assert two_epochs(0) == first


def test_stream_split_by_worker_info():
    class Shards(IterableDataset):
        def __iter__(self):
            info = get_worker_info()
            assert info.dataset is self and info.num_workers == 2
            return iter(range(self.start, self.start + 3 + 6 * info.id))

    def init(worker):
        get_worker_info().dataset.start = 10 * worker

    batches = values(forked(Shards(), batch_size=2, worker_init_fn=init))
    assert batches == [[0, 1], [10, 11], [2], [12, 13], [14, 15], [16, 17], [18]]
    assert get_worker_info() is None


def test_messages_larger_than_a_pipe():
    rows = rl.arange(600_000)
    batches = [batch for (batch,) in forked(TensorDataset(rows), batch_size=100_000)]
    assert rl.equal(rl.cat(batches), rows)


def test_out_of_order_batches_pass_a_slow_one():
    release = multiprocessing.get_context("fork").Event()
    batches = iter(forked(Computed(lambda i: i if i or release.wait() else -1), in_order=False))
    first = next(batches).item()
    release.set()
    assert first == 1
    assert sorted(batch.item() for batch in batches) == [0, 2, 3, 4, 5, 6, 7]


def test_persistent_workers_start_each_pass_afresh():
    loader = forked(Computed(lambda i: np.array([i, os.getpid()])), persistent_workers=True)
    next(iter(loader))
    first = values(loader)
    assert [index for ((index, _),) in first] == list(range(8))
    assert values(loader) == first


def test_dropping_the_iterator_stops_the_workers():
    batches = iter(forked(range(100)))
    next(batches)
    workers = multiprocessing.active_children()
    del batches
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_error_reaches_the_caller_and_the_pass_goes_on():
    batches = iter(forked(Computed(lambda i: 6 // (i - 1), length=3)))
    assert next(batches).item() == -6
    with pytest.raises(ZeroDivisionError, match=r"(?s)worker 1.*__getitem__"):
        next(batches)
    assert values(batches) == [[6]]


def test_error_that_cannot_be_pickled():
    class LocalError(Exception):
        pass

    def fail(worker):
        raise LocalError("no database")

    with pytest.raises(RuntimeError, match="LocalError: no database"):
        list(forked(range(4), worker_init_fn=fail))


def test_batch_that_cannot_be_pickled():
    with pytest.raises(TypeError, match="pickle"):
        list(forked(range(4), collate_fn=lambda samples: threading.Lock()))


@pytest.mark.parametrize(
    "end, how",
    [(lambda: os._exit(3), "status 3"), (lambda: signal.raise_signal(signal.SIGKILL), "signal 9")],
)
def test_death_reaches_the_caller(end, how):
    with pytest.raises(RuntimeError, match=f"worker 1 .* exited unexpectedly.*{how}"):
        list(forked(Computed(lambda i: end() if i == 3 else i)))


def test_timeout_stops_a_stuck_worker():
    with pytest.raises(RuntimeError, match="timed out"):
        list(forked(Computed(lambda i: threading.Event().wait()), timeout=0.05))
