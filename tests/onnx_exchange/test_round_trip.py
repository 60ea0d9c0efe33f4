"""What `export` writes, `load` reads back: the same results and gradients, under the same names."""

import pytest

import rushlight as rl
from rushlight import nn


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(3, 8, 3), nn.BatchNorm1d(8), nn.ReLU(), nn.MaxPool1d(2))
        self.mixer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.memory, self.head = nn.LSTM(8, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.memory(self.mixer(self.stem(x).mT))[0][:, -1])


@pytest.mark.parametrize("external_data", [False, True])
def test_an_exported_model_loads_and_has_the_same_gradients(tmp_path, external_data):
    model, path = Mixed().eval(), tmp_path / "model.onnx"
    shapes = {"x": {0: "batch", 2: "length"}}
    rl.onnx.export(
        model, rl.zeros(1, 3, 10), path, dynamic_shapes=shapes, external_data=external_data
    )
    loaded, x = rl.onnx.load(path).eval(), rl.randn(3, 3, 17)
    results = [each(x) for each in (loaded, model)]
    rl.testing.assert_close(*results)
    sum(each.square().sum() for each in results).backward()
    found, expected = ({name: p.grad for name, p in y.named_parameters()} for y in (loaded, model))
    rl.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
