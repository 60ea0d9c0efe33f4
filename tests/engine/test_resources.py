"""Memory and compilation stay bounded, however long training goes on."""

import gc
import random
import tracemalloc

import pytest
from engine.processes import python

import rushlight as rl

PETABYTE = (2**24, 2**24)


@pytest.mark.parametrize("wrap", [lambda function: function, rl.compile], ids=["eager", "compiled"])
def test_an_allocation_that_is_too_large_raises_and_work_goes_on(wrap):
    with pytest.raises(rl.OutOfMemoryError, match="could not allocate"):
        wrap(lambda: rl.ones(PETABYTE))()
    with pytest.raises(RuntimeError, match="huge"):
        wrap(lambda: rl.ones(2**40, 2**40))()
    assert wrap(lambda: rl.ones(1000, 1000).sum())().item() == 1e6


def test_the_cache_of_blocks_stays_in_proportion_even_after_a_refusal():
    code = f"""
        import contextlib, tracemalloc
        with contextlib.suppress(rl.OutOfMemoryError):
            rl.empty({PETABYTE})
        tracemalloc.start()
        for megabytes in range(1, 65):
            rl.empty(megabytes << 20, dtype=rl.uint8)
        print(tracemalloc.get_traced_memory()[0] >> 20)
    """
    assert int(python(code)) < 3 * 64


def test_a_freed_block_is_used_again():
    address = rl.empty(1 << 20).data_ptr()
    assert address % 64 == 0 and rl.empty(1 << 20).data_ptr() == address


@pytest.mark.parametrize("wrap", ["", "rl.compile"], ids=["eager", "compiled"])
def test_new_batch_sizes_soon_need_no_new_kernels(wrap):
    code = f"""
        from engine.training import trainer
        from rushlight._engine.kernels.jit import statistics
        step = trainer({wrap})
        for batch in {random.Random(0).sample(range(2, 130), 100)}:
            step(batch)
            print(statistics.compiled + statistics.read_from_disk)
    """
    kernels = [int(each) for each in python(code).split()]
    assert kernels[-1] <= 1.1 * kernels[9], kernels


def test_memory_is_flat_over_ten_thousand_compiled_steps():
    model = rl.nn.Linear(8, 3)
    optimizer = rl.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    x, labels = rl.randn(100, 8), rl.randint(3, (100,))

    @rl.compile
    def step(at):
        optimizer.zero_grad()
        rl.nn.functional.cross_entropy(model(x[at : at + 4]), labels[at : at + 4]).backward()
        optimizer.step()

    def memory_after(steps):
        for at in range(steps):
            step(at % 96)
        return tracemalloc.get_traced_memory()[0]

    step(0)
    gc.disable()  # cycles count as growth
    tracemalloc.start()
    try:
        settled = memory_after(2000)  # by now Python's own free lists are full
        grown = memory_after(10_000) - settled
    finally:
        tracemalloc.stop()
        gc.enable()
    assert grown < 10_000
