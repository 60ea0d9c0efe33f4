"""An imported model as a module: its state, its modes, its calls, and `compile`."""

import copy
import pickle
import warnings

import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnx_exchange.small_models import assert_like_the_runtime, floats, parsed

import rushlight
from rushlight.onnx import load


def programs(compiled):
    return int(rushlight.compiler.explain(compiled).split()[1])


def names(pairs):
    return {name for name, _ in pairs}


def from_pytorch(model, x, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(model, (x,), path, dynamo=False, **axes, **options)
    return load(path)


@pytest.mark.parametrize("opset", [11, 17])
def test_training_goes_on_as_in_pytorch(tmp_path, opset):
    """A fresh batch norm's weight equals its variance, and the file stores them once."""
    torch.manual_seed(0)
    nn, x = torch.nn, floats(6, 2, 5, 5)
    theirs = nn.Sequential(
        nn.BatchNorm2d(2),
        nn.Conv2d(2, 4, 3, padding=1),
        nn.PReLU(),
        nn.BatchNorm2d(4, momentum=0.3),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.Flatten(),
        nn.LayerNorm(36),
        nn.GELU(),
        nn.Linear(36, 1),
    )
    settings = {"opset_version": opset, "do_constant_folding": False}
    ours = from_pytorch(theirs.eval(), torch.tensor(x[:2]), tmp_path / "m.onnx", **settings)
    assert not ours.training and names(ours.named_parameters()) == names(theirs.named_parameters())
    for library, model in ((torch, theirs), (rushlight, rushlight.compile(ours))):
        optimizer = library.optim.SGD(model.train().parameters(), 0.02)
        for _ in range(3):
            optimizer.zero_grad()
            (model(library.tensor(x)) - 1).square().mean().backward()
            optimizer.step()
    state = {k: v for k, v in theirs.state_dict().items() if "num_batches" not in k}
    assert ours.state_dict().keys() == state.keys()
    for name, value in ours.state_dict().items():
        np.testing.assert_allclose(value.numpy(), state[name], atol=1e-5, err_msg=name)
    expected = theirs.eval()(torch.tensor(x)).detach()
    np.testing.assert_allclose(ours.eval()(x).detach().numpy(), expected, atol=1e-4)


ROLES = """g (float[N, 1, 2, 2] x) => (y, z) {
    big = Resize(x, , scales)
    shape = Shape(x)
    real = Cast <to = 1> (shape)
    grown = Mul(real, growth)
    sizes = Cast <to = 7> (grown)
    also = Resize(x, , , sizes)
    both = Add(big, also)
    masked = Add(both, mask)
    scaled = Mul(masked, temperature)
    head = MatMul(scaled, w)
    y = Add(head, b)
    z = Greater(x, limits)
}"""


def with_roles():
    doubling = np.array([1, 1, 2, 2], np.float32)
    return parsed(
        ROLES,
        scales=doubling,
        growth=doubling,
        mask=np.array([0, 0, 0, -np.inf], np.float32),
        temperature=np.float32(2),
        w=floats(4, 1),
        b=floats(1),
        limits=floats(2),
        unused=floats(5),
    )


def test_only_weights_are_parameters():
    module = load(with_roles())
    assert names(module.named_parameters()) == {"w", "b"}
    assert module.state_dict().keys() == {"w", "b", "mask", "limits"}
    assert_like_the_runtime(with_roles(), floats(3, 1, 2, 2))
    chosen = load(with_roles(), trainable=["temperature"])
    assert names(chosen.named_parameters()) == {"w", "b", "temperature"}
    with pytest.raises(ValueError, match=r"no floating-point tensors named \['heat'\]"):
        load(with_roles(), trainable=["heat"])


def test_constant_nodes_are_weights_only_where_there_are_no_others():
    text = "g (float[2] x) => (y) { c = Constant <value = float[2] {1, 2}> () y = Sum(x, c, %s) }"
    assert names(load(parsed(text % "x")).named_parameters()) == {"c"}
    assert names(load(parsed(text % "w", w=floats(2))).named_parameters()) == {"w"}


def test_a_weight_looks_as_it_does_in_the_file(tmp_path):
    model = parsed("g (float[N, 3] x) => (y) { y = MatMul(x, w) }", w=floats(3, 5))
    module = rushlight.compile(load(model))
    assert_like_the_runtime(model, floats(2, 3), module=module)
    for suffix in ("pt", "safetensors"):
        rushlight.save(load(model).state_dict(), tmp_path / f"state.{suffix}")
        assert (rushlight.load(tmp_path / f"state.{suffix}")["w"].numpy() == floats(3, 5)).all()
    assert module.w.is_contiguous() and module.w.view(-1).tolist() == floats(3, 5).ravel().tolist()
    assert_like_the_runtime(model, floats(2, 3), module=module)


def test_any_names_can_hold_state():
    given = ["a.b", "a", "a.b.c", "training", "forward.x", ".", "/x:0", "a_"]
    quoted = ", ".join(f'"{name}"' for name in given)
    weights = {name: floats(2, seed=at) for at, name in enumerate(given)}
    model = parsed(f"g (float[2] self) => (y) {{ y = Sum(self, {quoted}) }}", **weights)
    module = load(model)
    assert len(module.state_dict()) == len(given) and module.training is False
    expected = sum(weights.values(), floats(2))
    np.testing.assert_allclose(module(self=floats(2)).detach(), expected, 1e-5)


def test_state_is_saved_copied_and_replaced(tmp_path):
    module, x = load(with_roles()), floats(3, 1, 2, 2)
    module.mask.zero_()
    expected = module(x)[0]
    rushlight.save(module.state_dict(), tmp_path / "state.pt")
    others = [copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    for assign in (False, True):
        others.append(load(with_roles()))
        others[-1].load_state_dict(rushlight.load(tmp_path / "state.pt"), assign=assign)
    swapped = rushlight.func.functional_call(module, {"b": module.b + 1}, (x,))[0]
    rushlight.testing.assert_close(swapped, expected + 1)
    module.w.data.zero_()
    assert all(rushlight.equal(each(x)[0], expected) for each in others)


@pytest.mark.parametrize("of", [rushlight.float64, rushlight.bfloat16])
def test_constants_and_casts_follow_a_conversion(of):
    text = """g (float[2, 2] x, bool[2] hidden) => (y) {
        fill = Constant <value = float[1] {-3.4028235e38}> ()
        ones = Cast <to = 1> (hidden)
        mask = Mul(ones, fill)
        scores = Add(x, mask)
        weights = Softmax(scores)
        y = MatMul(weights, w)
    }"""
    module, x = load(parsed(text, w=floats(2, 2))), rushlight.ones(2, 2)
    hidden = np.array([False, True])
    with rushlight.autocast("cpu", rushlight.bfloat16):
        assert module(x, hidden).dtype is rushlight.bfloat16
    assert rushlight.equal(module.to(of)(x.to(of), hidden), module.w[:1].expand(2, 2))


@pytest.mark.parametrize("of", [rushlight.float16, rushlight.bfloat16])
def test_the_largest_float32_still_bounds_a_narrower_type(of):
    text = "g (float[2] x) => (y) { y = Clip(x, low, high) }"
    limit = np.finfo(np.float32).max
    module = load(parsed(text, low=-limit, high=limit)).to(of)
    assert module(rushlight.ones(2, dtype=of)).tolist() == [1, 1]


def test_inputs_are_checked():
    module = load(parsed("g (float[N, 3] a, float[3] b) => (y, z) { y = Sub(a, b) z = Neg(b) }"))
    a, b = rushlight.ones(2, 3), rushlight.zeros(3)
    assert (module.input_names, module.output_names) == (("a", "b"), ("y", "z"))
    assert "input a: float32[N, 3]" in repr(module)
    assert rushlight.equal(module(b=b, a=a)[0], a) and rushlight.equal(module(a, b=b)[0], a)
    for args, kwargs in [((a,), {}), ((a, b, b), {}), ((a, b), {"a": a}), ((a, b), {"c": a})]:
        with pytest.raises(TypeError, match=r"takes the inputs \['a', 'b'\]"):
            module(*args, **kwargs)
    with pytest.raises(TypeError, match=r"takes b: float32\[3\], but got list"):
        module(a, [0.0] * 3)
    with pytest.raises(RuntimeError, match=r"'a' must be rushlight\.float32"):
        module(a.double(), b)
    with pytest.raises(RuntimeError, match=r"b: float32\[3\], but got the shape \[1\]"):
        module(a, b[:1])


def test_writing_to_an_output_changes_no_constant():
    text = """g (float[2] x, bool c) => (s, y, z) {
        s = Shape(x)
        k = Constant <value = int64[2] {1, 2}> ()
        y = If (c) <
            then_branch = t () => (a) { a = Identity(k) },
            else_branch = e () => (b) { b = Neg(k) }
        >
        z = Transpose(y)
    }"""
    module = load(parsed(text))
    for _ in range(2):
        outputs = module(floats(2), np.True_)
        assert [each.tolist() for each in outputs] == [[2], [1, 2], [1, 2]]
        for each in outputs:
            each.zero_()


def dropping(first, second):
    text = "g (float[N] x) => (y, z) { y = Dropout(x, ratio, a) z = Dropout(x, ratio, b) }"
    return load(parsed(text, ratio=np.float32(0.5), a=first, b=second))


def test_modes():
    def drops(module):
        return [set(each.tolist()) == {0, 2} for each in module(rushlight.ones(99))]

    for_inference, for_training = dropping(False, False), dropping(True, False)
    assert not for_inference.training and for_training.training
    assert drops(for_inference) == [False, False] and drops(for_inference.train()) == [True, True]
    assert drops(for_training) == [True, False] and drops(for_training.eval()) == [False, False]


def test_shared_statistics_are_tracked_apart():
    text = """g (float[N, 2] x) => (z) {
        y = BatchNormalization(x, ones, zeros, zeros, ones)
        z = BatchNormalization(y, ones, zeros, zeros, ones)
    }"""
    module = load(parsed(text, ones=np.ones(2, np.float32), zeros=np.zeros(2, np.float32)))
    module.train()(floats(8, 2) + 5)
    assert module.ones.tolist() == [1, 1] and module.zeros.tolist() == [0, 0]
    means = [each.numpy() for name, each in module.named_buffers() if "zeros" in name]
    np.testing.assert_allclose(means, [(floats(8, 2) + 5).mean(0) / 10, [0, 0]], atol=1e-6)


LOOP = """g (float[T, 3] x) => (float[3] last, float[T, 3] all) {
    count = Shape <end = 1> (x)
    turns = Squeeze(count)
    start = Constant <value = float[3] {0, 0, 0}> ()
    yes = Constant <value = bool {1}> ()
    last, all = Loop (turns, yes, start) <body = b (int64 i, bool on, float[3] h)
            => (bool more, float[3] new, float[3] row) {
        two = Constant <value = int64 {2}> ()
        more = Less(i, two)
        item = Gather(x, i)
        odd = Mod(i, two)
        is_odd = Cast <to = 9> (odd)
        mixed = If (is_odd) <
            then_branch = t () => (float[3] r) { r = MatMul(h, w) },
            else_branch = e () => (float[3] r) <float[3] own = {1, 2, 3}> { r = Mul(h, own) }
        >
        new = Add(mixed, item)
        row = Tanh(new)
    }>
}"""


@pytest.mark.parametrize("limits", ["turns, yes", "turns, "])
def test_loops_and_branches_on_shapes_make_one_tape_and_have_gradients(limits):
    model, x = parsed(LOOP.replace("turns, yes", limits), w=floats(3, 3)), floats(5, 3)
    module = rushlight.compile(load(model))
    assert_like_the_runtime(model, x, module=module)
    assert programs(module) == 1
    module(x)[0].sum().backward()
    np.testing.assert_allclose(module.w.grad, np.outer(x[0], [1, 2, 3]), 1e-6)
    np.testing.assert_allclose(module.own.grad, x[0] @ floats(3, 3) + x[1], 1e-5)
    assert module(x[:0])[1].shape == (0, 3)


@pytest.mark.parametrize(
    ("axes", "power", "outputs", "joined"),
    [(-1, 2, "y", True), (0, 2, "y", False), (-1, 4, "y", False), (-1, 2, "y, unit", False)],
)
def test_only_a_whole_layer_is_joined(axes, power, outputs, joined):
    text = f"""g (float[4, 4] x) => ({outputs}) {{
        mean = ReduceMean(x, axes) centred = Sub(x, mean) square = Pow(centred, power)
        var = ReduceMean(square, axes) safe = Add(eps, var) spread = Sqrt(safe)
        unit = Div(centred, spread) scaled = Mul(w, unit) y = Add(scaled, b)
    }}"""
    numbers = {"axes": [axes], "power": np.float32(power), "eps": np.float32(0.1)}
    model = parsed(text, w=floats(4), b=floats(4, 1), **numbers)
    module = rushlight.compile(load(model))
    assert_like_the_runtime(model, floats(4, 4), module=module)
    assert ("layer_norm" in rushlight.compiler.explain(module)) == joined


def test_minilm_matches_the_runtime_and_is_fine_tuned():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model, draw = load(path), np.random.default_rng(0)
    weights = {each.name for each in onnx.load(path).graph.initializer if each.data_type == 1}
    assert names(model.named_parameters()) == weights

    def batch(*shape):
        ids, mask = draw.integers(1000, 30000, shape), np.ones(shape, np.int64)
        mask[0, -2:] = 0
        return ids, mask, np.zeros_like(ids)

    compiled = rushlight.compile(model)
    with rushlight.no_grad():
        assert_like_the_runtime(path, *batch(1, 5), module=model)
        assert_like_the_runtime(path, *batch(4, 8), module=compiled)
    assert programs(compiled) == 1

    inputs, labels = batch(4, 8), rushlight.tensor([0, 1, 2, 3])
    optimizer, losses = rushlight.optim.AdamW(model.train().parameters(), 5e-5), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = rushlight.nn.functional.cross_entropy(5 * model(*inputs).mean(1)[:, :4], labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert all(each.grad is not None for each in model.parameters())
    assert losses[-1] < losses[0] / 2


def test_trainable_names_that_could_have_no_effect_are_refused():
    model = parsed("g (float[2] x) => (y) { y = Mul(x, w) }", w=floats(2), spare=floats(2))
    with pytest.raises(ValueError, match=r"uses no floating-point tensors named \['spare'\]"):
        load(model, trainable=["spare"])
    with pytest.raises(TypeError, match="list of names"):
        load(model, trainable="w")
