"""Gradients that are shaped like a model, and the four ways to train."""

import copy
import dataclasses

import numpy as np
import pytest

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import autograd, func, nn, optim
from rushlight.testing import assert_close
from rushlight.utils.benchmark import measure


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer1, self.norm = nn.Linear(3, 3), nn.BatchNorm1d(3)
        self.values = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2))
        self.values[0].weight = self.layer1.weight
        self.norm.bias.requires_grad_(False)

    def forward(self, x):
        return self.values(self.norm(self.layer1(x).tanh()))


def loss_of(model, x, y):
    return F.cross_entropy(model(x), y)


@pytest.fixture
def setting():
    rl.manual_seed(0)
    return Model(), rl.randn(6, 3), rl.arange(6) % 2


def by_backward(model, optimizer, x, y):
    optimizer.zero_grad()
    loss_of(model, x, y).backward()
    optimizer.step()


def by_streaming(model, optimizer, x, y):
    for param, grad in autograd.gradients(loss_of(model, x, y)):
        optimizer.update(param, grad)


def by_model_gradient(model, optimizer, x, y):
    optimizer.update(func.value_and_grad(loss_of)(model, x, y)[1])


def by_arithmetic(model, optimizer, x, y):
    v = func.variables(model)
    v -= optimizer.defaults["lr"] * func.grad(loss_of)(model, x, y)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW])
def test_all_ways_to_train_give_the_same_weights(setting, kind, compiled):
    start, x, y = setting
    batches = [(x[:4], y[:4]), (x[2:], y[2:])]

    def trained(way, compiled):
        model = copy.deepcopy(start)
        optimizer = kind(model.parameters(), lr=0.05)
        if way is rl.fit:
            settings = {"optimizer": optimizer, "loss": F.cross_entropy, "compile": compiled}
            rl.fit(model, batches, epochs=2, **settings)
        else:
            step = rl.compile(way, disable=not compiled)
            for batch in batches * 2:
                step(model, optimizer, *batch)
        return model.state_dict()

    expected = trained(by_backward, False)
    assert not expected["layer1.weight"].allclose(start.layer1.weight)
    ways = [by_backward, by_streaming, by_model_gradient, rl.fit]
    for way in ways + [by_arithmetic] * (kind is optim.SGD):
        assert_close(trained(way, compiled), expected)


def test_a_gradient_is_shaped_like_its_model(setting):
    model, x, y = setting
    loss, grads = func.value_and_grad(loss_of)(model, x, y)
    assert model.layer1.weight.grad is None
    assert not (loss.requires_grad or grads.layer1.weight.requires_grad)
    loss_of(model, x, y).backward()
    expected = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert_close(dict(grads.named_parameters()), expected)
    assert grads.values[0].weight is grads["values.0.weight"] is grads.layer1.weight
    with pytest.raises(AttributeError, match="No trainable parameter"):
        grads.norm.bias  # noqa: B018


def test_arithmetic_on_whole_models(setting):
    model = setting[0]
    v, w = func.variables(model), model.layer1.weight.detach().clone()
    mixed = (np.float32(2) * v - v / 4 + 1) * -v + rl.tensor(3.0) * v**2 + (1 - v)
    assert_close(mixed.layer1.weight, (1.75 * w + 1) * -w + 3 * w * w + 1 - w)
    v += v
    v.layer1 *= 2
    v.layer1.weight = w + v.layer1.weight
    assert_close(model.values[0].weight, 5 * w)
    with pytest.raises(ValueError, match="different models"):
        v + v.layer1


def test_modules_compose_with_the_other_transforms(setting):
    model, x, y = setting
    model.eval()
    weight = model.layer1.weight
    each = func.vmap(func.grad(loss_of), (None, 0, 0))(model, x[:, None], y[:, None])
    assert_close(each.layer1.weight.mean(0), func.grad(loss_of)(model, x, y).layer1.weight)
    assert not each.layer1.weight.requires_grad

    def after_a_step(model):
        adapted = func.variables(model) - 0.1 * func.grad(loss_of)(model, x, y)
        return F.cross_entropy(func.functional_call(model, adapted, x), y)

    params = dict(func.variables(model).named_parameters())
    slopes = autograd.grad(loss_of(model, x, y), params, create_graph=True)
    adapted = {name: params[name] - 0.1 * slopes[name] for name in params}
    expected = autograd.grad(F.cross_entropy(func.functional_call(model, adapted, x), y), params)
    assert_close(dict(func.grad(after_a_step)(model).named_parameters()), expected)
    assert model.layer1.weight is weight


def test_containers_may_mix_modules_and_tensors(setting):
    @dataclasses.dataclass(frozen=True)
    class Parts:
        layer: nn.Module
        scale: rl.Tensor

    def f(parts):
        return parts.layer(rl.zeros(3)).sum() * parts.scale, "note"

    parts = Parts(setting[0].layer1, rl.tensor(2.0))
    (value, note), grads = func.value_and_grad(f, has_aux=True)(parts)
    assert note == "note" and grads.layer.bias.tolist() == [2, 2, 2]
    assert_close(grads.scale, value / 2)


def test_measure_times_the_calls_after_the_warm_up():
    calls = []
    found = measure(lambda: calls.append(1), repeat=4, warmup=2)
    assert (len(calls), len(found.times)) == (6, 4) and "(4 calls)" in repr(found)
    assert len(measure(list, min_run_time=0).times) == 5
    with pytest.raises(ValueError, match="repeat"):
        measure(list, repeat=0)
