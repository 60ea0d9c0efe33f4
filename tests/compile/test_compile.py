"""What `compile` promises besides equal values: reuse, clean failures and transparent modules."""

import copy
import pickle

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight._engine.compiler import replay


@pytest.fixture(params=["fused", "unfused"])
def either_way(request, monkeypatch):
    """Tapes that are not expected again run entry by entry, and must behave the same."""
    monkeypatch.setattr(replay, "programs", {})
    if request.param == "unfused":
        monkeypatch.setattr(replay, "_ON_SIGHT", 0)


def programs_of(compiled):
    return [each.program for each in compiled._replayer.history]


def test_numbers_and_offsets_need_no_new_program():
    data = rl.arange(40.0)
    scaled = rl.compile(lambda start, factor: (data[start : start + 4] * factor).sum())
    for start in range(20):
        assert scaled(start, start / 2).item() == (4 * start + 6) * start / 2
    assert len(programs_of(scaled)) == 1


def test_a_chain_becomes_one_step_and_dead_work_none():
    @rl.compile
    def chain(x):
        x @ x
        return ((x * 2 + 1).relu() - x).sum()

    assert chain(rl.ones(9, 9)).item() == 162
    assert [len(each.steps) for each in programs_of(chain)] == [1]


def test_shapes_that_never_repeat_stop_being_fused():
    total = rl.compile(lambda x: (x * 3 + 1).sum())
    assert all(total(rl.ones(n, 3)).item() == 12 * n for n in range(2, 60))
    assert len(programs_of(total)) < 10
    fused = len(programs_of(total))
    to_be_seen_twice, to_repay = 2 * 16, 200  # one call in 16 is recorded while no tape repeats
    assert all(total(rl.ones(99, 3)).item() == 12 * 99 for _ in range(to_be_seen_twice + to_repay))
    assert len(programs_of(total)) == fused + 1


def test_programs_that_went_out_of_use_are_forgotten():
    def fused_for(length):
        total = rl.compile(lambda x: (x * 5 - 2).sum())
        assert total(rl.ones(length, 7)).item() == 21 * length
        return total

    def is_kept(total):
        return total._replayer.history[0] in replay.programs.values()

    replay.programs.clear()
    busy, *idle = map(fused_for, range(2, 30))
    assert all(map(is_kept, idle))
    for _ in range(1100):
        busy(rl.ones(2, 7))
    fused_for(30)
    assert is_kept(busy)
    assert list(map(is_kept, idle)) == [False] * 12 + [True] * 15


def test_one_tensor_as_two_arguments_is_another_program(either_way):
    @rl.compile
    def bump(target, other):
        before = other * 1
        target.add_(1)
        return other - before

    a, b = rl.zeros(4), rl.zeros(4)
    for _ in range(2):
        assert bump(a[:3], b[:3]).tolist() == [0, 0, 0]
        assert bump(a[:3], a[:3]).tolist() == [1, 1, 1]
        assert bump(a[:3], a[1:]).tolist() == [1, 1, 0]
        assert bump(a[1:], a[:3]).tolist() == [0, 1, 1]


@pytest.mark.parametrize("length", [5, 3_000_000])
def test_shared_memory_is_read_when_python_says_so(either_way, length):
    array = np.ones(length, np.float32)
    shared = rl.from_numpy(array)

    @rl.compile
    def read_twice():
        first = shared.mean()
        array[:] += 1
        second = shared.mean()
        shared.mul_(2)
        return first, second, array[0]

    assert [float(each) for each in read_twice()] == [1, 2, 4]
    assert [float(each) for each in read_twice()] == [4, 5, 10]


def test_an_exception_leaves_earlier_work_done(either_way):
    count, log = rl.zeros(2), []

    @rl.compile
    def fail():
        log.append(count.add_(1) * 10)
        raise KeyError("mine")

    for _ in range(2):
        with pytest.raises(KeyError, match="mine"):
            fail()
    assert [each.tolist() for each in (count, *log)] == [[2, 2], [10, 10], [20, 20]]


def test_a_bad_index_stops_later_writes_and_leaves_no_garbage(either_way):
    before, after, log = rl.zeros(2), rl.zeros(2), []

    @rl.compile
    def look_up(index):
        before.add_(1)
        log.append(before.index_select(0, index) * 2)
        after.add_(1)

    with pytest.raises(IndexError, match="index_select: index 5"):
        look_up(rl.tensor([0, 5]))
    assert (before.tolist(), after.tolist()) == ([1, 1], [0, 0])
    for use in (rl.Tensor.tolist, rl.Tensor.numpy, rl.neg, rl.compile(rl.neg)):
        with pytest.raises(RuntimeError, match=r"no value.*index 5"):
            use(log[0])
    look_up(rl.tensor([0, 1]))
    assert (log[1].tolist(), after.tolist()) == ([4, 4], [1, 1])


def test_a_bad_index_is_found_even_if_nothing_uses_the_result(either_way):
    with pytest.raises(IndexError):
        rl.compile(lambda x, index: [x[index], x + 1][1])(rl.ones(3), rl.tensor([3]))


def test_a_program_that_cannot_start_leaves_no_garbage():
    log = []
    with pytest.raises(rl.OutOfMemoryError):
        rl.compile(lambda x: log.extend([x + 1, x.expand(2**47, 2).clone()]))(rl.ones(2))
    with pytest.raises(RuntimeError, match="no value"):
        log[0].tolist()


@pytest.mark.parametrize("bad_step", [0, 2])
@pytest.mark.parametrize(
    "make", [rl.optim.Adam, lambda params: rl.optim.SGD(params, 0.1, 0.9)], ids=["Adam", "SGD"]
)
def test_training_goes_on_after_a_bad_label_as_if_the_batch_were_skipped(make, bad_step):
    def train(wrap):
        rl.manual_seed(0)
        model = nn.Linear(4, 3)
        optimizer = make(model.parameters())

        @wrap
        def step(x, labels):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), labels).backward()
            optimizer.step()

        for at in range(5):
            if at == bad_step:
                with pytest.raises(IndexError):
                    step(rl.randn(2, 4), rl.tensor([0, 3]))
            step(rl.randn(2, 4), rl.tensor([0, 2]))
        return model.weight.tolist()

    np.testing.assert_allclose(train(rl.compile), train(lambda step: step), atol=1e-6)


def test_a_tape_longer_than_the_cap_runs_in_parts(either_way, monkeypatch):
    monkeypatch.setattr("rushlight._engine.tensor.execution._LONGEST_TAPE", 16)

    @rl.compile
    def count(x):
        total = x
        for _ in range(100):
            total = total + x
        total.sum().backward()
        return total

    x = rl.ones(2, requires_grad=True)
    assert count(x).tolist() == x.grad.tolist() == [101, 101]


def test_random_numbers_are_those_of_eager_mode(either_way):
    def draw():
        rl.rand(3)
        return rl.rand(50) + rl.randn(50), rl.randint(9, (7,))

    runs = []
    for function in (draw, rl.compile(draw)):
        rl.manual_seed(3)
        runs.append([each.tolist() for _ in range(3) for each in function()])
    assert runs[0] == runs[1]


def test_compiled_functions_nest_into_one_program():
    inner = rl.compile(lambda x: x * 2)
    outer = rl.compile(mode="max-autotune", fullgraph=True)(lambda x: inner(inner(x)) + 1)
    assert outer(rl.ones(2)).tolist() == [5, 5]
    assert (len(programs_of(outer)), len(programs_of(inner))) == (1, 0)


def test_a_compiled_module_is_the_module_and_fuses_its_backward_pass():
    model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
    plain, fast, x = copy.deepcopy(model), rl.compile(model), rl.randn(4, 3)
    for each in (plain, fast):
        each(x).sum().backward()
    np.testing.assert_allclose(model[0].weight.grad, plain[0].weight.grad, atol=1e-6)
    assert len(programs_of(fast)) == 2
    assert isinstance(fast, nn.Sequential) and fast._orig_mod is model
    assert list(fast.state_dict()) == list(model.state_dict())
    assert not fast.eval().training and not model.training
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert twin[0].weight is not model[0].weight and twin(x).tolist() == fast(x).tolist()


def test_bad_arguments_are_refused_and_disable_does_nothing():
    assert rl.compile(abs, disable=True) is abs
    with pytest.raises(TypeError, match="fullgraf"):
        rl.compile(abs, fullgraf=True)
    with pytest.raises(TypeError, match="a function or a module"):
        rl.compile(3)
