"""The arguments of `export`, its effect on the model, writes in place, and files."""

import dataclasses
import functools
import io
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from cuda import machine
from onnx_exchange.exported import Exported, session_for

import rushlight as rl
from rushlight import nn
from rushlight.onnx import ExportError, TrainingMode, export
from rushlight.onnx._export import program


def through_views(x):
    y = x.clone()
    row, column, earlier = y[1], y.t()[2], y * 1
    row.add_(10)
    column.mul_(-2)
    y.diagonal().zero_()
    y.view(-1)[1::5] = 7
    y.detach()[:, :2].relu_()
    y.data[0, 0] += row.sum()
    y[rl.tensor([2, 0]), rl.tensor([1, 3])] = column[:2]
    y[y > 8] = 8
    row.unsqueeze_(0)
    return y, row, column, earlier


def overlapping(x):
    x[1:] = x[:-1] * 2
    x[:, :3] += x[:, :3].t()
    return x


def with_a_literal(x):
    total = rl.tensor([1.0, 2.0, 3.0, 4.0])
    before = x * total
    total[1:] += x[0, 1:]
    return before, total


def with_known_values(x):
    steps = rl.arange(4) * 2
    chosen = x[:, steps > 2] * int(steps.sum())
    steps.numpy()[0] = 9
    return chosen, x + steps


class Rounded(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.round()


def mapped(x):
    return rl.func.vmap(lambda row: (row.softmax(0) * x[0]).cumsum(0) + x.t()[0].sum())(x)


@pytest.mark.parametrize(
    "function",
    [through_views, overlapping, with_a_literal, with_known_values, Rounded.apply, mapped],
)
def test_writes_and_views_are_followed(function):
    example = rl.ones(3, 4)
    exported = Exported(function, example)
    assert example.tolist() == [[1] * 4] * 3
    exported.assert_agrees(rl.randn(3, 4))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * x.sum().item(), "item needs the values"),
        (lambda x: x if x.sum() > 0 else -x, "__bool__ needs the values"),
        (lambda x: x[x > 0], "__getitem__ needs the values"),
        (lambda x: rl.tensor(x.numpy()), "numpy needs the values"),
        (lambda x: x * rl.rand(()).item(), "item needs the values"),
        (lambda x: x * rl.zeros(2, 2).add_(x).tolist()[0][0], "tolist needs the values"),
        (lambda x: rl.from_numpy(np.ones((2, 2), "f")).add_(x), "NumPy or another tensor shares"),
        (lambda x: x.inverse() + x.lgamma(), r"inv \(test_export.py, line \d+\); lgamma"),
        (lambda x: x + rl.randint(5, (2,)), "no ONNX form of random, in integers"),
        (rl.func.grad(lambda x: x.sin().sum()), "derivatives cannot be exported"),
        (lambda x: "text", "returned str"),
    ],
)
def test_what_a_graph_cannot_do_is_refused(function, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        export(function, rl.eye(2), tmp_path / "model.onnx")
    assert not os.listdir(tmp_path)
    assert not rl.onnx.is_in_onnx_export()


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.frozen = nn.BatchNorm1d(3), nn.Dropout(), nn.Dropout().eval()
        self.register_buffer("seen", rl.ones(3))
        self.calls, self.history, self.was_exporting = 0, [], None

    def forward(self, x):
        self.seen += x.sum(0)
        self.calls += 1
        self.history.append(x)
        self.latest = self.norm(x) * self.seen * self.calls
        self.norm.weight.data = self.norm.weight * 2
        return self.latest + rl.onnx.is_in_onnx_export()


@pytest.mark.parametrize("mode", TrainingMode)
def test_the_model_is_left_as_it_was(mode):
    model, x = Stateful(), rl.randn(5, 3)
    before = {name: each.tolist() for name, each in model.state_dict().items()}
    (found,) = Exported(model, x[:2], training=mode, dynamic_shapes=[{0: "n"}])(x)
    assert {name: each.tolist() for name, each in model.state_dict().items()} == before
    assert [each.training for each in model.modules()] == [True, True, True, False]
    assert (model.calls, model.history, hasattr(model, "latest")) == (0, [], False)
    expected = model.train(mode is not TrainingMode.EVAL)(x) + 1
    np.testing.assert_allclose(found, expected.numpy(force=True), 1e-4, 1e-5)


def test_a_cache_that_the_export_fills_can_be_used_afterwards():
    ramp = functools.cache(lambda count: rl.arange(count).float()[1:] * 2)
    export(lambda x: x[1:] + ramp(len(x)), rl.zeros(3))
    assert (ramp(3) + 1).tolist() == [3, 5]


@dataclasses.dataclass
class Scores:
    total: rl.Tensor
    parts: dict


def test_arguments_and_results_may_be_nested():
    def function(pair, power, *, weights):
        return Scores(pair[0] ** power + pair[1] * weights["w"], {"none": None, "same": pair[0]})

    x, y, w = rl.randn(3, 2)
    options = {"input_names": ["x", "y"], "output_names": ["total"]}
    for given in (
        Exported(function, [x, x], 2, kwargs={"weights": {"w": x}}, **options),
        Exported(function, [x, x], 2, {"weights": {"w": x}}, **options),
    ):
        graph = given.proto.graph
        assert [each.name for each in (*graph.input, *graph.output)] == [
            *["x", "y", "input_2", "total", "output_1"]
        ]
        np.testing.assert_allclose(given(x, y, w), [(x**2 + y * w).numpy(), x.numpy()], 1e-6)


def test_weights_can_be_inputs():
    model, x = nn.Linear(3, 2), rl.randn(4, 3)
    bare = Exported(model, x, export_params=False)
    assert not bare.proto.graph.initializer
    weight, bias = rl.randn(2, 3), rl.randn(2)
    np.testing.assert_allclose(bare(x, weight, bias)[0], (x @ weight.t() + bias).numpy(), 0, 1e-5)
    graph = Exported(model, x, keep_initializers_as_inputs=True).proto.graph
    assert [each.name for each in (*graph.input, *graph.initializer)] == [
        "input",
        *["weight", "bias"] * 2,
    ]


def test_a_method_is_exported_with_its_module():
    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout())
    exported = Exported(model.forward, rl.ones(1, 3))
    assert exported.kinds == ["Gemm"] and model.training
    assert [each.name for each in exported.proto.graph.initializer] == ["0.weight", "0.bias"]


def test_the_recordings_share_a_large_constant():
    table = rl.from_numpy(np.ones((1000, 1000), np.float32))
    tracemalloc.start()
    try:
        export(lambda x: x @ table, rl.ones(2, 1000), dynamic_shapes=[{0: "n"}])
        assert tracemalloc.get_traced_memory()[1] < 5 * table.nbytes
    finally:
        tracemalloc.stop()


def test_tied_weights_are_stored_once_and_compiled_models_export():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    exported = Exported(rl.compile(model), rl.tensor([1, 2]))
    assert [each.name for each in exported.proto.graph.initializer] == ["0.weight"]
    exported.assert_agrees(rl.tensor([4, 0]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"opset_version": 9}, ValueError, "must be from 11"),
        ({"input_names": ["a", "b"]}, ValueError, "2 input_names for 1"),
        ({"input_names": "a"}, TypeError, "list of names"),
        ({"output_names": ["weight"]}, ValueError, "named 'weight'"),
        ({"dynamic_axes": {"x": [0]}}, ValueError, r"named \['input', 'output'\]"),
        ({"dynamic_axes": {"input": [2]}}, ValueError, "no axis 2"),
        ({"dynamic_axes": {"input": {0: "n", 1: "n"}}}, ValueError, "equally long"),
        ({"dynamic_shapes": {"x": {0: "n"}}}, ValueError, r"keys \['input'\]"),
        ({"dynamic_shapes": [{0: rl.onnx.Dim("n", max=3)}]}, ValueError, "outside"),
        ({"verify": True}, NotImplementedError, "verify"),
        ({"opset": 17}, TypeError, "unexpected keyword"),
        ({"kwargs": {"mask": np.ones(2)}}, TypeError, "ndarray"),
        ({"external_data": True}, ValueError, "needs a path"),
    ],
)
def test_bad_arguments_are_explained(options, error, message):
    with pytest.raises(error, match=message):
        export(nn.Linear(3, 2), rl.zeros(4, 3), io.BytesIO(), **options)


def run_file(path, x):
    onnx.checker.check_model(path, full_check=True)
    return session_for(path).run(None, {"input": x.numpy()})[0]


def test_large_weights_go_to_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "_LARGEST_MESSAGE", 10_000)
    path, x = tmp_path / "model.onnx", rl.randn(2, 70)
    for _ in range(2):
        model = nn.Sequential(nn.Linear(70, 300), nn.Linear(300, 60))
        export(model, x, path)
        assert sorted(os.listdir(tmp_path)) == ["model.onnx", "model.onnx.data"]
        assert path.stat().st_size < 2000
        np.testing.assert_allclose(run_file(path, x), model(x).numpy(force=True), 0, 1e-5)
    with pytest.raises(ValueError, match="external_data"):
        export(model, x, path, external_data=False)


@pytest.mark.parametrize(
    ("external_data", "writes"), [(False, 0), (True, 0), *[(True, n) for n in range(1, 4)]]
)
def test_an_interrupted_export_leaves_a_whole_model(tmp_path, monkeypatch, external_data, writes):
    path, x = tmp_path / "model.onnx", rl.randn(2, 70)
    old, new = nn.Linear(70, 30), nn.Linear(70, 30)
    export(old, x, path, external_data=external_data)
    remaining = iter(range(writes))

    def interrupt(descriptor):
        if next(remaining, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export(new, x, path, external_data=external_data)
    expected = (new if writes >= 2 else old)(x).numpy(force=True)
    np.testing.assert_allclose(run_file(path, x), expected, 0, 1e-5)
    monkeypatch.undo()
    export(new, x, external_data=True).save(path)
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "model.onnx.data"]


def test_a_pytorch_script_exports_under_run(tmp_path):
    (tmp_path / "script.py").write_text(
        "import torch, torch.onnx\n"
        "torch.onnx.export(torch.nn.ReLU(), torch.zeros(1, 2), 'model.onnx', opset_version=13,\n"
        "    do_constant_folding=True, input_names=['input'], dynamic_axes={'input': {0: 'n'}})\n"
    )
    subprocess.run(
        [sys.executable, "-m", "rushlight", "run", "script.py"], cwd=tmp_path, check=True
    )
    x = rl.tensor([[-1.0, 2.0], [3.0, -4.0]])
    assert run_file(tmp_path / "model.onnx", x).tolist() == [[0, 2], [3, 0]]


class Placed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.memory = nn.Conv1d(2, 3, 1), nn.GRU(4, 4)
        self.norm = nn.LayerNorm(4)

    def forward(self, x):
        device = self.conv.weight.device
        ramp = rl.arange(4, device=device)
        x = self.conv(x.to(device)) + ramp * int(ramp.sum()) + rl.tensor([1.0], device=device)
        return self.norm(self.memory(x / 9)[0]).cpu()


def test_a_model_on_a_gpu_gives_the_same_graph():
    model, x, options = Placed(), rl.randn(5, 2, 4), {"dynamic_shapes": [{0: "n"}]}
    expected = Exported(model, x, **options)
    expected.assert_agrees(x)
    with machine.present():
        assert Exported(model.cuda(), x.cuda(), **options).proto == expected.proto
