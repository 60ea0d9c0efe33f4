"""Seeded shapes, strides and types through each way of sharing a loop among a GPU's threads."""

import random

import numpy as np
import pytest
from ops.test_table import assert_same

import rushlight as rl
import rushlight.nn.functional as F
from rushlight._engine.devices.cuda import loops

TYPES = [rl.float32, rl.float32, rl.float64, rl.float16, rl.bfloat16, rl.int64, rl.int8, rl.bool]
EXTENTS = [1, 2, 3, 8, 12, 31, 32, 40, 129, 256, 600, 4096, 5001]


def drawn(rng, dtype):
    """A function that gives the same random view on any device."""
    shape = [rng.choice(EXTENTS)]
    while len(shape) < 3 and rng.random() < 0.7:
        shape.append(rng.choice([n for n in EXTENTS if n * np.prod(shape) <= 40_000] or [1]))
    order, start = rng.sample(range(len(shape)), len(shape)), rng.choice([0, 0, 1, 4])
    rl.manual_seed(rng.randrange(1000))
    values = (rl.randn(int(np.prod(shape)) + start) * 2).to(dtype)
    return lambda device: values.to(device)[start:].view(shape).permute(order)


def wide(x):
    return x if x.is_floating_point() else x.float()


WORK = {
    "elementwise": lambda x, dim: x * x.narrow(dim, 0, 1) + x,
    "sum": lambda x, dim: x.sum(dim),
    "total": lambda x, dim: x.sum(),
    "extremes": lambda x, dim: (x.amax(dim), x.amin(dim), x.any(dim)),
    "argmax": lambda x, dim: wide(x).argmax(dim),
    "softmax": lambda x, dim: wide(x).softmax(dim),
    "norm": lambda x, dim: F.layer_norm(wide(x), x.shape[dim:]),
    "shifted rows": lambda x, dim: x + x.amax(dim, True).roll(1, 0),
    "scan": lambda x, dim: (x.cumsum(dim), x.flip(dim).cumsum(dim)),
    "sort": lambda x, dim: (*wide(x).sort(dim=dim, stable=True), wide(x).topk(1, dim)[0]),
}


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("name", WORK)
def test_random_loops_match_the_cpu(name, seed):
    rng = random.Random(f"{name}{seed}")
    view = drawn(rng, rng.choice(TYPES))
    dim = rng.randrange(view("cpu").ndim)

    def results(device):
        found = rl.compile(WORK[name])(view(device), dim)
        return [each.cpu() for each in (found if isinstance(found, tuple) else [found])]

    assert_same(results("cuda"), results("cpu"))


@pytest.mark.parametrize(
    "dtype", [rl.float32, rl.float64, rl.bfloat16, rl.int64, rl.int16, rl.uint8]
)
@pytest.mark.parametrize("how", ["sum", "amax"])
def test_colliding_scatters_combine_and_spare_their_neighbours(dtype, how):
    index, values = rl.randint(1, 12, (60,)), rl.randint(3, (60,)).to(dtype)

    def scattered(device):
        target = rl.ones(14, dtype=dtype, device=device)
        return target[1:].scatter_reduce_(0, index.to(device), values.to(device), how)

    assert scattered("cuda").tolist() == scattered("cpu").tolist()


def test_the_gradient_of_a_long_running_sum_runs_backwards():
    x = rl.ones(3000, device="cuda", requires_grad=True)
    x.cumsum(0).sum().backward()
    assert x.grad.tolist() == list(range(3000, 0, -1))


def test_multiplying_divides_every_index_below_the_limit():
    rng = random.Random(0)
    for extent in [
        1,
        2,
        3,
        7,
        2**30 + 1,
        2**31 - 1,
        *[rng.randrange(1, 2**31) for _ in range(500)],
    ]:
        factor, shift = loops.reciprocal(extent)
        last = (2**31 - 1) // extent * extent
        for index in (extent - 1, extent, last - 1, last, 2**31 - 1):
            assert index * factor < 2**63 and index * factor >> shift == index // extent


def test_huge_indices_are_divided(monkeypatch):
    monkeypatch.setattr(loops, "_HUGE", 0)
    x = rl.randn(5, 6, 11)
    for work in (lambda x: x.permute(1, 0, 2).contiguous(), lambda x: x.sum((0, 2))):
        rl.testing.assert_close(work(x.cuda()).cpu(), work(x))


def test_the_best_of_a_few_long_rows_are_found_by_sorting():
    x = rl.randint(3000, (2, 9000)).float()
    assert_same([each.cpu() for each in x.cuda().topk(3)], list(x.topk(3)))
