"""Whole models give their own results in onnxruntime, at sizes other than the example's."""

import runpy
from pathlib import Path

import pytest
from onnx_exchange.exported import Exported

import rushlight as rl
from rushlight import nn
from rushlight.vision import models

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "workloads.py"))
OPERATORS = {
    "mlp": {"Gemm", "Relu"},
    "cnn": {"Conv", "BatchNormalization", "MaxPool", "AveragePool", "Gemm"},
    "resnet18": {"Conv", "BatchNormalization", "Gemm"},
    "mobilenet": {"Conv", "BatchNormalization", "Clip"},
    "gpt": {"LayerNormalization", "Gelu", "Softmax", "MatMul"},
    "lstm": {"LSTM"},
}


def with_statistics(model):
    """As after training: fresh statistics change nothing, and let a deep network's signal fade."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_var.uniform_(0.1, 0.5)
            layer.running_mean.uniform_(-0.1, 0.1)
    return model.eval()


@pytest.mark.parametrize("name", OPERATORS)
def test_a_workload_runs_at_another_batch_size(name):
    model, _, x, _ = WORKLOADS[name](rl)
    exported = Exported(with_statistics(model), x, input_names=["x"], dynamic_axes={"x": [0]})
    exported.assert_agrees(x[:3], tolerance=2e-5)
    assert OPERATORS[name] <= set(exported.kinds)
    weights = {key for key in model.state_dict() if "num_batches" not in key}
    assert {each.name for each in exported.proto.graph.initializer} == weights


def test_a_resnet_takes_images_of_any_size():
    model = with_statistics(models.resnet18(num_classes=5))
    exported = Exported(model, rl.zeros(1, 3, 224, 224), dynamic_shapes=[("n", None, "h", "w")])
    exported.assert_agrees(rl.randn(2, 3, 33, 50), tolerance=2e-5)
    assert "Shape" not in exported.kinds


@pytest.mark.parametrize("opset", [11, 20])
def test_a_transformer_with_masks(opset):
    transformer = nn.Transformer(16, 2, 1, 1, 24, batch_first=True).eval()

    def function(source, target, padding):
        future = transformer.generate_square_subsequent_mask(target.shape[1])
        return transformer(source, target, tgt_mask=future, src_key_padding_mask=padding)

    def inputs(batch, sources, targets):
        padding = rl.arange(sources) > rl.arange(batch)[:, None]
        return rl.randn(batch, sources, 16), rl.randn(batch, targets, 16), padding

    shapes = [{0: "batch", 1: "sources"}, {0: "batch", 1: "targets"}, ("batch", "sources")]
    exported = Exported(function, *inputs(2, 4, 4), dynamic_shapes=shapes, opset_version=opset)
    exported.assert_agrees(*inputs(3, 7, 5))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"num_layers": 2, "bidirectional": True}),
        ("GRU", {"bidirectional": True}),
        ("GRU", {"bias": False}),
        ("RNN", {"nonlinearity": "relu"}),
        ("RNN", {"num_layers": 2}),
    ],
)
def test_recurrent_layers_are_onnx_s_own(kind, options):
    layer = getattr(nn, kind)(3, 4, **options)
    count = layer.num_layers * (1 + layer.bidirectional)

    def inputs(length, batch):
        state = [rl.randn(count, batch, 4) for _ in range(2)]
        return rl.randn(length, batch, 3), tuple(state) if kind == "LSTM" else state[0]

    state = ({1: "batch"},) * 2 if kind == "LSTM" else {1: "batch"}
    exported = Exported(layer, *inputs(5, 1), dynamic_shapes=[{0: "time", 1: "batch"}, state])
    exported.assert_agrees(*inputs(8, 3))
    assert exported.kinds.count(kind) == count
