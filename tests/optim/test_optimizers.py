"""Optimizers follow PyTorch's trajectories and exchange state dicts with it."""

import copy

import numpy as np
import pytest
import torch
from nn.twins import assert_matches, assert_same, assert_same_error, convert, evaluate, noise

import rushlight
from rushlight import nn, optim

OPTIMIZERS = [
    "SGD(ps, 0.1)",
    "SGD(ps, lib.tensor(0.1), weight_decay=0.1, maximize=True)",
    "SGD(ps, 0.1, 0.9, dampening=0.3)",
    "SGD(ps, 0.1, 0.9, weight_decay=0.1, nesterov=True)",
    "Adam(ps, 0.1)",
    "Adam(ps, 0.1, (0.8, 0.5), 0.01, 0.1, amsgrad=True, maximize=True)",
    "AdamW(ps, 0.1, weight_decay=0.3)",
    "RAdam(ps, 0.1, weight_decay=0.1)",
    "RAdam(ps, 0.1, (0.8, 0.9), 0.01, 0.1, True, maximize=True)",
    "RMSprop(ps)",
    "RMSprop(ps, 0.1, 0.9, 0.01, 0.1, 0.5, centered=True, maximize=True)",
    "Adagrad(ps)",
    "Adagrad(ps, 0.1, 0.2, 0.1, 0.5, maximize=True)",
    "Adadelta(ps)",
    "Adadelta(ps, 0.5, 0.8, 0.01, 0.1, maximize=True)",
]


def build(lib, source):
    """A transposed matrix and an idle parameter in one group, and a scalar in another."""
    params = [lib.nn.Parameter(p) for p in (noise(lib, 3, 2).t(), noise(lib, 2), noise(lib))]
    groups = [{"params": params[:2]}, {"params": params[2], "lr": 0.02}]
    return params, evaluate(lib, f"optim.{source}", ps=groups)


def train(lib, params, optimizer, steps):
    for step in steps:
        optimizer.zero_grad(set_to_none=step % 2 == 0)
        for param in params[::2]:
            param.grad = noise(lib, *param.shape, seed=step)
        optimizer.step()
        assert params[0].grad.tolist() == noise(lib, 2, 3, seed=step).tolist()
        optimizer.param_groups[1]["lr"] *= 0.9
    return params, optimizer.state_dict()


@pytest.mark.parametrize("source", OPTIMIZERS)
def test_trajectory_and_state(source):
    assert_matches(lambda lib: train(lib, *build(lib, source), range(8)), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("source", OPTIMIZERS)
@pytest.mark.parametrize(("first", "second"), [(torch, rushlight), (rushlight, torch)])
def test_the_other_library_resumes_a_run(source, first, second):
    params, optimizer = build(first, source)
    _, state = train(first, params, optimizer, range(3))
    copies, resumed = build(second, source)
    for twin, param in zip(copies, params, strict=True):
        twin.detach().copy_(convert(second, param))
    resumed.load_state_dict(convert(second, state))
    got = train(second, copies, resumed, range(3, 7))
    assert_same(got, train(first, params, optimizer, range(3, 7)), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.2, "max_iter": 5, "history_size": 3},
        {"max_iter": 8, "line_search_fn": "strong_wolfe"},
        {"lr": 30, "max_iter": 3, "max_eval": 30, "line_search_fn": "strong_wolfe"},
        {"lr": 0.002, "max_iter": 3, "max_eval": 30, "line_search_fn": "strong_wolfe"},
    ],
)
def test_lbfgs(settings):
    def descend(lib, start, state):
        a, b = (lib.nn.Parameter(value) for value in convert(lib, start))
        optimizer, losses = lib.optim.LBFGS([a, b], **settings), []
        if state is not None:
            optimizer.load_state_dict(convert(lib, state))

        def closure():
            optimizer.zero_grad()
            loss = ((1 - a) ** 2 + 10 * (b - a * a) ** 2).sum()
            loss.backward()
            losses.append(loss.item())
            return loss

        assert optimizer.step(closure).item() == losses[0]
        return losses, [a, b], optimizer.state_dict()

    def run(*libraries):
        point, state, seen = [noise(torch, 3, seed=i, dtype=np.float64) for i in (0, 1)], None, []
        for lib in libraries:
            losses, point, state = descend(lib, point, state)
            seen.append((losses, point, state["state"][0]["func_evals"]))
        return seen

    assert_same(run(rushlight, torch, rushlight), run(torch, torch, torch), rtol=1e-7, atol=1e-9)


def test_closure_names_and_repr():
    def scenario(lib):
        w = lib.nn.Parameter(noise(lib, 3))
        optimizer = lib.optim.SGD([("w", w)], lr=0.1)
        optimizer.add_param_group({"params": [("v", lib.nn.Parameter(lib.ones(1)))], "lr": 1.0})
        with lib.no_grad():
            result = optimizer.step(lambda: (w * w).sum().backward() or "loss")
        optimizer.zero_grad(set_to_none=False)
        return result, w, w.grad, repr(optimizer), optimizer.state_dict()

    assert_matches(scenario)


def test_loaded_state_is_a_copy_in_the_parameters_dtype():
    params, optimizer = build(rushlight, "Adam(ps)")
    _, saved = train(rushlight, params, optimizer, range(2))
    saved["state"][2]["step"] = 2  # as older checkpoints have it
    for param in params:
        param.grad, param.data = None, param.data.double()
    optimizer.load_state_dict(saved)
    state = optimizer.state[params[0]]
    assert (state["exp_avg"].dtype, state["step"].dtype) == (rushlight.float64, rushlight.float32)
    state["step"].add_(1)
    assert saved["state"][0]["step"].item() == optimizer.state[params[2]]["step"].item() == 2


def test_a_deep_copy_continues_on_its_own():
    params, optimizer = build(rushlight, "Adam(ps, 0.1)")
    train(rushlight, params, optimizer, range(2))
    twins = copy.deepcopy((params, optimizer))
    assert_same(train(rushlight, *twins, [2]), train(rushlight, params, optimizer, [2]))


def test_differentiable_steps_are_refused():
    with pytest.raises(NotImplementedError, match="differentiable"):
        optim.Adam(nn.Linear(1, 1).parameters(), differentiable=True)


@pytest.mark.parametrize(
    "source",
    [
        "SGD([])",
        "SGD(x(2))",
        "SGD([1.0])",
        "SGD([x(2).requires_grad_() * 2])",
        "SGD([{'params': {x(2)}}])",
        "SGD([{'params': p} for p in [x(2)] * 2])",
        "SGD([x(2)], lr=-1)",
        "SGD([x(2)], nesterov=True)",
        "SGD([x(2)]).load_state_dict(optim.SGD([x(2), x(2)]).state_dict())",
        "Adam([x(2)], betas=(0.9, 1.0))",
        "Adam([x(2)], eps=-1)",
        "Adadelta([x(2)], rho=2)",
        "LBFGS([{'params': x(2)}, {'params': x(2)}])",
        "LBFGS([x(2)]).step()",
    ],
)
def test_error_type(source):
    assert_same_error(f"optim.{source}")


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("source", [OPTIMIZERS[at] for at in (2, 5, 10, 12)])
def test_a_compiled_step_that_fails_leaves_no_trace(source, set_to_none):
    def run(batches):
        weight = nn.Parameter(noise(rushlight, 4, 3))
        optimizer, failures = evaluate(rushlight, f"optim.{source}", ps=[weight]), 0

        @rushlight.compile
        def step(rows):
            optimizer.zero_grad(set_to_none)
            weight[rows].square().sum().backward()
            optimizer.step()

        for rows in batches:
            try:
                step(rushlight.tensor(rows))
            except IndexError:
                failures += 1
        assert failures == batches.count([0, 4])
        return weight, optimizer.state_dict()

    assert_same(run([[0, 4], [0, 1], [0, 4], [1, 2]]), run([[0, 1], [1, 2]]))
