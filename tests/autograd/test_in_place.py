"""In-place operations and views keep gradients right, or raise."""

import random

import pytest
import torch
from autograd.scenarios import leaf, like_pytorch, refused
from nn.twins import assert_same, assert_same_error, noise

import rushlight

_VIEWS = [
    lambda x: x,
    lambda x: x.transpose(0, 1),
    lambda x: x[:, 1:] if x.shape[1] > 1 else x,
    lambda x: x[::2],
    lambda x: x[-1][None],
    lambda x: x.unsqueeze(1).squeeze(1),
    lambda x: x.view(-1, 1) if x.is_contiguous() else x,
]
_WRITES = [
    lambda x, w: x.mul_(1.5),
    lambda x, w: x.add_(w),
    lambda x, w: x.mul_(w.detach()),
    lambda x, w: x.copy_(w * 2),
    lambda x, w: x.zero_(),
    lambda x, w: x.sub_(x.clone().sin() * w),
    lambda x, w: x.__setitem__(0, w),
    lambda x, w: x.masked_fill_(x > 0.5, 2.0),
]


def _random_program(lib, seed):
    """Views and writes in a random order, and two orders of derivative of all that they leave."""
    choose = random.Random(seed).choice
    x, w = leaf(lib, 4, 4), leaf(lib, seed=1)
    start = choose([lambda: x * 1, lambda: x.t() * 1, lambda: noise(lib, 4, 4)])
    tensors, loss = [start()], (x * w).square().sum()
    for _ in range(6):
        tensors.append(choose(_VIEWS)(choose(tensors)))
        choose(_WRITES)(choose(tensors), w)
        loss = loss + choose(tensors).clone().square().sum()
    loss = loss + sum(each.clone().sin().sum() for each in tensors)
    slopes = lib.autograd.grad(loss, (x, w), create_graph=True)
    second = lib.autograd.grad(sum(each.sum() for each in slopes), (x, w))
    return tensors, [each.requires_grad for each in tensors], slopes, second


@pytest.mark.parametrize("seed", range(7, 19))
def test_random_views_and_writes(seed):
    program = rushlight.compile(_random_program, disable=seed % 4 > 0)
    assert_same(program(rushlight, seed), _random_program(torch, seed), atol=1e-4)


@like_pytorch
def test_a_buffer_gains_a_history_through_its_view(lib):
    x, buffer = leaf(lib, 2), lib.zeros(3, 2)
    earlier = buffer[1:]
    buffer[2] = x * x
    flags = buffer.requires_grad, earlier.requires_grad, earlier.is_leaf
    earlier.sum().backward()
    return flags, x.grad


@like_pytorch
def test_an_expanded_view_follows_a_write_to_its_base(lib):
    x = leaf(lib, 3)
    base = x * 1
    wide = base.expand(2, 3)
    base.mul_(3)
    (wide * noise(lib, 2, 3)).sum().backward()
    return x.grad


@like_pytorch
def test_a_view_of_a_parameter_outlives_an_update(lib):
    w = leaf(lib, 2, 3)
    view = w.t()[1:]
    with lib.no_grad():
        w.mul_(2)
    view.square().sum().backward()
    return w.grad


@like_pytorch
def test_a_view_that_is_its_own_leaf(lib):
    x = lib.arange(6.0).view(2, 3).requires_grad_()
    with lib.no_grad():
        x.add_(1)
    x[0].square().sum().backward()
    return x.grad, x.is_leaf, refused(lambda: x.mul_(2)), refused(lambda: x[0].mul_(2))


@like_pytorch
def test_hooks_stay_with_the_old_value_and_retain_grad_moves_on(lib):
    x, seen = leaf(lib, 3), []
    y = x * 1
    view = y[1:]
    y.register_hook(seen.append)
    y.retain_grad()
    view.retain_grad()
    y.mul_(2)
    (y.sum() + 3 * view.sum()).backward()
    return seen, y.grad, view.grad, x.grad


@like_pytorch
def test_which_writes_a_saved_tensor_notices(lib):
    def notices(write):
        y = leaf(lib, 3).exp()
        write(y)
        return refused(y.sum().backward)

    return [
        notices(lambda y: y.add_(1)),
        notices(lambda y: y[0].zero_()),
        notices(lambda y: y.detach().add_(1)),
        notices(lib.no_grad()(lambda y: y.add_(1))),
        notices(lambda y: y.data.add_(1)),
        notices(lambda y: y.clone().add_(1)),
    ]


@like_pytorch
def test_a_view_made_without_recording_has_no_gradient(lib):
    x, w = leaf(lib, 3), leaf(lib, 2, seed=1)
    y = x * 1
    with lib.no_grad():
        view = y[1:]
    (view * w).sum().backward()
    return x.grad, w.grad, refused(lambda: view.mul_(w))


@like_pytorch
def test_detaching_in_place(lib):
    x = leaf(lib, 2)
    y = x * 2
    before = y * 3
    y.detach_()
    (before + y).sum().backward()
    return x.grad, y.requires_grad, y.grad_fn


@like_pytorch
def test_replacing_the_data_of_a_parameter(lib):
    w = leaf(lib, 2)
    w.data = noise(lib, 3, 2, seed=1).double()
    w.square().sum().backward()
    w.data -= 0.1 * w.grad.data
    return w, w.grad


@pytest.mark.parametrize(
    "source", ["w.add_(1)", "w[0].zero_()", "w.__setitem__(0, 1.0)", "(w * 2)[1:].detach_()"]
)
def test_error_type(source):
    assert_same_error(f"(lambda w: {source})(x(2).requires_grad_())")
