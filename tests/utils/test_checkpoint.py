"""Activation checkpointing changes what is kept, and no gradient."""

import weakref

import pytest
from autograd.scenarios import leaf, like_pytorch, refused
from nn.twins import assert_matches, assert_same, noise, with_known_weights

import rushlight
from rushlight.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


@like_pytorch
def test_keywords_closures_and_nested_results(lib):
    w, calls = leaf(lib, 3, 3), []

    def block(x, *, scale):
        calls.append(None)
        hidden = (x @ w).tanh()
        return {"sum": hidden.square().sum() * scale, "rest": [hidden.exp(), "text"]}

    found = lib.utils.checkpoint.checkpoint(block, noise(lib, 2, 3), scale=2, use_reentrant=False)
    (found["sum"] + found["rest"][0].sum()).backward()
    return found, w.grad, len(calls)


@like_pytorch
def test_nested_and_differentiated_twice(lib):
    def inner(x):
        return x.sin().exp()

    def outer(x):
        return lib.utils.checkpoint.checkpoint(inner, x * x, use_reentrant=False).tanh()

    x = leaf(lib, 3)
    y = lib.utils.checkpoint.checkpoint(outer, x, use_reentrant=False)
    (slope,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    slope.square().sum().backward()
    return slope, x.grad


@like_pytorch
def test_sequential(lib):
    layers = [each for _ in range(3) for each in (lib.nn.Linear(3, 3), lib.nn.ReLU())]
    model = with_known_weights(lib, lib.nn.Sequential(*layers))
    y = lib.utils.checkpoint.checkpoint_sequential(model, 3, noise(lib, 2, 3), use_reentrant=False)
    y.sum().backward()
    return y, [each.grad for each in model.parameters()]


@like_pytorch
def test_a_changed_input_is_an_error(lib):
    x = leaf(lib, 2) * 1
    y = lib.utils.checkpoint.checkpoint(lambda x: x.sin().sin(), x, use_reentrant=False)
    x.add_(1)
    return refused(y.sum().backward)


@pytest.mark.parametrize("compiled", [False, True])
def test_random_numbers_are_replayed_and_the_stream_goes_on(compiled):
    def run(call):
        rushlight.manual_seed(0)
        x = leaf(rushlight, 50)
        y = call(lambda x: (x * rushlight.rand(50)).sin(), x)
        between = rushlight.rand(2)
        y.sum().backward()
        return x.grad, between, rushlight.rand(2)

    expected = run(lambda function, x: function(x))
    assert_same(rushlight.compile(run, disable=not compiled)(checkpoint), expected)


def test_intermediate_values_are_dropped():
    storages = []

    def block(x):
        hidden = x.exp()
        storages.append(weakref.ref(hidden._storage))
        return hidden.sin()

    y = checkpoint(block, leaf(rushlight, 3))
    assert storages[0]() is None
    y.sum().backward()
    assert [each() for each in storages] == [None, None]


def test_a_function_that_changes_its_course_is_an_error():
    steps = iter([rushlight.sin, rushlight.exp])
    y = checkpoint(lambda x: next(steps)(x), leaf(rushlight, 2))
    with pytest.raises(CheckpointError, match="run again"):
        y.sum().backward()


def test_debug_lists_both_runs():
    steps = iter([rushlight.sin, rushlight.exp])
    y = checkpoint(lambda x: next(steps)(x), leaf(rushlight, 2), debug=True)
    with pytest.raises(CheckpointError, match=r"First run:\nSin.*\nSecond run:\nExp.*\[2\]"):
        y.sum().backward()


@pytest.mark.parametrize("check", ["default", "none"])
def test_the_determinism_check_compares_what_is_saved(check):
    def scenario(lib):
        factors, x = iter([lib.full((2,), 3.0), lib.full((1,), 3.0)]), leaf(lib, 2)
        y = lib.utils.checkpoint.checkpoint(
            lambda x: x * next(factors), x, use_reentrant=False, determinism_check=check
        )
        return refused(y.sum().backward), x.grad

    assert_matches(scenario)


@like_pytorch
def test_the_hints_change_no_gradient(lib):
    x = leaf(lib, 3)
    for hints in ({"use_reentrant": True}, {"use_reentrant": False, "early_stop": False}):
        lib.utils.checkpoint.checkpoint(lambda x: x.sin().exp(), x, **hints).sum().backward()
    return x.grad


def test_bad_options_are_refused():
    x = leaf(rushlight, 2)
    with pytest.raises(ValueError, match="determinism_check is 'strict'"):
        checkpoint(rushlight.sin, x, determinism_check="strict")
    for segments in (0, 2):
        with pytest.raises(ValueError, match=f"cannot make {segments} segments"):
            checkpoint_sequential([rushlight.sin], segments, x)
