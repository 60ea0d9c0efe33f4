"""Very large tensors, very deep graphs, and more memory than there is."""

import os
import sys

import pytest
from engine.processes import python

import rushlight as rl

MODES = pytest.mark.parametrize("wrap", [lambda f: f, rl.compile], ids=["eager", "compiled"])
HUGE = 2**31 + 2**20
ROW = 1024


@MODES
def test_counts_and_positions_pass_2_to_the_31(wrap):
    many = rl.ones(1, dtype=rl.uint8).expand(HUGE)
    assert wrap(lambda: many.sum())().item() == HUGE
    assert wrap(lambda: rl.arange(HUGE - 3, HUGE) + many[-3:])().tolist()[-1] == HUGE


@pytest.mark.thorough
@MODES
def test_a_tensor_of_more_than_2_to_the_31_elements(wrap):
    x, far = rl.ones(HUGE, dtype=rl.uint8), HUGE - 5
    x[far] = 7
    places, rows = rl.tensor([0, far]), x.view(-1, ROW)
    last_row = [1] * (ROW - 5) + [7] + [1] * 4
    expected = {
        lambda: x.sum(): HUGE + 6,
        lambda: x.argmax(): far,
        lambda: (x + 1)[places]: [2, 8],
        lambda: (x == 7).nonzero(): [[far]],
        lambda: x.flip(0)[:5]: [1, 1, 1, 1, 7],
        lambda: rl.cat([x, x[far:]])[-5:]: [7, 1, 1, 1, 1],
        lambda: x.index_add(0, places, x[:2])[places]: [2, 8],
        lambda: rows.sum(1)[-2:]: [ROW, ROW + 6],
        lambda: rows.amax(0): last_row,
        lambda: rows.T.contiguous()[:, -1]: last_row,
        lambda: rows.cumsum(1, dtype=rl.uint8)[-1, -1]: (ROW + 6) % 256,
        lambda: rows.index_select(0, places // ROW)[1]: last_row,
    }
    for at, (function, values) in enumerate(expected.items()):
        assert wrap(function)().tolist() == values, at
    assert x.numpy()[far] == 7


@pytest.mark.parametrize(
    ("wrap", "depth"),
    [
        ("", 100_000),
        ("rl.compile", 2000),
        pytest.param("rl.compile", 100_000, marks=pytest.mark.thorough),
    ],
)
def test_a_deep_graph_is_differentiated_and_freed(wrap, depth):
    code = f"""
        def chain(x):
            for _ in range({depth} // 4):
                x = (x * -1).flip(0).view(2, 2).add(1).flatten()
            return x

        x, chain = rl.arange(4.0, requires_grad=True), {wrap}(chain)
        chain(x)  # freed without a backward pass
        (y := chain(x)).backward(rl.arange(4.0))
        print(y.tolist() == x.tolist() == x.grad.tolist())
    """
    assert python(code) == "True"


@MODES
def test_an_operation_that_needs_too_much_memory_raises_and_training_goes_on(wrap):
    side = int((64 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")) ** 0.5)
    weight = rl.ones(1, 1, requires_grad=True)

    @wrap
    def step(rows):
        x = weight.expand(rows, 1)
        (products := x @ x.T).sum().backward()
        return products

    with pytest.raises(rl.OutOfMemoryError, match="could not allocate"):
        step(side)
    weight.grad = None
    assert step(3).sum().item() == 9 and weight.grad.item() == 18


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cached_blocks_give_way_before_an_allocation_is_refused():
    code = """
        import resource
        rl.empty(1000 << 20, dtype=rl.uint8)
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (100 << 20), resource.RLIM_INFINITY))
        print(len(rl.empty(400 << 20, dtype=rl.uint8)) >> 20)
    """
    assert python(code) == "400"
