"""`summary` counts as PyTorch's FLOP counter does, and leaves the model as it was."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import rushlight as rl
from rushlight import nn
from rushlight.train import summary


@pytest.mark.parametrize(
    "source, shape",
    [
        ("Linear(7, 3)", (1, 7)),
        ("Sequential(Linear(7, 3), GELU(), LayerNorm(3), Softmax(-1))", (2, 5, 7)),
        ("Sequential(Conv2d(4, 6, 3, 2, groups=2), BatchNorm2d(6), MaxPool2d(2))", (2, 4, 9, 9)),
        ("Conv1d(4, 4, 3, groups=4)", (2, 4, 9)),
        ("ConvTranspose2d(4, 6, 4, 2, 1)", (2, 4, 3, 3)),
        ("GRU(4, 6, 2, bidirectional=True)", (3, 2, 4)),
        ("TransformerEncoderLayer(8, 2, 16)", (3, 2, 8)),
    ],
)
def test_counts(source, shape):
    theirs = eval(source, vars(torch.nn))
    with FlopCounterMode(display=False) as counter:
        theirs(torch.ones(shape))
    found = summary(eval(source, vars(nn)), rl.ones(shape))
    assert found.flops == counter.get_total_flops()
    assert found.parameters == sum(param.numel() for param in theirs.parameters())


@pytest.mark.parametrize("wrap", [lambda model: model, rl.compile])
def test_table(wrap):
    shared = nn.Linear(4, 4)
    model = nn.Sequential(shared, nn.Sequential(nn.BatchNorm1d(4).requires_grad_(False), shared))
    assert str(summary(wrap(model), rl.ones(2, 4))).splitlines()[2:] == [
        "Sequential             (2, 4)          28    128",
        "  0 (Linear)           (2, 4)          20     64",
        "  1 (Sequential)       (2, 4)          28     64",
        "    1.0 (BatchNorm1d)  (2, 4)           8      0",
        "    0 (Linear)         (2, 4)          20     64",
        "-" * 48,
        "28 parameters, 20 trainable; 128 FLOPs",
    ]
    assert model.training and model[1][0].num_batches_tracked == 0
    assert not shared._forward_hooks and not shared._forward_pre_hooks


def test_lazy_layers_get_their_shapes():
    model = nn.Sequential(nn.LazyConv2d(2, 3), nn.Flatten(), nn.LazyLinear(5))
    assert summary(model, rl.ones(1, 1, 4, 4)).parameters == 20 + 45


def test_a_model_may_use_a_custom_function():
    class Rounded(rl.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

    class Quantised(nn.Linear):
        def forward(self, x):
            return Rounded.apply(super().forward(x))

    assert "Quantised" in str(summary(nn.Sequential(Quantised(3, 2)), rl.zeros(1, 3)))
