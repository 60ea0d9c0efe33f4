"""Every layer's repr, outputs, gradients, state and errors, against PyTorch's."""

import inspect

import numpy as np
import pytest
import torch
from nn.twins import assert_matches, assert_same_error, evaluate, exercise, noise

import rushlight
from rushlight import nn

LINE, IMAGE, VOLUME = "m(x(2, 4, 7))", "m(x(2, 4, 5, 6))", "m(x(2, 4, 3, 4, 5))"
ROWS, PAIR = "m(x(3, 4) * 4)", "m(x(3, 4), x(3, 4))"
CLASSES, WEIGHTS = "m(x(3, 4), t([2, 0, 1]))", "lib.tensor([1.0, 2.0, 0.5, 3.0])"
TWICE_THEN_EVAL = "m(x(3, 4, 7)), m(x(3, 4, 7) + 1), m.eval()(x(3, 4, 7))"

LAYERS = [
    ("Identity(3, unused=True)", ROWS),
    ("Linear(4, 5)", ROWS),
    ("Linear(7, 2, bias=False)", LINE),
    ("Conv1d(4, 2, 3, stride=2, padding=1)", LINE),
    ("Conv1d(4, 2, 4, padding='same', padding_mode='circular')", LINE),
    ("Conv2d(4, 6, (3, 2), dilation=2, groups=2, bias=False, padding='same')", IMAGE),
    ("Conv2d(4, 2, 3, padding=(1, 2), padding_mode='reflect')", IMAGE),
    ("Conv3d(4, 2, 2, padding='valid')", VOLUME),
    ("ConvTranspose1d(4, 2, 3, 2, 1, 1, groups=2)", LINE),
    ("ConvTranspose2d(4, 3, 3, 2, 1)", "m(x(2, 4, 5, 6), output_size=(2, 3, 10, 11))"),
    ("ConvTranspose3d(4, 2, 2, dilation=2)", VOLUME),
    ("MaxPool1d(2, ceil_mode=True)", LINE),
    ("MaxPool2d(3, 2, 1, return_indices=True)", IMAGE),
    ("MaxPool3d(2, 1, dilation=2)", VOLUME),
    ("AvgPool1d(3, padding=1, count_include_pad=False)", LINE),
    ("AvgPool2d(2, ceil_mode=True, divisor_override=3)", IMAGE),
    ("AvgPool3d(2, 1)", VOLUME),
    ("AdaptiveAvgPool1d(3)", LINE),
    ("AdaptiveAvgPool2d((None, 4))", IMAGE),
    ("AdaptiveAvgPool3d(2)", VOLUME),
    ("AdaptiveMaxPool1d(3, return_indices=True)", LINE),
    ("AdaptiveMaxPool2d(2)", IMAGE),
    ("BatchNorm1d(4)", TWICE_THEN_EVAL),
    ("BatchNorm1d(4, momentum=None, bias=False)", TWICE_THEN_EVAL),
    ("BatchNorm1d(4, affine=False, track_running_stats=False)", TWICE_THEN_EVAL),
    ("BatchNorm2d(4, eps=0.1)", IMAGE),
    ("BatchNorm3d(4)", VOLUME),
    ("InstanceNorm1d(4, affine=True, track_running_stats=True)", TWICE_THEN_EVAL),
    ("InstanceNorm2d(2)", LINE),
    ("InstanceNorm3d(4)", VOLUME),
    ("GroupNorm(2, 4)", IMAGE),
    ("LayerNorm((4, 7), bias=False)", LINE),
    ("LayerNorm(4, eps=0.5)", ROWS),
    ("RMSNorm(4)", ROWS),
    ("Dropout(0.9).eval()", ROWS),
    ("Dropout(1.0)", ROWS),
    ("Dropout2d(1.0)", IMAGE),
    ("Embedding(5, 3, padding_idx=-1)", "m(t([[0, 4], [2, 2]]))"),
    ("Embedding(5, 3, max_norm=0.3, scale_grad_by_freq=True)", "m(t([[0, 4], [2, 2]]))"),
    ("EmbeddingBag(5, 3, 0.3, mode='max', padding_idx=1)", "m(t([0, 4, 1, 2]), t([0, 2, 3]))"),
    ("EmbeddingBag.from_pretrained(x(5, 3), False)", "m(t([[0, 4], [2, 2]]))"),
    ("Flatten()", IMAGE),
    ("Unflatten(1, (2, -1))", LINE),
    ("Unfold(2, padding=1, stride=2)", IMAGE),
    ("PixelShuffle(2)", IMAGE),
    ("Upsample(scale_factor=2)", IMAGE),
    ("Upsample((7, 4), mode='bilinear', align_corners=True)", IMAGE),
    ("ZeroPad2d((1, 0, 2, 1))", IMAGE),
    ("ReflectionPad2d(2)", IMAGE),
    ("ReplicationPad2d(1)", IMAGE),
    *(
        (f"{kind}Pad{axes}d(1{', 0.5' * (kind == 'Constant')})", call)
        for kind in ("Zero", "Constant", "Reflection", "Replication", "Circular")
        for axes, call in enumerate((LINE, IMAGE, VOLUME), 1)
        if axes != 2 or kind in ("Constant", "Circular")
    ),
    ("Fold((2, 8), 2)", LINE),
    ("PixelUnshuffle(2)", "m(x(2, 4, 6))"),
    ("UpsamplingNearest2d(7)", IMAGE),
    ("UpsamplingBilinear2d(scale_factor=(2, 1))", IMAGE),
    ("AdaptiveMaxPool3d(2)", VOLUME),
    ("LocalResponseNorm(3, 0.5)", LINE),
    ("Dropout1d(1.0)", LINE),
    ("Dropout3d(1.0)", VOLUME),
    ("CosineSimilarity(0)", PAIR),
    ("PairwiseDistance(1, keepdim=True)", PAIR),
    ("MarginRankingLoss(0.5)", "m(x(3), x(3), t([1, -1, -1]))"),
    ("HingeEmbeddingLoss()", "m(x(3), t([1, -1, -1]))"),
    ("SoftMarginLoss()", "m(x(3), t([1.0, -1, -1]))"),
    ("GaussianNLLLoss(full=True)", "m(x(3), x(3), 0.5)"),
    *(
        (activation, ROWS)
        for activation in [
            "CELU(0.5)",
            "ELU(0.5)",
            "Hardshrink(1.0)",
            "Hardsigmoid()",
            "LogSigmoid()",
            "Softmin(1)",
            "Softshrink()",
            "Softsign()",
            "Tanhshrink()",
            "Threshold(0.5, 2.0, True)",
            "GELU()",
            "GELU('tanh')",
            "GLU()",
            "Hardswish(True)",
            "Hardtanh(-2.0, 3.0)",
            "LeakyReLU(0.2, inplace=True)",
            "LogSoftmax(0)",
            "Mish()",
            "PReLU(4)",
            "ReLU()",
            "ReLU(True)",
            "ReLU6()",
            "SELU()",
            "SiLU()",
            "Sigmoid()",
            "Softmax(1)",
            "Softplus(2.0, 3.0)",
            "Tanh()",
        ]
    ),
    ("L1Loss(size_average=False)", PAIR),
    ("MSELoss()", PAIR),
    ("MSELoss(reduce=False)", PAIR),
    ("SmoothL1Loss(beta=0.5)", PAIR),
    ("HuberLoss('sum', 0.5)", PAIR),
    ("KLDivLoss(reduction='batchmean', log_target=True)", PAIR),
    (f"BCELoss({WEIGHTS})", "m(x(3, 4).sigmoid(), flags(3, 4).float())"),
    (f"BCEWithLogitsLoss(pos_weight={WEIGHTS})", "m(x(3, 4), flags(3, 4).float())"),
    (f"NLLLoss({WEIGHTS}, ignore_index=0)", CLASSES),
    (f"CrossEntropyLoss({WEIGHTS}, ignore_index=1, label_smoothing=0.1)", CLASSES),
    ("CosineEmbeddingLoss(-0.5)", "m(x(3, 4), x(3, 4), t([1, -1, -1]))"),
    ("TripletMarginLoss(2.0, p=1, swap=True)", "m(x(3, 4), x(3, 4), x(3, 4))"),
    ("Sequential(Linear(4, 5), Sequential(Tanh(), Linear(5, 2)))", ROWS),
    ("utils.weight_norm(Linear(4, 5))", ROWS),
    ("utils.weight_norm(Linear(4, 5), dim=None)", ROWS),
    ("utils.weight_norm(Conv1d(4, 2, 3), dim=2)", LINE),
]

ERRORS = [
    "BatchNorm1d(4, eps=0.0)(x(3, 4))",
    "GRUCell(4, 2)(x(3, 4), x(1, 3, 2))",
    "CircularPad2d(1)(x(3, 4))",
    "AdaptiveAvgPool2d((2, 2))(x(3, 4))",
    "Conv2d(3, 4, 3, groups=2)",
    "Conv2d(2, 2, 3, stride=2, padding='same')",
    "Conv2d(2, 2, 3, padding='full')",
    "Conv2d(2, 2, 3, padding_mode='mirror')",
    "ConvTranspose2d(2, 2, 3, padding_mode='reflect')",
    "ConvTranspose1d(2, 2, 3, 2)(x(1, 2, 4), output_size=[20])",
    "BatchNorm2d(4)(x(2, 4))",
    "InstanceNorm1d(2, affine=True)(x(1, 3, 2))",
    "GroupNorm(2, 3)",
    "Dropout(1.5)",
    "Embedding(3, 2, padding_idx=3)",
    "Embedding.from_pretrained(x(3))",
    "Hardtanh(1.0, 0.0)",
    "Unflatten(1, 2)",
    "TripletMarginLoss(0.0)",
]

STARTS = [
    "Linear(400, 300)",
    "Conv2d(16, 300, 3, groups=2)",
    "ConvTranspose1d(20, 300, 3)",
    "Embedding(100, 50, padding_idx=3)",
    "BatchNorm2d(3)",
    "LayerNorm(3)",
    "RMSNorm(3)",
    "PReLU(2, 0.1)",
    "LSTM(20, 100, proj_size=30)",
    "GRUCell(20, 100)",
    "MultiheadAttention(300, 2, add_bias_kv=True, kdim=20)",
    "Transformer(300, 2, 1, 1, 300, batch_first=True)",
]


@pytest.mark.filterwarnings("ignore:size_average", "ignore::FutureWarning")
@pytest.mark.parametrize(("layer", "call"), LAYERS, ids=[layer for layer, _ in LAYERS])
def test_layer(layer, call):
    assert_matches(lambda lib: exercise(lib, layer, call))


@pytest.mark.parametrize("source", ERRORS)
def test_error_type(source):
    assert_same_error(source)


@pytest.mark.parametrize(
    "call",
    [
        "layer_norm(swapped, (6,))",
        "rms_norm(swapped, (6,))",
        "group_norm(swapped, 2)",
        "group_norm(last, 2)",
        "instance_norm(last)",
        "pad(last, (1, 1))",
        "pad(last, (1, 1, 0, 0), 'reflect')",
        "pad(last, (1, 1, 0, 0), 'circular')",
        "interpolate(last, 3, mode='bilinear')",
        "interpolate(swapped, (4, 6))",
        "pixel_shuffle(last, 2)",
        "one_hot(swapped.long().abs())",
        "scaled_dot_product_attention(swapped, swapped, swapped)",
        "scaled_dot_product_attention(x(8, 4, 6).expand(2, -1, -1, -1), swapped, swapped)",
        "scaled_dot_product_attention(swapped.contiguous(), swapped, swapped)",
        "scaled_dot_product_attention(swapped, swapped, swapped[..., :2])",
    ],
)
def test_results_have_the_strides_that_callers_view(call):
    def scenario(lib):
        last = noise(lib, 2, 5, 6, 8).permute(0, 3, 1, 2)
        swapped = noise(lib, 2, 4, 8, 6).transpose(1, 2)
        return evaluate(lib, f"functional.{call}", last=last, swapped=swapped).stride()

    assert_matches(scenario)


@pytest.mark.parametrize("layer", STARTS)
def test_starting_values_have_pytorchs_distribution(layer):
    rushlight.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = (evaluate(lib, layer).state_dict() for lib in (rushlight, torch))
    for name in theirs:
        got, want = ours[name].numpy(), theirs[name].numpy()
        error = 6 * want.std() / np.sqrt(want.size)  # about four standard errors of a difference
        assert abs(got.mean() - want.mean()) <= error, name
        assert abs(got.std() - want.std()) <= error, name


def test_padding_row_starts_at_zero_and_pretrained_tables_are_frozen():
    table = nn.Embedding(4, 3, padding_idx=2).weight
    assert table.tolist()[2] == [0, 0, 0]
    frozen = nn.Embedding.from_pretrained(table.detach()).weight
    assert frozen.tolist() == table.tolist() and not frozen.requires_grad


def describe(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, getattr(p.default, "__name__", p.default)) for p in parameters]


# PyTorch declares these with *args and **kwargs.
OPAQUE = {"Module", "Sigmoid", "Tanh", "LogSigmoid", "Softsign", "Tanhshrink"}
OPAQUE |= {"Buffer", "Parameter", "RNN", "GRU", "LSTM", "RNNBase", "RNNCellBase"}
OPAQUE.add("LazyModule")  # PyTorch has no such class


@pytest.mark.parametrize("name", [n for n in dir(nn) if n[0].isupper() and n not in OPAQUE])
def test_signatures(name):
    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    assert describe(ours) == describe(theirs)
    if theirs.forward is not torch.nn.Module.forward:
        assert describe(ours.forward) == describe(theirs.forward)


FUNCTIONS = [n for n, x in vars(nn.functional).items() if inspect.isfunction(x) and n[0] != "_"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_signatures(name):
    ours, theirs = getattr(nn.functional, name), getattr(torch.nn.functional, name)
    assert ours.__doc__
    if inspect.isfunction(theirs) and "args" not in inspect.signature(theirs).parameters:
        assert describe(ours) == describe(theirs)


@pytest.mark.parametrize("layer", ["Embedding(2, 2)", "TransformerEncoderLayer(2, 1)"])
def test_layers_are_found_under_pytorchs_module_paths(layer):
    for kind in {type(each) for each in evaluate(torch, layer).modules()}:
        assert hasattr(getattr(nn.modules, kind.__module__.rpartition(".")[2]), kind.__name__)


def test_cross_entropy_of_probabilities_checks_its_weight_and_promotes():
    def scenario(lib):
        loss, scores = lib.nn.functional.cross_entropy, noise(lib, 2, 3)
        shares = noise(lib, 2, 3, seed=1).softmax(1)
        for shape in ((1,), (2, 3)):
            with pytest.raises(RuntimeError, match="weight"):
                loss(scores, shares, lib.ones(shape, dtype=scores.dtype))
        return str(loss(scores.float(), shares.double()).dtype).partition(".")[2]

    assert_matches(scenario)
