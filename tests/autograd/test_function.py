"""`autograd.Function`."""

import pytest
import torch
from autograd.scenarios import leaf, like_pytorch, refused
from nn.twins import noise

import rushlight


def define(lib, forward, backward, **others):
    methods = {"forward": forward, "backward": backward, **others}
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type("Custom", (lib.autograd.Function,), members).apply


@like_pytorch
def test_arguments_that_need_no_gradient(lib):
    seen = []

    def forward(ctx, x, scale, other, label):
        seen.append((ctx.needs_input_grad, lib.is_grad_enabled(), x.requires_grad))
        ctx.save_for_backward(other, None)
        ctx.edges = ctx.outputs = ctx.name = scale  # any name is free
        return x * other * scale, label

    def backward(ctx, grad, nothing):
        other, none = ctx.saved_tensors
        seen.append((nothing, none, lib.is_grad_enabled()))
        return grad * other * ctx.edges, None, grad, None, None

    x = leaf(lib, 3)
    y, label = define(lib, forward, backward)(x, 2.0, noise(lib, 2, 3).double(), "label")
    saved = y.grad_fn.saved_tensors
    y.sum().backward()
    return y, label, x.grad, seen, saved, refused(y.sum().backward)


@like_pytorch
def test_setup_context_with_defaults_and_keywords(lib):
    def setup_context(ctx, inputs, output):
        ctx.power, ctx.shift = inputs[1:]
        ctx.save_for_backward(inputs[0])

    def backward(ctx, grad):
        return grad * ctx.power * ctx.saved_tensors[0] ** (ctx.power - 1), None, None

    power = define(lib, lambda x, n=2, shift=0: x**n + shift, backward, setup_context=setup_context)
    x = leaf(lib, 3)
    y = power(x) + power(x, 3, shift=1)
    y.sum().backward()
    return y, x.grad


@like_pytorch
def test_higher_derivatives_through_saved_inputs_and_results(lib):
    def forward(ctx, x):
        grown, wave = x.exp(), x.sin()
        ctx.save_for_backward(x, grown)
        return wave, grown

    def backward(ctx, of_wave, of_grown):
        x, grown = ctx.saved_tensors
        return of_wave * x.cos() + of_grown * grown

    x, found = leaf(lib, 3), []
    wave, grown = define(lib, forward, backward)(x)
    y = wave * grown
    for _ in range(3):
        found += lib.autograd.grad(y.sum(), x, create_graph=True)
        y = found[-1]
    return found


@like_pytorch
def test_unused_and_constant_results(lib):
    def run(materialize):
        def forward(ctx, x):
            sign = x.sign()
            ctx.mark_non_differentiable(sign)
            ctx.set_materialize_grads(materialize)
            return x * 2, x.double(), sign, x > 0

        seen = []
        results = define(lib, forward, lambda ctx, *grads: seen.extend(grads))(x := leaf(lib, 2))
        results[0].sum().backward()
        return [each.requires_grad for each in results], seen, x.grad

    return run(True), run(False)


@like_pytorch
def test_returning_the_inputs(lib):
    swap = define(lib, lambda ctx, a, b: (b, a), lambda ctx, b, a: (a * 2, b * 3))
    a, b = leaf(lib, 2), noise(lib, 2, seed=1)
    first, second = swap(a, b)
    (first * second).sum().backward()
    flags = second is a, a.is_leaf, b.requires_grad, first.requires_grad
    with lib.no_grad():
        a.add_(1)
    return flags, a.grad, second.detach()


@like_pytorch
def test_a_returned_view_cannot_bypass_the_backward(lib):
    reverse = define(lib, lambda ctx, x: x.view_as(x), lambda ctx, grad: -grad)
    base = leaf(lib, 2) * 1
    result = reverse(base)
    writing = refused(lambda: result.mul_(2))
    base.mul_(2)
    return writing, refused(lambda: result * 2)


@like_pytorch
def test_a_fresh_result_can_be_changed_in_place(lib):
    x = leaf(lib, 3)
    y = define(lib, lambda ctx, x: x * 2, lambda ctx, grad: grad * 5)(x)
    y[1:].mul_(3)
    y.sum().backward()
    return x.grad


@like_pytorch
def test_changing_an_input_in_place(lib):
    def forward(ctx, x):
        x.exp_()
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    exp_ = define(lib, forward, lambda ctx, grad: grad * ctx.saved_tensors[0])
    x = leaf(lib, 3)
    whole, part = x * 1, x * 2
    same = exp_(whole) is whole
    exp_(part[1:])
    (slope,) = lib.autograd.grad((whole * part).sum(), x, create_graph=True)
    return same, slope, lib.autograd.grad(slope.sum(), x), refused(lambda: exp_(leaf(lib, 1)))


@like_pytorch
def test_a_saved_tensor_is_checked_for_writes(lib):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    x = leaf(lib, 2) * 1
    y = define(lib, forward, lambda ctx, grad: 2 * grad * ctx.saved_tensors[0])(x)
    x.add_(1)
    return refused(y.sum().backward)


@like_pytorch
def test_numpy_inside_and_a_gradient_that_the_user_keeps(lib):
    kept = lib.ones(3)
    double = define(lib, lambda ctx, x: lib.from_numpy(x.numpy() * 2), lambda ctx, grad: kept)
    x = leaf(lib, 3)
    for _ in range(2):
        y = double(x + 1)
        y.sum().backward()
    return y, x.grad, kept


@like_pytorch
def test_nothing_is_recorded_without_need(lib):
    double = define(lib, lambda ctx, x: x * 2, lambda ctx, grad: grad)
    with lib.no_grad():
        quiet = double(leaf(lib, 2))
    return quiet.requires_grad, double(noise(lib, 2)).grad_fn, double(leaf(lib, 2)).grad_fn.name()


@like_pytorch
def test_once_differentiable(lib):
    backward = lib.autograd.function.once_differentiable(lambda ctx, grad: grad * 2)
    x = leaf(lib, 2)
    y = define(lib, lambda ctx, x: x * 2, backward)(x)
    (slope,) = lib.autograd.grad(y.square().sum(), x, create_graph=True)
    return slope, refused(slope.sum().backward)


@pytest.mark.parametrize(
    ("forward", "backward"),
    [
        (lambda ctx, x, n: x * n, lambda ctx, grad: grad),
        (lambda ctx, x, n: x * n, lambda ctx, grad: (grad, grad)),
        (lambda ctx, x, n: x * n, lambda ctx, grad: (grad, None, grad)),
        (lambda ctx, x, n: x * n, lambda ctx, grad: (grad[:2], None)),
        (lambda ctx, x, n: x * n, lambda ctx, grad: (1.0, None)),
        (lambda ctx, x, n: ctx.save_for_backward(n) or x * n, lambda ctx, grad: (grad, None)),
        (lambda ctx, x, n: ctx.mark_dirty(x) or x * n, lambda ctx, grad: (grad, None)),
    ],
)
def test_error_type(forward, backward):
    def run(lib):
        define(lib, forward, backward)(leaf(lib, 3) * 1, 2).sum().backward()

    with pytest.raises((RuntimeError, TypeError)) as expected:
        run(torch)
    with pytest.raises(expected.type):
        run(rushlight)
