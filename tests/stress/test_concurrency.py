"""Threads, forks and processes that all start at once, with nothing compiled yet."""

import concurrent.futures

import pytest
from engine.processes import python

SIZES = pytest.mark.parametrize("rounds", [1, pytest.param(40, marks=pytest.mark.thorough)])

# Whole numbers, so that every way of splitting the sums gives exactly NumPy's result. NumPy gets
# them as integers, since its BLAS does not survive a fork in the middle of a call.
WORK = """
    import faulthandler, numpy as np, numpy.random, os, threading
    faulthandler.dump_traceback_later(800, exit=True)

    def step(x, w):
        (y := (x @ w).relu()).sum().backward()
        return y.detach()

    def work(seed):
        rng = np.random.default_rng(seed)
        x, w = (rng.integers(-2, 3, (rows, 96)) for rows in (300 + seed, 96))
        expected = np.maximum(x @ w, 0)
        for function in (step, rl.compile(step)):
            weight = rl.tensor(w).float().requires_grad_()
            assert np.array_equal(function(rl.tensor(x).float(), weight).numpy(), expected)
            assert np.array_equal(weight.grad.numpy(), x.T @ (expected > 0))
"""


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


@SIZES
def test_eight_threads_make_the_first_calls_of_a_process(rounds):
    code = f"""
    import concurrent.futures, gc
    from rushlight._engine.devices.cpu import threads
    from rushlight._engine.tensor.dispatch import plans
    sys.setswitchinterval(1e-5)
    together = threading.Barrier(8)

    def life(me):
        together.wait()
        for turn in range({rounds} * 2):
            work(me + 8 * turn)
            gc.collect(0)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(life, range(8)))
    built = [vars(each)["program"] for each in plans.values() if "program" in vars(each)]
    assert built and all(each.pool is threads.pool() for each in built)
    """
    python(WORK + code)


@SIZES
def test_workers_are_forked_while_another_thread_plans_and_compiles(rounds):
    code = f"""
    import signal

    def keep_planning():
        for seed in range(10**6):
            work(seed % 500)
            if done.is_set():
                return

    done, busy = threading.Event(), threading.Thread(target=keep_planning)
    busy.start()
    for seed in range({rounds}):
        if not (child := os.fork()):
            signal.alarm(200)  # ends a deadlock
            work(5000 + seed)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    done.set()
    """
    assert python(WORK + code).split() == ["0"] * rounds


@pytest.mark.parametrize(
    "hook",
    [
        "llvm.ffi.register_lock_callback(linger, int)",
        "plan.build = lambda *arguments, build=plan.build: linger() or build(*arguments)",
    ],
    ids=["llvm", "planning"],
)
def test_a_child_inherits_no_lock_that_another_thread_holds(hook):
    code = f"""
        import os, signal, threading, time
        from llvmlite import binding as llvm
        from rushlight._engine.compiler import plan

        def linger():
            if not inside.is_set():
                inside.set()
                time.sleep(0.3)

        inside = threading.Event()
        {hook}
        threading.Thread(target=rl.ones, args=[3]).start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(200)  # ends a deadlock
            os._exit(rl.ones(2).tolist() != [1, 1])
        print(os.waitpid(child, 0)[1])
    """
    assert python(code) == "0"


@pytest.mark.parametrize("count", [3, pytest.param(8, marks=pytest.mark.thorough)])
def test_processes_fill_one_cold_cache_at_once(count, tmp_path):
    code = """
    from rushlight._engine.kernels.jit import statistics
    work(0)
    print(statistics.compiled, statistics.read_from_disk)
    """
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        list(pool.map(python, [WORK + code] * count))
    compiled, read = map(int, python(WORK + code).split())
    assert (compiled, read) == (0, len(list(tmp_path.iterdir())))
