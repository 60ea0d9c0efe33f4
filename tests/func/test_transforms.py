"""Each program runs on `rushlight.func`, eager and compiled, and on `torch.func`."""

import collections
import importlib

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight import func

PROGRAMS = []
program = PROGRAMS.append


def draw(fw, *shape, seed=0):
    return fw.tensor(np.random.default_rng([seed, *shape]).uniform(-1, 1, shape))


def wavy(w, x):
    return (w @ x).tanh().square().sum()


def filled(fw, model):
    model = model.double()
    with fw.no_grad():
        for seed, each in enumerate(model.parameters()):
            each.copy_(draw(fw, *each.shape, seed=seed))
    return model


def per_sample(fw, tf, model, x):
    model = filled(fw, model)

    def loss(params, x, y):
        out = tf.functional_call(model, params, (x[None],))
        out = out[0] if isinstance(out, tuple) else out
        return fw.nn.functional.cross_entropy(out.flatten(1), y[None])

    params = {name: each.detach() for name, each in model.named_parameters()}
    y = fw.arange(len(x)) % 2
    if fw is torch and isinstance(model, torch.nn.RNNBase):  # it has no batching rule for these
        found = [tf.grad(loss)(params, *each) for each in zip(x, y, strict=True)]
        return {name: fw.stack([each[name] for each in found]) for name in params}
    return tf.vmap(tf.grad(loss), (None, 0, 0))(params, x, y)


def cube(fw):
    class Cube(fw.autograd.Function):
        """Its derivative is wrong on purpose, so that a transform that bypasses it shows."""

        generate_vmap_rule = True
        forward = staticmethod(lambda x, scale: x**3 * scale)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0], output)

        @staticmethod
        def backward(ctx, grad):
            x, out = ctx.saved_tensors
            return grad * out * 5, (grad * x).sum()

    return lambda x, scale: Cube.apply(x, scale).sin().sum()


@program
def containers(fw, tf):
    pair = collections.namedtuple("pair", "a b")

    def f(tree, scale, unused):
        return (tree["w"] @ tree["x"][0] * tree["x"][1].a).sum() * scale, {"aux": tree["w"] * 2}

    tree = {"w": draw(fw, 2, 3), "x": [draw(fw, 3), pair(draw(fw), draw(fw, 2))]}
    return [
        transform(f, (0, -1), has_aux=True)(tree, 2.0, draw(fw, 2))
        for transform in (tf.grad, tf.grad_and_value)
    ]


@program
def nested_gradients_keep_their_variables_apart(fw, tf):
    x = draw(fw)
    return tf.grad(lambda x: x * tf.grad(lambda y: (x + y).sin() * x)(x))(x)


@program
def gradients_under_no_grad(fw, tf):
    def f(x):
        with fw.no_grad():
            constant = x * x
        return (x * constant + x.detach()).sum()

    with fw.no_grad():
        return tf.grad(f)(draw(fw, 3)), tf.vmap(tf.grad(f))(draw(fw, 2, 3))


@program
def backward_through_transforms(fw, tf):
    w, x = draw(fw, 2, 3).requires_grad_(), draw(fw, 4, 3).requires_grad_()
    total = tf.vmap(wavy, (None, 0))(w, x).square().sum() + tf.grad(wavy)(w, x[0]).exp().sum()
    total = total + tf.vmap(tf.grad(lambda x: wavy(w, x)))(x).square().sum()
    total = total + tf.jvp(wavy, (w, x[1]), (w * 2, x[2]))[1] + tf.hessian(wavy)(w, x[3]).sum()
    total.backward()
    return total, w.grad, x.grad


@program
def products_with_vectors(fw, tf):
    def f(w, x):
        return {"y": (w @ x).softmax(0), "z": (x * x, fw.ones(2, dtype=x.dtype))}, w.sum()

    w, x = draw(fw, 2, 3), draw(fw, 3)
    value, pull_back, aux = tf.vjp(f, w, x, has_aux=True)
    pushed = tf.jvp(f, (w, x), (w.cos(), x.cos()), has_aux=True)
    return value, aux, pull_back(value), pull_back(pushed[1]), pushed


@program
def jacobians(fw, tf):
    def f(w, x):
        return (w @ x).sin(), {"s": x.prod(), "v": w.t()[1:]}

    w, x = draw(fw, 2, 3), draw(fw, 3)
    return [
        tf.jacrev(f, (0, 1))(w, x),
        tf.jacrev(f, 1, chunk_size=3)(w, x),
        tf.jacfwd(f, (1, 0))(w, x),
        tf.jacrev(f, has_aux=True)(w, x),
        tf.jacfwd(f, has_aux=True)(w, x),
        tf.hessian(wavy, (0, 1))(w, x),
        tf.jacfwd(tf.jacfwd(wavy))(w, x),
        tf.jacrev(tf.jacfwd(wavy, 1))(w, x),
    ]


@program
def batches_of_derivatives(fw, tf):
    w, x = draw(fw, 2, 3), draw(fw, 4, 3)
    transforms = tf.grad, tf.grad_and_value, tf.jacrev, tf.jacfwd, tf.hessian
    found = [tf.vmap(each(wavy), (None, 0))(w, x) for each in transforms]
    return found, tf.vmap(lambda v: tf.jvp(lambda x: (w @ x).exp(), (x[0],), (v,)))(x)


@program
def derivatives_of_batches_of_derivatives(fw, tf):
    def adapted(w, x):
        return wavy(w - 0.1 * tf.grad(wavy)(w, x), x.flip(0))

    def over_tasks(w, x):
        return tf.vmap(adapted, (None, 0))(w, x).mean()

    w, x = draw(fw, 2, 3), draw(fw, 5, 4, 3)
    return tf.grad(over_tasks, (0, 1))(w, x[0]), tf.vmap(tf.grad(over_tasks), (None, 0))(w, x)


@program
def dimensions(fw, tf):
    def f(tree, shift, scale=1):
        return tree["a"].reshape(-1).cumsum(0) * scale + tree["b"], (shift * 2, shift)

    tree, shift = {"a": draw(fw, 2, 5, 3), "b": draw(fw, 6, 5)}, draw(fw, 2)
    in_dims = {"a": 1, "b": -1}, None
    return [
        tf.vmap(f, in_dims, (-1, (0, None)))(tree, shift, scale=3),
        tf.vmap(f, in_dims, (1, 0), chunk_size=2)(tree, shift),
        tf.vmap(tf.vmap(fw.mul, (None, 0)), (0, None), (1,))(shift, tree["b"]),
    ]


@program
def operations_that_ask_whether_they_will_be_differentiated(fw, tf):
    def f(x):
        return fw.nn.functional.max_pool1d(fw.nn.functional.relu6(x), 2).sum()

    x = (draw(fw, 3, 2, 6) * 8).round()
    x = x + (x % 6 != 0) * draw(fw, 6) / 4
    return tf.grad(lambda x: tf.vmap(f)(x).square().sum())(x)


@program
def extremes_and_scatters_of_single_examples(fw, tf):
    def f(w, x):
        return w.index_add(0, fw.tensor([2, 0, 2]), x).max() * x[0].amax()

    w, x = draw(fw, 3), draw(fw, 4, 3)
    inside = tf.vmap(tf.grad(f, (0, 1)), (None, 0))(w, x), tf.vmap(tf.grad(f), (0, None))(x, w)
    return inside, tf.grad(lambda x: tf.vmap(f, (None, 0))(w, x).sum())(x)


@program
def nothing_to_map(fw, tf):
    w, x = draw(fw, 2, 3), draw(fw, 0, 3)
    return tf.vmap(tf.grad(wavy), (None, 0))(w, x), tf.jacrev(lambda w: x @ w.t())(w)


@program
def scalars_promote_as_scalars(fw, tf):
    wide, narrow = draw(fw, 3), draw(fw, 3, 2).float()
    mapped = tf.vmap(lambda a, b: (b * 2.5, b.sum() * wide[0], fw.where(a > 0, 1.0, 0)))
    return mapped(wide, narrow)


@program
def writes_and_views(fw, tf):
    def f(x, w):
        y = x * w
        row = y[0]
        y[:, 1] = x[:, 0].exp()
        y.t()[2].mul_(w[0]).relu_()
        z = x.new_zeros(4)
        z[fw.tensor([0, 2])] += row[:2]
        return (z * y.sum()).sum() + row.prod()

    x, w = draw(fw, 4, 2, 3), draw(fw, 3)
    return [
        tf.vmap(tf.grad(f, (0, 1)), (0, None))(x, w),
        tf.grad(lambda x, w: tf.vmap(f, (0, None))(x, w).sum(), (0, 1))(x, w),
        tf.hessian(f)(x[0], w),
    ]


@program
def custom_functions(fw, tf):
    f, x, scale = cube(fw), draw(fw, 4, 2, 3), draw(fw)
    slopes = tf.vmap(tf.grad(f, (0, 1)), (0, None))
    twice = tf.vmap(tf.vmap(f, (0, None)), (0, None))
    return [
        slopes(x, scale),
        tf.grad(lambda x, scale: twice(x, scale).exp().sum(), (0, 1))(x, scale),
        tf.jacrev(tf.vmap(f, (0, None)), (0, 1))(x, scale),
        tf.jacrev(f)(x[0], scale),
    ]


@program
def per_sample_gradients_of_an_mlp(fw, tf):
    nn = fw.nn
    model = nn.Sequential(nn.Linear(5, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 3))
    return per_sample(fw, tf, model, draw(fw, 6, 5))


@program
def per_sample_gradients_of_a_cnn(fw, tf):
    nn = fw.nn
    layers = nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers, nn.Conv2d(4, 3, 2, stride=2), nn.Flatten(), nn.Linear(12, 3))
    return per_sample(fw, tf, model, draw(fw, 3, 2, 8, 8))


@program
def per_sample_gradients_of_a_transformer(fw, tf):
    block = fw.nn.TransformerEncoderLayer(4, 2, 6, dropout=0, batch_first=True)
    model = fw.nn.Sequential(fw.nn.Embedding(7, 4), block)
    return per_sample(fw, tf, model, fw.arange(15).view(3, 5) * 3 % 7)


@program
def ensembles(fw, tf):
    models = [filled(fw, fw.nn.Sequential(fw.nn.Linear(3, 2), fw.nn.BatchNorm1d(2))) for _ in "ab"]
    models[1][0].weight.data.mul_(-2)
    params, buffers = tf.stack_module_state(models)
    run = tf.vmap(lambda *state: tf.functional_call(models[0], state, draw(fw, 4, 3), strict=True))
    out = run(params, buffers)
    out.exp().sum().backward()
    return out, buffers, params["0.weight"].grad, models[0][1].running_mean


@program
def tied_weights(fw, tf):
    model = filled(fw, fw.nn.Sequential(fw.nn.Linear(2, 2), fw.nn.Linear(2, 2)))
    model[1].weight = model[0].weight
    given, x = {"0.weight": draw(fw, 2, 2, seed=9)}, draw(fw, 2)
    return [tf.functional_call(model, given, x, tie_weights=tie) for tie in (True, False)], model(x)


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert (ours.dtype.name, ours.shape) == (str(theirs.dtype)[6:], tuple(theirs.shape))
        assert ours.requires_grad == theirs.requires_grad
        tolerance = 1e-9 if theirs.dtype is torch.float64 else 1e-6
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach(), tolerance, tolerance)
        return
    assert type(ours).__name__ == type(theirs).__name__ and len(ours) == len(theirs)
    for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
        assert_same(ours[key], theirs[key])


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore::DeprecationWarning")
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("run", PROGRAMS, ids=lambda each: each.__name__)
def test_matches_pytorch(run, compiled):
    expected = run(torch, importlib.import_module("torch.func"))
    assert_same(rl.compile(run, disable=not compiled)(rl, func), expected)


def test_forward_mode_refuses_a_backward_that_it_cannot_differentiate():
    class Opaque(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: rl.tensor(grad.detach().numpy() * 2))

    with pytest.raises(RuntimeError, match="OpaqueBackward"):
        func.jvp(Opaque.apply, (rl.ones(2),), (rl.ones(2),))


def test_autocast_reaches_into_a_batch():
    def loss(w, x):
        with rl.autocast("cpu", dtype=rl.bfloat16):
            out = rl.nn.functional.linear(x, w)
        assert out.dtype is rl.bfloat16
        return out.float().square().sum()

    w, x = draw(rl, 2, 4).float(), draw(rl, 3, 4).float()
    expected = rl.stack([func.grad(loss)(w, each) for each in x])
    rl.testing.assert_close(func.vmap(func.grad(loss), (None, 0))(w, x), expected)


@pytest.mark.parametrize(
    "source",
    [
        "tf.grad(fw.sin)(x)",
        "tf.grad(lambda x: (x.sum(), x))(x)",
        "tf.grad(fw.sum, has_aux=True)(x)",
        "tf.grad(fw.sum, 1)(x)",
        "tf.grad(fw.dot, (0, 0))(x[0], x[1])",
        "tf.grad(fw.sum)(x.long())",
        "tf.grad(lambda scale: (x * scale).sum())(2.0)",
        "tf.vjp(fw.sin, x)[1]((x,))",
        "tf.vjp(fw.sin, x)[1](x[0])",
        "tf.vjp(fw.argmax, x)",
        "tf.jvp(fw.sin, x, x)",
        "tf.jvp(fw.sin, (x,), (x[0],))",
        "tf.jvp(lambda _: fw.ones(2), (x,), (x,), strict=True)",
        "tf.jacrev(fw.sin, chunk_size=0)(x)",
        "tf.jacfwd(lambda x: x * fw.rand(3))(x)",
        "tf.vmap(fw.add)(x, x.t())",
        "tf.vmap(fw.add)(x, 1)",
        "tf.vmap(fw.add, (0,))(x, x)",
        "tf.vmap(fw.sin, 2)(x)",
        "tf.vmap(fw.sin, (None,))(x)",
        "tf.vmap(fw.sin, [0])(x)",
        "tf.vmap(fw.sin, 0, 2)(x)",
        "tf.vmap(fw.sin, 0, None)(x)",
        "tf.vmap(fw.sin, 0, (0, 0))(x)",
        "tf.vmap(fw.sin, randomness='yes')(x)",
        "tf.vmap(lambda x: 1)(x)",
        "tf.vmap(lambda x: x.numpy())(x)",
        "tf.vmap(lambda x: x.sum().item())(x)",
        "tf.vmap(lambda x: x if x.sum() > 0 else -x)(x)",
        "tf.vmap(lambda x: x[x > 0])(x)",
        "tf.vmap(lambda x: fw.zeros(3).add_(x))(x)",
        "tf.vmap(lambda x: x.sum().backward())(x.requires_grad_())",
        "tf.vmap(fw.nn.BatchNorm1d(1))(x[..., None])",
        "tf.functional_call(fw.nn.Linear(3, 2), {'weight': x}, x, strict=True)",
        "tf.functional_call(fw.nn.Linear(3, 2), ({'weight': x}, {'weight': x}), x)",
        "tf.functional_call(fw.nn.Linear(3, 2), {'weight': 1}, x)",
        "tf.stack_module_state([fw.nn.Linear(1, 1), fw.nn.Linear(1, 1).eval()])",
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_bad_input_raises_as_in_pytorch(source):
    with pytest.raises((RuntimeError, ValueError, TypeError, IndexError)) as theirs:
        eval(source, {"fw": torch, "tf": torch.func, "x": torch.ones(2, 3)})
    with pytest.raises(theirs.type, match=r".{30}"):
        eval(source, {"fw": rl, "tf": func, "x": rl.ones(2, 3)})
