"""Random settings and older opsets, which ONNX's cases leave out, against onnxruntime.

To search further, set `RUSHLIGHT_TEST_SEEDS` to the number of seeds for each operator.
"""

import os
import random

import numpy as np
import pytest
from onnx_exchange.small_models import assert_like_the_runtime, floats, one_node, parsed

import rushlight

SEEDS = range(int(os.environ.get("RUSHLIGHT_TEST_SEEDS", 3)))


def ints(*values):
    return np.array(values, np.int64)


def window(draw, space):
    kernel = [draw.randint(1, 3) for _ in range(space)]
    settings = {"kernel_shape": kernel, "strides": [draw.randint(1, taps) for taps in kernel]}
    if draw.random() < 0.3:
        return settings | {"auto_pad": draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    settings["dilations"] = [draw.randint(1, 2) for _ in kernel]
    return settings | {"pads": [draw.randrange(taps) for taps in kernel * 2]}


def image(draw, space):
    return floats(2, 4, *[draw.randint(5, 8) for _ in range(space)])


def conv(draw):
    space, group = draw.randint(1, 3), draw.choice([1, 2, 4])
    settings = window(draw, space)
    inputs = [image(draw, space), floats(8, 4 // group, *settings["kernel_shape"]), floats(8)]
    return one_node("Conv", inputs, group=group, **settings)


def conv_transpose(draw):
    space, group = draw.randint(1, 2), draw.choice([1, 2])
    settings = window(draw, space)
    if "pads" in settings:
        settings["output_padding"] = [draw.randrange(step) for step in settings["strides"]]
    inputs = [image(draw, space), floats(4, 6 // group, *settings["kernel_shape"]), floats(6)]
    return one_node("ConvTranspose", inputs, group=group, **settings)


def max_pool(draw):
    space = draw.randint(1, 3)
    settings = window(draw, space)
    settings |= {
        "ceil_mode": draw.randint(0, "pads" in settings),
        "storage_order": draw.randint(0, 1),
    }
    return one_node("MaxPool", [image(draw, space)], 22, outputs=2, **settings)


def average_pool(draw):
    space = draw.randint(1, 2)
    settings = window(draw, space) | {"count_include_pad": draw.randint(0, 1)}
    if "pads" in settings and draw.random() < 0.5:
        settings |= {"ceil_mode": 1, "dilations": [1] * space}
    return one_node("AveragePool", [image(draw, space)], 22, **settings)


def resize(draw):
    mode = draw.choice(["nearest", "linear", "cubic"])
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    rounding = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    scales = np.array([1, 1, *draw.choices([0.5, 0.7, 1, 1.5, 2, 3], k=2)], np.float32)
    sizes = ints(2, 4, draw.randint(1, 16), draw.randint(1, 16))
    return one_node(
        "Resize",
        [image(draw, 2), None, *draw.choice([[scales], [None, sizes]])],
        mode=mode,
        coordinate_transformation_mode=draw.choice(coordinates),
        nearest_mode=draw.choice(rounding),
    )


def old_resize(draw):
    kind, opset = draw.choice([("Upsample", 9), ("Resize", 10)])
    scales = [1, 1, *draw.choices([1, 1.5, 2, 3] + [0.5, 0.75] * (kind == "Resize"), k=2)]
    inputs = [image(draw, 2), np.array(scales, np.float32)]
    return one_node(kind, inputs, opset, mode=draw.choice(["nearest", "linear"]))


def slices(draw):
    bounds = [*range(-7, 8), 2**62, -(2**63)]
    starts, ends = (ints(*draw.choices(bounds, k=2)) for _ in range(2))
    steps = ints(*draw.choices([-3, -1, 1, 2], k=2))
    return one_node("Slice", [floats(5, 2, 6), starts, ends, ints(-1, 0), steps])


def pad(draw):
    mode, pads = draw.choice(["constant", "reflect", "edge", "wrap"]), draw.choices(range(3), k=6)
    if mode == "constant":
        pads = [each - 1 for each in pads]
    return one_node("Pad", [floats(3, 4, 5), ints(*pads), floats()], mode=mode)


def recurrent(draw):
    kind, gates, functions = draw.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    ways, settings = 1 + (direction == "bidirectional"), {"direction": direction, "hidden_size": 4}

    def maybe(value):
        return draw.choice([value, None])

    rows = draw.choice([3, 24])  # the larger batch is shared among threads
    inputs = [floats(5, rows, 2), floats(ways, 4 * gates, 2), floats(ways, 4 * gates, 4) / 2]
    inputs += [maybe(floats(ways, 8 * gates)), maybe(np.resize(np.int32([5, 1, 3]), rows))]
    inputs.append(maybe(floats(ways, rows, 4)))
    if kind == "LSTM":
        inputs += [maybe(floats(ways, rows, 4, seed=1)), maybe(floats(ways, 12))]
        settings["input_forget"] = draw.randint(0, 1)
    if kind == "GRU":
        settings["linear_before_reset"] = draw.randint(0, 1)
    if draw.random() < 0.5:
        settings["activations"] = ["HardSigmoid", "Softsign", "Tanh"][:functions] * ways
        settings |= {"activation_alpha": [0.3, 0.1][:ways], "activation_beta": [0.4, 0.6][:ways]}
    return one_node(kind, inputs, outputs=2 + (kind == "LSTM"), clip=maybe(0.7), **settings)


def roi_align(draw):
    corners = np.sort(np.abs(floats(3, 2, 2, seed=draw.randrange(99))) * 6, 1).reshape(3, 4)
    settings = {"output_height": 2, "output_width": 3, "sampling_ratio": draw.randint(0, 2)}
    inputs = [image(draw, 2), corners, ints(1, 0, 1)]
    return one_node("RoiAlign", inputs, draw.choice([10, 16]), spatial_scale=0.75, **settings)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "case",
    [
        conv,
        conv_transpose,
        max_pool,
        average_pool,
        resize,
        old_resize,
        slices,
        pad,
        recurrent,
        roi_align,
    ],
)
def test_random_settings(case, seed):
    assert_like_the_runtime(*case(random.Random(f"{case.__name__} {seed}")))


X = floats(2, 3, 4)


@pytest.mark.parametrize(
    ("kind", "opset", "inputs", "attributes"),
    [
        ("Softmax", 11, [X], {}),
        ("LogSoftmax", 9, [X], {"axis": 0}),
        ("Hardmax", 11, [X], {"axis": -2}),
        ("Clip", 7, [X], {"min": -0.5}),
        ("Pad", 9, [X], {"pads": [0, 1, 2, 0, 0, 1], "value": 3.0}),
        ("Slice", 9, [X], {"starts": [1], "ends": [99], "axes": [2]}),
        ("Split", 11, [X], {"split": [1, 2], "axis": 1, "outputs": 2}),
        ("Squeeze", 11, [X[:1]], {"axes": [0]}),
        ("Unsqueeze", 11, [X], {"axes": [-1, 0]}),
        ("ReduceSum", 11, [X], {"axes": [0, 2], "keepdims": 0}),
        ("TopK", 9, [X], {"k": 2, "outputs": 2}),
        ("TopK", 11, [ints(1, 3, 3, 1, 3), ints(4)], {"outputs": 2}),
        ("Dropout", 9, [X], {"ratio": 0.3}),
        ("Upsample", 7, [X[None]], {"scales": [1.0, 1.0, 2.0, 2.0]}),
        ("Scatter", 9, [X, np.zeros((1, 3, 4), np.int64), X[1:]], {}),
        ("DFT", 17, [X[..., None]], {}),
        ("GroupNormalization", 21, [X, floats(3), floats(3, seed=1)], {"num_groups": 3}),
        ("LpPool", 18, [X], {"kernel_shape": [2], "p": 3, "pads": [1, 0]}),
        ("LRN", 9, [X[None]], {"size": 3}),
        ("Div", 9, [ints(-7, 7, 2**62 + 1), ints(2, -2, 1)], {}),
        ("Gather", 11, [X, np.array(-1)], {"axis": 1}),
        ("GatherND", 13, [X, ints(1, -1)], {}),
        ("Expand", 13, [X[:, :1], ints(2, 1, 3, 1)], {}),
    ],
)
def test_particular_settings(kind, opset, inputs, attributes):
    assert_like_the_runtime(*one_node(kind, inputs, opset, **attributes))


def test_an_index_out_of_range_names_its_node():
    model, *inputs = one_node("ScatterND", [X, ints(0, 3)[None], X[0, :1]])
    with pytest.raises(RuntimeError, match="out of bounds") as caught:
        rushlight.onnx.load(model)(*inputs)
    assert "ScatterND node 'y0'" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormal <shape = [4000], mean = 2.0, scale = 3.0{}> ()", 2, 3),
        ("RandomUniform <shape = [4000], low = 1.0, high = 4.0{}> ()", 2.5, 0.866),
        ("RandomNormalLike <scale = 2.0{}> (x)", 0, 2),
        ("RandomUniformLike <high = 2.0{}> (x)", 1, 0.577),
        ("Multinomial <sample_size = 4000{}> (logits)", 0.75, 0.433),
    ],
)
def test_random_operators_follow_their_seed_or_the_global_one(node, mean, deviation):
    def draws(seed):
        text = f"g (float[4000] x) => (y) {{ y = {node.format(seed)} }}"
        module = rushlight.onnx.load(parsed(text, logits=np.log([[1, 3]], dtype=np.float32)))
        return np.array([module(floats(4000)).numpy() for _ in range(2)])

    rushlight.manual_seed(0)
    first = draws("")
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=deviation / 20)
    assert (first[0] != first[1]).any() and (first != draws("")).any()
    rushlight.manual_seed(0)
    assert (first == draws("")).all()
    seeded = draws(", seed = 1.5")
    assert (seeded == draws(", seed = 1.5")).all() and (seeded[0] != seeded[1]).any()
    assert (seeded != draws(", seed = 1.25")).any()
