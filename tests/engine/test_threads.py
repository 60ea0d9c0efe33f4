"""The thread pool: repeatable, safe to share, and as large as it is asked to be."""

import concurrent.futures
import os

import numpy as np
import pytest
from engine.processes import python

import rushlight as rl


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = rl.get_num_threads()
    yield
    rl.set_num_threads(before)


def work(seed):
    """Sums whose last bits depend on how they are split."""
    rng = np.random.default_rng(seed)
    x = rl.tensor(rng.standard_normal((1500, 200), np.float32))
    w = rl.tensor(rng.standard_normal((200, 48), np.float32), requires_grad=True)
    y = (x @ w / 16).tanh()
    (y * y).sum().backward()
    return rl.cat([w.grad.flatten(), y.sum(0), x.sum().view(1)]).detach()


@pytest.mark.parametrize("wrap", [lambda function: function, rl.compile], ids=["eager", "compiled"])
def test_one_thread_count_gives_the_same_bits_and_others_come_close(wrap):
    results = []
    for count in (1, 2, 5, 2):
        rl.set_num_threads(count)
        assert rl.get_num_threads() == count
        function = wrap(work)
        results.append(function(0).numpy())
        assert all(function(0).numpy().tobytes() == results[-1].tobytes() for _ in range(10))
        np.testing.assert_allclose(results[-1], results[0], rtol=1e-4, atol=1e-4)
    assert results[1].tobytes() == results[3].tobytes()


@pytest.mark.parametrize("wrap", [lambda function: function, rl.compile], ids=["eager", "compiled"])
def test_python_threads_compute_at_once(wrap):
    rl.set_num_threads(3)
    function, seeds = wrap(work), list(range(4)) * 15
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: function(seed).tolist(), seeds))
    assert together == [function(seed).tolist() for seed in range(4)] * 15


def test_a_tensor_that_is_being_recorded_can_be_read_by_another_thread():
    @rl.compile
    def hand_over(x):
        doubled = x * 2
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: (doubled + 1).tolist()).result(), doubled * 2

    theirs, ours = hand_over(rl.ones(2))
    assert (theirs, ours.tolist()) == ([3, 3], [4, 4])


def test_a_graph_outlives_a_change_of_thread_count():
    rl.set_num_threads(2)
    x = rl.ones(400, 400, requires_grad=True)
    loss = (x @ x).sum()
    rl.set_num_threads(3)
    loss.backward()
    assert (x.grad == 800).all()


@pytest.mark.parametrize("count", [0, -1, 1.5, 10**6])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(RuntimeError, match="set_num_threads"):
        rl.set_num_threads(count)


def test_omp_num_threads_sets_the_size_and_resizing_ends_old_workers():
    code = """
        import threading
        x = rl.ones(1000, 1000)
        print(rl.get_num_threads(), threading.active_count())
        rl.set_num_threads(2)
        print((x + x).sum().item(), threading.active_count())
    """
    assert python(code, OMP_NUM_THREADS="3").split() == ["3", "3", "2000000.0", "2"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_the_default_size_follows_affinity():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(rl.get_num_threads())
    """
    assert python(code, OMP_NUM_THREADS="") == "1"


def test_children_forked_in_the_middle_of_work_have_a_pool_of_their_own():
    code = """
        import os, threading

        def total(n):
            x = rl.ones(n, n)
            return (x @ x).double().sum().item()

        def keep_busy():
            while not done.is_set():
                assert total(300) == 300**3

        done, busy = threading.Event(), threading.Thread(target=keep_busy)
        total(300)
        busy.start()
        for n in range(300, 305):
            if not (child := os.fork()):
                os._exit(total(n) != n**3 or threading.active_count() != 2)
            print(os.waitpid(child, 0)[1])
        done.set()
    """
    assert python(code, OMP_NUM_THREADS="2").split() == ["0"] * 5
