"""Gradients that go into the optimizer while the backward pass is still running."""

import copy

import pytest

import rushlight as rl
from rushlight import autograd, nn, optim
from rushlight._engine.devices.cpu import allocator
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import checkpoint


class Awkward(nn.Module):
    """Each of its weights is still needed after some part of its gradient has arrived."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(5, 4), nn.Linear(4, 5)
        self.head.weight = self.embedding.weight
        self.twice, self.hidden, self.inner = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.shift, self.unused = nn.Parameter(rl.ones(4)), nn.Parameter(rl.ones(2))

    def forward(self, tokens):
        x = self.twice(self.twice(self.embedding(tokens)).tanh())
        x = self.hidden(x @ self.hidden.weight.data)
        x = checkpoint(lambda x: (self.inner(x) + self.shift).tanh() + self.shift, x)
        return self.head(x).square().mean()


class SignDescent(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.1})

    @rl.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    param -= group["lr"] * param.grad.sign()


OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(params, 0.1, momentum=0.9, dampening=0.1),
    "custom": SignDescent,
    **{x: getattr(optim, x) for x in ("Adam", "AdamW", "RAdam", "RMSprop", "Adagrad", "Adadelta")},
}


@pytest.mark.parametrize(
    ("name", "compiled"),
    [(name, None) for name in OPTIMIZERS] + [("Adam", "step"), ("SGD", "step"), ("SGD", "model")],
)
def test_updates_equal_steps(name, compiled):
    rl.manual_seed(0)
    tokens, model = rl.tensor([0, 3, 1]), Awkward()
    twin = copy.deepcopy(model)

    def optimizer_of(model):
        first, *others = model.parameters()
        return OPTIMIZERS[name]([{"params": others}, {"params": [first], "lr": 0.03}])

    stepping, updating = optimizer_of(model), optimizer_of(twin)
    forward = rl.compile(twin, disable=compiled != "model")

    @rl.compile(disable=compiled != "step")
    def stream():
        for param, grad in autograd.gradients(forward(tokens)):
            assert rl.is_grad_enabled()
            updating.update(param, grad)

    for _ in range(3):
        stepping.zero_grad()
        model(tokens).backward()
        stepping.step()
        stream()
    assert_close(twin.state_dict(), model.state_dict())
    assert all(each.grad is None for each in twin.parameters())


@pytest.mark.parametrize("compiled", [False, True])
def test_streaming_saves_the_memory_of_the_gradients(compiled, monkeypatch):
    width, depth = 256, 12
    model = nn.Sequential(*[nn.Linear(width, width, bias=False) for _ in range(depth)])
    optimizer, x = optim.SGD(model.parameters(), 0.1), rl.ones(4, width)

    def stepped():
        model(x).sum().backward()
        optimizer.step()

    def peak(step):
        """In gradients. Without cached blocks, the allocator sees every new peak."""
        allocator.release_cache()
        held = sum(each.owned * each.nbytes for each in allocator._large.by_last_growth)
        monkeypatch.setattr(allocator._large, "peak_in_use", held)
        rl.compile(step, disable=not compiled)()
        return (allocator._large.peak_in_use - held) / model[0].weight.nbytes

    streamed = peak(lambda: optimizer.update(autograd.gradients(model(x).sum())))
    assert peak(stepped) - streamed >= depth - 3


def test_hooks_retained_gradients_and_chosen_inputs():
    a, b = rl.ones(2, requires_grad=True), rl.ones(2, requires_grad=True)
    a.register_hook(lambda grad: grad * 10)
    total = a + b
    total.retain_grad()
    found = dict(autograd.gradients(total, rl.tensor([1.0, 2.0]), retain_graph=True))
    found[b].zero_()  # it is nobody else's
    assert (found[a].tolist(), total.grad.tolist()) == ([10, 20], [1, 2])
    assert [leaf is b for leaf, _ in autograd.gradients(total.sum(), inputs=[b])] == [True]


def test_an_abandoned_pass_leaves_no_trace():
    model = rl.compile(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1)))
    param, grad = next(autograd.gradients(model(rl.ones(2)).sum()))
    assert grad.shape == param.shape and rl.is_grad_enabled()
    assert (rl.ones(1) + 1)._storage.tape is None


def test_bad_use_is_refused():
    w, other = rl.ones(2, requires_grad=True), rl.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="scalar"):
        autograd.gradients(w * 2)
    with pytest.raises(ValueError, match="does not hold"):
        optim.SGD([w]).update(other, rl.ones(2))
    with pytest.raises(RuntimeError, match=r"float32\[1\] gradient"):
        optim.SGD([w]).update(w, rl.ones(1))
    with pytest.raises(TypeError, match="parameter and its gradient"):
        optim.SGD([w]).update(w)
    with pytest.raises(NotImplementedError, match="closure"):
        optim.LBFGS([w]).update(w, rl.ones(2))
