"""Layers that learn their sizes from their first input."""

import copy
import pickle

import pytest
import torch

import rushlight as rl
from rushlight import func, nn, optim
from rushlight.testing import assert_close

LAYERS = [
    ("Linear", (3,), {}, (2, 5, 4)),
    ("Linear", (3,), {"bias": False}, (4,)),
    ("Conv1d", (6, 3), {"groups": 2, "padding": "same"}, (4, 5)),
    ("Conv2d", (2, 3), {"stride": 2}, (2, 4, 5, 5)),
    ("Conv3d", (2, 1), {"bias": False}, (1, 4, 2, 2, 2)),
    ("BatchNorm1d", (), {"affine": False}, (3, 4)),
    ("BatchNorm2d", (), {"momentum": None}, (2, 4, 2, 2)),
    ("BatchNorm3d", (), {"track_running_stats": False}, (2, 4, 1, 2, 2)),
]
each_layer = pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)


class Custom(nn.LazyModule):
    def configure(self, x, gain=1.0):
        self.scale = nn.Parameter(rl.full((x.shape[-1],), gain))
        self.register_buffer("center", x.mean(0))
        self.inner = nn.Sequential(nn.Linear(x.shape[-1], 3), nn.LazyLinear(2))

    def forward(self, x, gain=1.0):
        return self.inner((x - self.center) * self.scale)


def network():
    return nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d(), Custom())


@each_layer
def test_a_lazy_layer_becomes_the_ordinary_one(name, args, options, shape):
    x, theirs = rl.randn(shape), getattr(torch.nn, "Lazy" + name)(*args, **options)
    rl.manual_seed(1)
    lazy = getattr(nn, "Lazy" + name)(*args, **options)
    assert (repr(lazy), list(lazy.state_dict())) == (repr(theirs), list(theirs.state_dict()))
    found = lazy(x)
    rl.manual_seed(1)
    ordinary = getattr(nn, name)(4, *args, **options)
    assert_close(found, ordinary(x))
    assert_close(lazy.state_dict(), ordinary.state_dict())
    assert type(lazy) is type(ordinary) and repr(lazy) == repr(ordinary)
    assert all(type(each) is nn.Parameter for each in lazy.parameters())


@each_layer
def test_a_state_dict_sizes_a_layer(name, args, options, shape):
    x, ordinary = rl.randn(shape), getattr(nn, name)(4, *args, **options)
    ordinary(x)
    lazy = getattr(nn, "Lazy" + name)(*args, **options)
    lazy.load_state_dict(ordinary.state_dict())
    assert_close(lazy.state_dict(), ordinary.state_dict())
    assert_close(lazy.eval()(x), ordinary.eval()(x))


@pytest.mark.parametrize("compiled", [None, "step", "model"])
@pytest.mark.parametrize("kind", [optim.Adagrad, optim.SGD])
def test_an_early_optimizer_trains_what_a_late_one_does(kind, compiled):
    x = rl.randn(6, 5)

    def trained(is_early):
        rl.manual_seed(0)
        model = network()
        if not is_early:
            model(x)
        optimizer = kind(model.named_parameters(), lr=0.1)
        forward = rl.compile(model, disable=not is_early or compiled != "model")

        @rl.compile(disable=not is_early or compiled != "step")
        def step():
            optimizer.zero_grad()
            forward(x).exp().mean().backward()
            optimizer.step()

        step()
        step()
        assert optimizer.param_groups[0]["param_names"] == list(dict(model.named_parameters()))
        return model[2].state_dict()

    assert_close(trained(True), trained(False))


def test_a_state_dict_waits_for_a_custom_layer():
    x, source, target = rl.randn(6, 5), network(), network()
    source(x * 2)
    target.load_state_dict(source.state_dict())
    assert_close(dict(target.state_dict()), dict(source.state_dict()))
    assert_close(target(x), source(x))


def test_an_optimizers_state_waits_too():
    x, runs = rl.randn(6, 5), [network(), network()]
    first, second = (optim.Adam(each.parameters()) for each in runs)

    def step(model, optimizer):
        optimizer.update(func.grad(lambda model: model(x).exp().sum())(model))

    step(runs[0], first)
    runs[1].load_state_dict(runs[0].state_dict())
    second.load_state_dict(first.state_dict())
    step(runs[0], first)
    step(runs[1], second)
    assert_close(second.state_dict()["state"], first.state_dict()["state"])


def test_a_state_dict_that_does_not_fit_is_reported():
    with pytest.raises(RuntimeError, match=r'Missing key.*"weight"'):
        nn.LazyLinear(2).load_state_dict({})
    with pytest.raises(RuntimeError, match="size mismatch"):
        nn.LazyLinear(2).load_state_dict(nn.Linear(3, 4).state_dict())
    layer = Custom()
    layer.load_state_dict({"other": rl.ones(1)})
    with pytest.warns(UserWarning, match=r"unexpected keys \['other'\] and lacks \['scale'"):
        layer(rl.ones(2, 2))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_what_is_done_before_the_first_batch_lasts(duplicate):
    original = network().double().requires_grad_(False)
    model = duplicate(original)
    model.load_state_dict(original.state_dict())
    assert model(rl.randn(3, 2, dtype=rl.float64)).dtype is rl.float64
    assert not any(each.requires_grad for each in model.parameters())
    assert original[0].has_uninitialized_params() and not model[2].has_uninitialized_params()


def test_keywords_reach_configure_and_gradients_reach_new_parameters():
    layer = Custom()
    _, grads = func.value_and_grad(lambda m: m(rl.eye(2), gain=3.0).sum())(layer)
    assert layer.scale.tolist() == [3, 3] and grads.inner[1].bias.tolist() == [2, 2]


def test_uninitialised_tensors_and_bad_inputs_are_refused():
    layer = nn.LazyConv2d(4, 1, groups=2)
    with pytest.raises(ValueError, match="uninitialized"):
        nn.init.zeros_(layer.weight)
    with pytest.raises(RuntimeError, match="uninitialized"):
        layer.bias.numel()
    with pytest.raises(RuntimeError, match="needs 4 dimensions"):
        layer(rl.ones(2, 2))
    with pytest.raises(ValueError, match="groups=2"):
        layer(rl.ones(1, 3, 2, 2))
    assert layer(rl.ones(1, 2, 2, 2)).shape == (1, 4, 2, 2)


def test_an_early_cast_reaches_the_buffers_that_configure_makes():
    class Counted(nn.LazyModule):
        def configure(self, x):
            self.total, self.count = nn.Buffer(rl.zeros(x.shape)), nn.Buffer(rl.tensor(0))

        def forward(self, x):
            return x

    layer = Counted().double()
    layer(rl.ones(2))
    assert (layer.total.dtype, layer.count.dtype) == (rl.float64, rl.int64)
