"""Whatever Python does on a later call of a compiled function must count."""

import itertools
import types

import numpy as np
import pytest
from pitfalls.checks import assert_close, noise

import rushlight as rl
from rushlight import nn

settings = types.SimpleNamespace(scale=1.0)


def test_outside_state_is_read_on_every_call(monkeypatch):
    calls, rng, twin = itertools.count(), np.random.default_rng(0), np.random.default_rng(0)
    function = rl.compile(lambda x: x * settings.scale + next(calls) + rng.random())
    for call, scale in enumerate([1.0] * 5 + [0.0, -2.0, 1.0]):
        monkeypatch.setattr(settings, "scale", scale)
        assert function(rl.ones(())).item() == pytest.approx(scale + call + twin.random())


def test_results_and_logs_keep_the_values_of_their_own_call():
    log = {}

    @rl.compile
    def function(x, name):
        log[name] = hidden = x + 1
        return hidden * 2

    results = [function(rl.full((70,), float(n)), n) for n in range(8)]
    assert [each.mean().item() for each in log.values()] == list(range(1, 9))
    assert [each.mean().item() for each in results] == list(range(2, 18, 2))


def test_branches_and_loops_follow_the_values():
    @rl.compile
    def halvings(x):
        count = 0
        while x.abs().max() > 1:
            x, count = x / 2, count + 1
        return count

    assert [halvings(rl.tensor([x])) for x in (4.0, 4.0, 4.0, 1.0, np.nan, -30.0)] == [
        2,
        2,
        2,
        0,
        0,
        5,
    ]


def test_dropout_is_new_on_each_call_and_the_same_in_backward():
    rl.manual_seed(0)
    drop, masks = rl.compile(nn.Dropout(0.75)), []
    for _ in range(6):
        x = rl.ones(1000, requires_grad=True)
        y = drop(x)
        y.sum().backward()
        assert x.grad.tolist() == y.tolist() and 180 < y.tolist().count(4) < 320
        masks.append(tuple(y.tolist()))
    assert len(set(masks)) == 6


EVENTS = {
    "schedule": lambda model, optimizer: optimizer.param_groups[0].update(lr=0.5),
    "momentum": lambda model, optimizer: optimizer.param_groups[0].update(betas=(0.1, 0.2)),
    "eval": lambda model, optimizer: model.eval(),
    "freeze": lambda model, optimizer: model[0].requires_grad_(False),
    "new layer": lambda model, optimizer: model.append(nn.Tanh()),
    "new data": lambda model, optimizer: setattr(model[0].weight, "data", rl.eye(4, 3)),
    "hook": lambda model, optimizer: model[0].register_forward_hook(lambda *given: -given[2]),
}


@pytest.mark.parametrize("event", EVENTS)
def test_training_follows_a_change_made_after_many_equal_steps(event):
    def train(wrap, change):
        rl.manual_seed(1)
        model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4))
        optimizer = rl.optim.Adam(model.parameters(), lr=0.05)

        @wrap
        def step(x):
            optimizer.zero_grad()
            model(x).exp().mean().backward()
            optimizer.step()

        for at in range(9):
            if at == 5:
                change(model, optimizer)
            step(rl.tensor(noise(6, 3, seed=at)))
        return rl.cat([each.flatten().float() for each in model.state_dict().values()])

    expected = train(lambda step: step, EVENTS[event])
    assert_close(train(rl.compile, EVENTS[event]), expected)
    assert (train(lambda step: step, lambda *_: None) - expected).abs().max() > 1e-2
