"""Dynamic axes: the graph is right at sizes that the export never tried, or there is no graph."""

import functools
import math
import random

import numpy as np
import pytest
from onnx_exchange.exported import Exported

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.onnx import Dim, ExportError

TABLE = rl.arange(700.0)


def shifted_rows(x):
    y = x.new_zeros(len(x), x.shape[1] + 2)
    y[:, 1:-1] = x
    y[-1] += 1
    y.t()[::2].mul_(3)
    return y


def padded_to_windows(x):
    y = F.pad(x, (0, -x.shape[1] % 7))
    return y.view(len(x), y.shape[1] // 7, 7).sum(2)


ARITHMETIC = {
    "product": lambda x: x.view(x.shape[0] * x.shape[1], 1).expand(-1, x.shape[1]),
    "sum": lambda x: x.new_ones(2 * x.shape[0] + x.shape[1] + 1),
    "halves": lambda x: (x[:, : x.shape[1] // 2], x[:, x.shape[1] // 2 :]),
    "a fraction": lambda x: x.new_ones(int(x.shape[1] * 0.75)),
    "a rounded fraction": lambda x: x.new_ones(int(x.shape[1] * 1.4)),
    "a fraction of a part": lambda x: (y := x[:, 3::6], y.new_ones(int(y.shape[1] * 0.3))),
    "the last 128": lambda x: x[:, -128:] * 2,
    "the first 300": lambda x: x[:, :300] * 2,
    "strided": lambda x: (x[:, 1::3], x[:, :-1:2], x[:, 2:].flatten(), x[-1]),
    "long strides": lambda x: (x[:, :-1:32], x[:, 3:-5:11], x[:, ::64], x[:, -204:-184:3]),
    "at most 100": lambda x: rl.arange(min(x.shape[1], 100)),
    "the best three": lambda x: (x.topk(min(3, x.shape[1])), x / max(x.shape[1] - 1, 1)),
    "the shorter": lambda x: x.new_ones(min(x.shape)),
    "a limited table": lambda x: (x + TABLE[: x.shape[1]], x.new_ones(min(x.shape[1], 690))),
    "padding to 7": padded_to_windows,
    "padding to 64": lambda x: x.new_ones(math.ceil(x.shape[1] / 64) * 64),
    "scales": lambda x: (x / x.numel(), x * x.shape[1] ** -0.5, x + len(x) / x.shape[1]),
    "sizes as values": lambda x: (rl.tensor([len(x), 5, x.shape[1]]), x.shape[1]),
    "a mask": lambda x: x @ rl.ones(x.shape[1], x.shape[1]).tril(),
    "writes": shifted_rows,
    "roll": lambda x: x.roll(-3, 1),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_on_sizes_becomes_part_of_the_graph(name):
    exported = Exported(ARITHMETIC[name], rl.zeros(1, 20), dynamic_shapes=[("batch", "length")])
    for shape in (
        (1, 1),
        (3, 2),
        (9, 64),
        (2, 65),
        (70, 19),
        (2, 45),
        (2, 129),
        (2, 185),
        (2, 697),
    ):
        exported.assert_agrees(rl.randn(shape))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_formula_is_right_or_refused(seed):
    rng = random.Random(seed)
    a, b, k, limit = rng.randint(1, 3), rng.randint(0, 9), rng.randint(2, 40), rng.randint(5, 900)
    steps = [
        lambda n: a * n + b,
        lambda n: (n + b) // k,
        lambda n: -n % k,
        lambda n: min(n, limit),
        lambda n: max(n, limit),
        lambda n: (n + k - 1) // k * k,
    ]
    chosen = rng.sample(steps, rng.randint(1, 2))

    def count(n):
        return functools.reduce(lambda n, step: step(n), chosen, n)

    example = rl.zeros(rng.randint(1, 50))
    try:
        exported = Exported(lambda x: count(len(x)), example, dynamic_shapes=[["n"]])
    except ExportError:
        assert len(chosen) > 1
        return
    sizes = [*range(1, 200), *rng.sample(range(200, 3000), 100)]
    feeds = [{"input": np.zeros(size, np.float32)} for size in sizes]
    assert [exported.session.run(None, x)[0] for x in feeds] == list(map(count, sizes))


REFUSED = {
    "a loop": (lambda x: sum(row for row in x), "other operations"),
    "a branch far away": (lambda x: x.exp() if len(x) > 5000 else x.sin(), "test_export_shapes"),
    "a branch on parity": (lambda x: x.exp() if len(x) % 2 else x.sin(), "other operations"),
    "squeeze": (lambda x: x.squeeze(), "with n=1"),
    "NumPy": (lambda x: x + rl.tensor(np.arange(len(x)))[:, None], "other operations"),
    "an odd number": (lambda x: x * math.sin(len(x)), "no formula"),
    "a step": (lambda x: x * (3 if len(x) > 100 else 2 + len(x) % 3), "no formula"),
    "a fixed size": (lambda x: x.view(12), "accepts no other size than 4"),
    "a window": (lambda x: F.max_pool1d(x.t(), (len(x) + 1) // 2), "kernel_shape"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_one_graph_cannot_hold_is_refused(name):
    function, message = REFUSED[name]
    with pytest.raises(ExportError, match=message):
        rl.onnx.export(function, rl.zeros(4, 3), dynamic_shapes=[{0: "n"}])


@pytest.mark.parametrize("is_odd", [lambda n: n < 45, lambda n: n > 690])
def test_a_branch_is_found_next_to_the_sizes_that_the_model_rejects(is_odd):
    def function(x):
        return (x + TABLE[: len(x)]).unfold(0, 40, 1) * (x[0] if is_odd(len(x)) else 2)

    with pytest.raises(ExportError, match="other operations"):
        rl.onnx.export(function, rl.zeros(200), dynamic_shapes=[["n"]])


def test_limits_keep_a_branch_out_of_the_graph():
    def function(x):
        return (x.exp() if len(x) > 100 else x.sin()).squeeze()

    exported = Exported(
        function, rl.zeros(4, 3), dynamic_shapes={"x": {0: Dim("n", min=2, max=100)}}
    )
    exported.assert_agrees(rl.randn(100, 3))


def test_unnamed_axes_that_must_be_equal_are_not_mixed_up():
    def function(x, mask):
        return (x * mask).sum() * x.new_ones(x.shape[1], 2 * len(mask))

    options = {"input_names": ["x", "mask"], "dynamic_axes": {"x": [0, 1], "mask": [0, 1]}}
    exported = Exported(function, rl.zeros(1, 1), rl.zeros(1, 1), **options)
    exported.assert_agrees(rl.randn(3, 5), rl.randn(3, 5))


def test_a_cache_grows_by_the_new_tokens():
    def function(new, past, mask):
        keys = rl.cat([past, new], 1)
        at = rl.arange(past.shape[1], past.shape[1] + new.shape[1])
        sees = (rl.arange(keys.shape[1]) <= at[:, None]) & mask[:, None]
        return F.scaled_dot_product_attention(new, keys, keys, sees), keys

    def inputs(batch, new, past):
        return rl.randn(batch, new, 4), rl.randn(batch, past, 4), rl.rand(batch, past + new) < 0.7

    shapes = [("batch", "new", None), ("batch", Dim("past", min=0), None), ("batch", "total")]
    exported = Exported(function, *inputs(1, 1, 3), dynamic_shapes=shapes)
    for sizes in ((2, 5, 0), (3, 1, 9), (1, 70, 2)):
        exported.assert_agrees(*inputs(*sizes))


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2d(2, 4, 3, 2, 1), nn.ConvTranspose2d(4, 2, 3, 2, 1, 1)
        self.norm = nn.GroupNorm(2, 4)

    def forward(self, x):
        low = F.max_pool2d(self.norm(self.down(x)), 2, ceil_mode=True)
        resized = [
            F.interpolate(low, x.shape[2:]),
            F.interpolate(low, x.shape[2:], mode="bilinear"),
            F.interpolate(low, scale_factor=2),
            F.interpolate(low, scale_factor=1.5, mode="bicubic"),
        ]
        pooled = F.avg_pool2d(low, low.shape[2:]), F.adaptive_max_pool2d(low, 1)
        return resized, pooled, F.avg_pool2d(x, 3, 2, 1, True), self.up(low), low.flatten(2)


def test_images_of_any_size():
    exported = Exported(Pyramid(), rl.zeros(1, 2, 32, 32), dynamic_shapes=[{2: "h", 3: "w"}])
    assert exported.kinds.count("Resize") == 3
    for size in ((13, 22), (5, 43)):
        exported.assert_agrees(rl.randn(1, 2, *size))


def test_axes_are_named_only_where_the_name_is_true():
    def function(x):
        return x + 1, x.flatten(), x[1:]

    axes = {"x": {0: "batch"}, "flat": {0: "batch"}, "rest": {0: "fewer"}}
    names = {"input_names": ["x"], "output_names": ["same", "flat", "rest"]}
    graph = Exported(function, rl.zeros(2, 3), dynamic_axes=axes, **names).proto.graph
    assert [
        [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in (*graph.input, *graph.output)
    ] == [["batch", 3], ["batch", 3], ["flat_0"], ["fewer", 3]]
