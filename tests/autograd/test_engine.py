"""The backward engine: accumulation, hooks, higher derivatives, and what it frees."""

import gc
import threading
import weakref

import pytest
from autograd.scenarios import leaf, like_pytorch, refused
from nn.twins import assert_same_error, noise

import rushlight


@like_pytorch
def test_gradients_add_up_in_the_same_tensor(lib):
    x = leaf(lib, 3)
    y = (x * x + x).sum()
    y.backward(retain_graph=True)
    first = x.grad
    y.backward()
    return x.grad, x.grad is first, refused(y.backward)


@like_pytorch
def test_a_graph_that_saved_nothing_can_be_walked_again(lib):
    x = leaf(lib, 3)
    y = (x + x).sum()
    y.backward()
    y.backward()
    return x.grad


@pytest.mark.parametrize("compiled", [False, True])
def test_no_two_gradients_share_memory(compiled):
    a, b, c, d = leaves = [leaf(rushlight, 2, 2) for _ in range(4)]
    seed, seen = rushlight.ones(2, 2), []
    b.register_hook(seen.append)

    @rushlight.compile(disable=not compiled)
    def run():
        (a + b + c.view(4).view(2, 2) + d.t()).backward(seed)
        for factor, each in enumerate(leaves, 2):
            each.grad.mul_(factor)

    run()
    tensors = [seed, *seen, *[each.grad for each in leaves]]
    assert [each.mean().item() for each in tensors] == [1, 1, 2, 3, 4, 5]


@like_pytorch
def test_a_gradient_is_laid_out_like_its_leaf(lib):
    x, y = noise(lib, 3, 2).t().requires_grad_(), leaf(lib, 2, 3)
    (x.sum() + (y.t() * 2).sum()).backward()
    return x.grad.stride(), y.grad.stride(), x.grad.add_(1), y.grad


@like_pytorch
def test_the_gradient_of_a_mean_can_be_viewed_and_changed(lib):
    x = leaf(lib, 2, 3)
    (slope,) = lib.autograd.grad(x.mean(1).square().sum(), x)
    x.register_hook(lambda grad: grad.mul_(2))
    x.mean().backward()
    return slope.view(-1).add_(1), x.grad


@like_pytorch
def test_several_roots_and_chosen_inputs(lib):
    a, b = leaf(lib, 2), leaf(lib, 2, seed=1)
    middle = a * b
    outputs = [middle.sum(), middle.exp(), a]
    lib.autograd.backward(outputs, [None, b.detach(), lib.ones(2)], inputs=[a, middle])
    return a.grad, b.grad, middle.grad


@like_pytorch
def test_grad_leaves_the_leaves_alone(lib):
    a, b, unused = leaf(lib, 2), leaf(lib, 2, seed=1), leaf(lib, 3)
    middle = a * b
    y, grad = (middle * a).sum(), lib.autograd.grad
    return (
        grad(y, [a, middle, a, y], retain_graph=True),
        grad(y, {"b": b}, retain_graph=True),
        grad(y, [unused, b], allow_unused=True, retain_graph=True),
        grad(y, unused, materialize_grads=True, retain_graph=True),
        refused(lambda: grad(y, unused, retain_graph=True)),
        grad(middle, [a, b], noise(lib, 3, 2), is_grads_batched=True),
        a.grad,
    )


@like_pytorch
def test_grad_runs_only_what_leads_to_its_inputs(lib):
    a, b, called = leaf(lib, 2), leaf(lib, 2, seed=1), []
    left, right = a.exp(), b.exp()
    right.register_hook(called.append)
    b.register_hook(called.append)
    found = lib.autograd.grad((left + right).sum(), a)
    before = len(called)
    right.sum().backward()
    return found, before, b.grad


@like_pytorch
def test_derivatives_of_any_order(lib):
    x, w = leaf(lib, 2, 3), leaf(lib, 3, 3, seed=1)
    y, found = ((x @ w).tanh() * x.exp()[:, :1]).sum(), []
    for _ in range(3):
        (slope,) = lib.autograd.grad(y, x, create_graph=True)
        found.append(slope)
        y = (slope * x).mean()
    y.backward()
    return found, w.grad


@pytest.mark.filterwarnings("ignore:Using backward")
@like_pytorch
def test_backward_can_record_itself(lib):
    x = leaf(lib, 3)
    (x**3).sum().backward(create_graph=True)
    first = x.grad
    x.sin().sum().backward(create_graph=True)
    return first, x.grad is first, lib.autograd.grad(x.grad.sum(), x)


@like_pytorch
def test_the_second_derivative_of_relu_is_zero(lib):
    x = leaf(lib, 3)
    (slope,) = lib.autograd.grad(x.relu().sum(), x, create_graph=True)
    return lib.autograd.grad(slope.sum(), x)


@like_pytorch
def test_a_seed_can_be_differentiated(lib):
    x, seed = leaf(lib, 3), leaf(lib, 3, seed=1)
    (slope,) = lib.autograd.grad(x.sigmoid() + x, x, seed, create_graph=True)
    return lib.autograd.grad(slope.square().sum(), (x, seed))


@like_pytorch
def test_types_and_shapes_are_restored(lib):
    a, b, c = leaf(lib, 3, 1), noise(lib, 2).double().requires_grad_(), leaf(lib)
    (a * b * c).backward(lib.ones(3, 2))
    return a.grad, b.grad, c.grad


@like_pytorch
def test_hooks_chain_and_can_be_removed(lib):
    x = leaf(lib, 3)
    y = x * 2
    y.retain_grad()
    y.register_hook(lambda grad: grad + 1)
    handle = y.register_hook(lambda grad: grad * 100)
    y.register_hook(lambda grad: grad * 3)
    x.register_hook(lambda grad: grad.clamp(max=5))
    handle.remove()
    for _ in range(2):
        (y * y + x).sum().backward(retain_graph=True)
    return x.grad, y.grad, y.retains_grad, x.retains_grad


@like_pytorch
def test_a_leaf_is_finished_before_earlier_hooks_run(lib):
    x, w, shared, order = leaf(lib, 2), leaf(lib, 2, seed=1), leaf(lib, 2, seed=2), []
    hidden = x * shared
    hidden.register_hook(lambda _: order.append(("hidden", w.grad.clone(), shared.grad)))
    w.register_hook(lambda grad: order.append(("w", grad)))
    shared.register_post_accumulate_grad_hook(lambda p: order.append(("shared", p.grad)))
    (hidden * w * shared).sum().backward()
    return order


@like_pytorch
def test_an_update_from_a_post_accumulate_hook(lib):
    def update(param):
        param.sub_(0.1 * param.grad)
        param.grad = None

    params = [leaf(lib, 2, 2, seed=seed) for seed in range(3)]
    for each in params:
        each.register_post_accumulate_grad_hook(update)
    (params[0] @ params[1] @ params[2] @ params[0]).sum().backward()
    return params, [each.grad for each in params]


@like_pytorch
def test_a_hook_may_run_another_backward_pass(lib):
    x, other = leaf(lib, 2), leaf(lib, 2, seed=1)
    y, side = x.exp(), other.square().sum()
    y.register_hook(lambda _: side.backward())
    y.sum().backward()
    return x.grad, other.grad


@like_pytorch
def test_grad_modes(lib):
    x = leaf(lib, 2)

    @lib.no_grad()
    def generate():
        yield (x * 2).requires_grad

    with lib.no_grad():
        flags = [(x * 2).requires_grad, lib.enable_grad()(lambda: (x * 2).requires_grad)()]
    with lib.set_grad_enabled(False), lib.set_grad_enabled(True):
        y = (x * 2).sum()
    with lib.no_grad():
        y.backward()
        flags.append(lib.is_grad_enabled())
    return flags, [(each, lib.is_grad_enabled()) for each in generate()], x.grad


@like_pytorch
def test_freezing_a_leaf_after_the_forward_pass(lib):
    a, b = leaf(lib, 2), leaf(lib, 2, seed=1)
    y = (a * b).sum()
    a.requires_grad_(False)
    y.backward()
    return a.grad, b.grad


@like_pytorch
def test_walking_the_graph(lib):
    x = leaf(lib, 2)
    node = (x.exp() * x).grad_fn
    (first, _), (second, _) = node.next_functions
    return node.name(), first.name(), second.variable is x, second == first.next_functions[0][0]


@like_pytorch
def test_variable(lib):
    data = noise(lib, 2)
    x = lib.autograd.Variable(data, requires_grad=True)
    data.add_(1)
    again = lib.autograd.Variable(x * 2)
    return (
        x,
        x.is_leaf,
        data.requires_grad,
        again.requires_grad,
        isinstance(x, lib.autograd.Variable),
    )


@pytest.mark.parametrize(
    "source",
    [
        "x(2).sum().backward()",
        "(w * 2).backward()",
        "(w * 2).backward(x(3))",
        "(w * 2).backward([1.0, 1.0])",
        "w.sum().backward(inputs=[])",
        "lib.autograd.grad(w.sum(), x(2))",
        "lib.autograd.grad([w.sum(), w.sum()], w, [None])",
        "lib.autograd.grad(w.sum(), w, allow_unused=False, materialize_grads=True)",
        "lib.autograd.Variable([1.0])",
        "(w * 2).requires_grad_(False)",
        "w.requires_grad_(1)",
        "lib.ones(2, dtype=lib.int64).requires_grad_()",
        "x(2).register_hook(print)",
        "x(2).retain_grad()",
        "(w * 2).register_post_accumulate_grad_hook(print)",
        "(w.register_hook(lambda g: g[:1]), w.sum().backward())",
        "(w.register_hook(lambda g: g.double()), w.sum().backward())",
        "setattr(w, 'grad', x(3))",
        "setattr(w, 'grad', w)",
        "setattr(w, 'grad', 1.0)",
    ],
)
def test_error_type(source):
    assert_same_error(f"(lambda w: {source})(x(2).requires_grad_())")


def test_reading_the_grad_of_a_result_warns():
    with pytest.warns(UserWarning, match="retain_grad"):
        assert (leaf(rushlight, 2) * 2).grad is None


def test_anomaly_mode_names_the_line_behind_a_nan():
    x = rushlight.zeros(2, requires_grad=True)
    with rushlight.autograd.detect_anomaly():
        y = x.sqrt() * 0
        with (
            pytest.warns(UserWarning, match=r"y = x\.sqrt\(\) \* 0"),
            pytest.raises(RuntimeError, match=r"SqrtBackward0.*nan"),
        ):
            y.sum().backward(retain_graph=True)
    with rushlight.autograd.set_detect_anomaly(True, check_nan=False):
        y.sum().backward()
    assert x.grad.isnan().all() and not rushlight.is_anomaly_enabled()


def test_threads_have_their_own_mode_and_graphs():
    found = []

    def work():
        x = leaf(rushlight, 3)
        (x * 3).sum().backward()
        found.append(x.grad.tolist())

    with rushlight.no_grad():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert found == [[3.0] * 3]


class _Exp(rushlight.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[1]


def _retained(x):
    y = x.exp()
    y.retain_grad()
    return y


def _written_through_a_view(x):
    y = x * 1
    y[1:].exp_()
    return y


def _checkpointed(x):
    return rushlight.utils.checkpoint.checkpoint(lambda x: x.sin().exp(), x)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    "function", [rushlight.exp, _Exp.apply, _retained, _written_through_a_view, _checkpointed]
)
def test_memory_is_freed_without_the_garbage_collector(function, backward):
    function(leaf(rushlight, 3)).sum().backward()  # making a plan may leave cycles
    gc.disable()
    try:
        middle = leaf(rushlight, 3) * 2
        result = function(middle)
        loss = result.square().sum()
        storages = [weakref.ref(each._storage) for each in (middle, result)]
        del middle, result
        if backward:
            loss.backward()
        else:
            del loss
        assert [each() for each in storages] == [None, None]
    finally:
        gc.enable()


def test_a_long_chain_needs_no_recursion():
    x = y = rushlight.ones(1, requires_grad=True)
    for _ in range(5000):
        y = y + 1
    assert rushlight.autograd.grad(y, x)[0].item() == 1
