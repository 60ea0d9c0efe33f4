"""`explain` shows what was fused, and names what made each new program necessary."""

import pytest

import rushlight as rl
from rushlight.compiler import explain


def test_fused_operations_are_listed_together():
    chain = rl.compile(lambda x, w: ((x @ w).exp() + 1).sum(1))
    assert "nothing has run yet" in explain(chain)
    chain(rl.ones(4, 3), rl.ones(3, 5))
    text = explain(chain)
    assert "1 program" in text and "4 operations" in text
    assert "matmul" in text and "exp, add, sum" in text


def test_tiles_are_shown_with_their_steps():
    centred = rl.compile(lambda x: x - x.mean(1, keepdim=True))
    centred(rl.ones(4096, 256))
    assert "each running:\n    reduction" in explain(centred)


def test_a_program_shared_with_another_function_is_explained_too():
    first, second = (rl.compile(lambda x: x.sin() * 2) for _ in range(2))
    first(rl.ones(3))
    second(rl.ones(3))
    assert "sin, mul" in explain(second)


def test_a_module_shows_its_backward_pass():
    model = rl.compile(rl.nn.Linear(3, 2))
    model(rl.ones(4, 3)).sum().backward()
    assert explain(model).startswith("Linear: 2 programs")
    assert "Other work" in explain(model)


x, y = rl.ones(3, 3), rl.ones(3, 3)
CHANGES = {
    "operation 2 is cos, not sin": lambda new: (x + 1).cos() if new else (x + 1).sin(),
    "(exp) gets float32[2, 3], not float32[3, 3]": lambda new: x[new:].exp(),
    "(mul) gets float32[3, 3], float64 number, not": lambda new: x * (0.5 if new else 1),
    "gets strides (1, 3), not strides (3, 1)": lambda new: (x.T if new else x).exp(),
    "(sum) has other settings": lambda new: x.sum(new),
    "(add) gets operands from other tensors": lambda new: x + (y if new else x),
    "goes on after operation 1, with neg": lambda new: -x.exp() if new else x.exp(),
    "stops after operation 1, before neg": lambda new: x.exp() if new else -x.exp(),
    "still holds a result of operation 1 (exp)": lambda new: [-(e := x.exp()), e][: 1 + new],
    "lie at other distances": lambda new: (x[1 + new] * 1, x[0].mul_(1)),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_the_reason_for_a_second_program_is_named(reason):
    function = rl.compile(CHANGES[reason])
    for new in (0, 1, 0, 1):
        function(new)
    assert "2 programs" in explain(function) and reason in explain(function)


def test_unfused_runs_are_reported():
    function = rl.compile(lambda x: x.cos() - 1)
    for length in range(2, 20):
        function(rl.ones(length, 2))
    assert "ran unfused" in explain(function)


def test_work_that_stops_changing_is_fused_however_long_it_changed():
    function = rl.compile(lambda x: x.sin() - 3)
    for length in range(2, 100):
        assert function(rl.zeros(length, 3)).sum().item() == -9 * length
    before = function._replayer.compilations
    for _ in range(250):
        assert function(rl.zeros(100, 3)).sum().item() == -900
    assert function._replayer.compilations == before + 1


def test_a_plain_function_is_refused():
    with pytest.raises(TypeError, match="abs is not compiled"):
        explain(abs)
