"""Where things lie in memory, checked against brute force on seeded random cases."""

import itertools
import random

import pytest

from rushlight._engine.compiler.memory_plan import plan_memory
from rushlight._engine.core import dtypes
from rushlight._engine.kernels.expressions import Buffer, View


def bytes_of(view):
    indices = itertools.product(*map(range, view.shape))
    elements = {sum(i * x for i, x in zip(index, view.strides, strict=True)) for index in indices}
    size = view.dtype.itemsize
    return {view.offset + element * size + byte for element in elements for byte in range(size)}


def test_views_that_lie_beside_each_other_share_no_byte():
    chance, buffer, found = random.Random(0), Buffer(), 0
    for _ in range(5000):
        rank = chance.randrange(4)
        shape = tuple(chance.randint(1, 3) for _ in range(rank))
        strides = tuple(chance.choice([0, 1, 2, 3, 4, 6, 8, 12, 24]) for _ in range(rank))
        first, second = (
            View(buffer, dtypes.int16, chance.randrange(40), shape, strides) for _ in range(2)
        )
        if first.lies_beside(second):
            found += 1
            assert bytes_of(first).isdisjoint(bytes_of(second)), (first, second)
    assert found > 1000


def test_chunks_of_a_row_lie_beside_each_other():
    whole = View.temporary(dtypes.float32, (2, 5, 12))
    assert whole.narrowed(2, 0, 4).lies_beside(whole.narrowed(2, 8, 4))
    assert not whole.narrowed(2, 0, 4).lies_beside(whole.narrowed(2, 3, 4))


@pytest.mark.parametrize("threads", [1, 3])
def test_buffers_that_live_together_do_not_overlap(threads):
    chance = random.Random(threads)
    for _ in range(200):
        lifetimes = {}
        for _ in range(chance.randint(1, 20)):
            buffer = Buffer(int(2 ** chance.uniform(0, 25)), private=chance.random() < 0.2)
            lifetimes[buffer] = tuple(sorted(chance.choices(range(12), k=2)))
        plan = plan_memory(lifetimes, threads)
        places = [
            (start := plan.offsets[x] + thread * plan.thread_pitch, start + x.nbytes, *span)
            for x, span in lifetimes.items()
            for thread in range(threads if x.private else 1)
        ]
        assert all(start % 64 == 0 and 0 <= start < end <= plan.nbytes for start, end, *_ in places)
        for a, b in itertools.combinations(places, 2):
            assert a[1] <= b[0] or b[1] <= a[0] or a[3] < b[2] or b[3] < a[2]


def test_a_buffer_that_takes_over_memory_has_the_same_middle():
    large, small = Buffer(1 << 20), Buffer(1 << 18)
    offsets = plan_memory({large: (0, 1), small: (2, 3)}, 2).offsets
    assert offsets[large] + large.nbytes // 2 == offsets[small] + small.nbytes // 2


def test_centring_gives_way_where_it_would_waste_memory():
    lifetimes = {Buffer(100 << 20): (0, 0)} | {Buffer(10 << 20): (1, 1) for _ in range(10)}
    assert plan_memory(lifetimes, 2).nbytes == 100 << 20
