"""GradScaler beside PyTorch's."""

import copy
import math

import pytest
import torch
from nn.twins import assert_matches, assert_same, noise

import rushlight as rl

FAULTS = {2: math.inf, 3: math.nan, 8: -math.inf}


def train(lib, optimizer_name, wrap=lambda step: step):
    """Two optimizers, the first of which meets a gradient that is not finite now and then."""
    params = [noise(lib, 3, 7, seed=seed).requires_grad_() for seed in range(12)]
    groups = params[:10] + [lib.ones(1, requires_grad=True)], params[10:]
    optimizers = [getattr(lib.optim, optimizer_name)(group, lr=0.1) for group in groups]
    scaler = lib.amp.GradScaler("cpu", 1000.0, 3.0, 0.3, growth_interval=3)

    @wrap
    def step(fault):
        for optimizer in optimizers:
            optimizer.zero_grad()
        scaler.scale(sum((x * x).sum() for x in params)).backward()
        params[9].grad[2, 6] += fault
        scaler.unscale_(optimizers[1])
        lib.nn.utils.clip_grad_norm_(groups[1], 1.0)
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()

    states = []
    for number in range(11):
        step(FAULTS.get(number, 0.0))
        states.append(scaler.state_dict())
    return states, params, [optimizer.state_dict()["state"] for optimizer in optimizers]


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW"])
@pytest.mark.parametrize("wrap", [lambda step: step, rl.compile], ids=["eager", "compiled"])
def test_steps_and_scales_match_pytorch(optimizer, wrap):
    assert_same(train(rl, optimizer, wrap), train(torch, optimizer))


def iterate(lib, scaler, factor=1.0):
    weight = lib.ones(2, requires_grad=True)
    optimizer = lib.optim.SGD([weight], lr=0.5)
    scaler.scale((weight * factor).sum()).backward()
    scaler.step(optimizer)
    return weight, optimizer


def test_state_goes_both_ways_and_survives_copying():
    theirs = torch.amp.GradScaler("cpu", 8.0, 4.0, 0.25, growth_interval=2)
    iterate(torch, theirs)
    theirs.update()
    ours = rl.GradScaler("cpu")
    ours.load_state_dict(theirs.state_dict())
    ours = copy.deepcopy(ours)
    iterate(rl, ours)
    ours.update()
    theirs.load_state_dict(ours.state_dict())
    assert theirs.get_scale() == ours.get_scale() == 32


def test_settings_and_limits():
    def scenario(lib):
        scaler = lib.amp.GradScaler("cpu", 2.0**127, growth_interval=5)
        scaler.set_growth_interval(1)
        scaler.set_growth_factor(4.0)
        scaler.set_backoff_factor(0.1)
        seen = [
            scaler.get_growth_interval(),
            scaler.get_growth_factor(),
            scaler.get_backoff_factor(),
        ]
        for new_scale in (None, 3.0, lib.tensor(5.0), None):
            seen.append(iterate(lib, scaler, 0.5)[0])
            scaler.update(new_scale)
            seen.append(scaler.get_scale())
        return seen, scaler.scale([lib.ones(()).half(), (lib.ones(2).half(),)])

    assert_matches(scenario)


def test_scaling_rescues_small_float16_gradients():
    def gradient(enabled):
        weight, scaler = rl.ones(1, 1, requires_grad=True), rl.GradScaler("cpu", enabled=enabled)
        with rl.autocast("cpu", rl.float16):
            loss = (rl.ones(1, 1) @ weight).float().sum() * 2**-30
        scaler.scale(loss).backward()
        scaler.unscale_(rl.optim.SGD([weight]))
        return weight.grad.item()

    assert (gradient(False), gradient(True)) == (0, 2**-30)


@pytest.mark.parametrize("make", [lambda: rl.GradScaler(), lambda: rl.cuda.amp.GradScaler()])
def test_without_a_gpu_it_only_steps(make):
    with pytest.warns(UserWarning, match="CUDA is not available"):
        scaler = make()
    weight, _ = iterate(rl, scaler)
    scaler.update()
    scaler.load_state_dict({})
    assert weight.tolist() == [0.5, 0.5]
    assert (scaler.is_enabled(), scaler.get_scale(), scaler.state_dict()) == (False, 1, {})


@pytest.mark.parametrize(
    "misuse",
    [
        "scaler.step(optimizer)",
        "scaler.unscale_(optimizer)",
        "scaler.update(); scaler.update()",
        "scaler.update(); scaler.step(optimizer, closure=print)",
        "scaler.update(); optimizer.zero_grad(); scaler.step(optimizer)",
        "scaler.update(lib.ones(2))",
        "scaler.scale(1.0)",
        "scaler.load_state_dict({})",
        "lib.amp.GradScaler('cpu').step(optimizer)",
        "lib.amp.GradScaler('cpu', growth_factor=1)",
        "lib.amp.GradScaler('cpu', backoff_factor=1)",
        "x = lib.ones(1).half(); x.grad = x.clone(); scaler.unscale_(lib.optim.SGD([x]))",
    ],
)
def test_misuse_raises_what_pytorch_raises(misuse):
    def raised(lib):
        scaler = lib.amp.GradScaler("cpu")
        names = {"lib": lib, "scaler": scaler, "optimizer": iterate(lib, scaler)[1]}
        with pytest.raises((AssertionError, RuntimeError, ValueError)) as caught:
            exec(misuse, names)
        return caught.type

    assert raised(rl) is raised(torch)
