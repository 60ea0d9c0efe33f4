"""Relays stand between the backward pass and whoever gets its gradients."""

import pytest

import rushlight as rl
from rushlight._engine.tensor import backward


@pytest.mark.parametrize("way", ["backward", "inputs", "gradients"])
def test_a_relay_gets_each_gradient_once_it_is_final(monkeypatch, way):
    first, last = (rl.tensor(x, requires_grad=True) for x in (2.0, 3.0))
    events = []

    def negate(pairs, nodes, accumulating):
        assert nodes[-1] is loss.grad_fn and accumulating == (way != "gradients")
        for leaf, grad in pairs:
            events.append("first" if leaf is first else "last")
            yield leaf, -grad

    monkeypatch.setattr(backward, "relays", [negate])
    last.register_hook(lambda grad: 10 * grad)
    hidden = first * first
    hidden.register_hook(lambda grad: events.append("hidden"))
    loss = hidden * last
    if way == "gradients":
        grads = dict(rl.autograd.gradients(loss))
    else:
        loss.backward(inputs=[first, last] if way == "inputs" else None)
        grads = {first: first.grad, last: last.grad}
    assert events == ["last", "hidden", "first"]
    assert (grads[first].item(), grads[last].item()) == (-12.0, -40.0)
