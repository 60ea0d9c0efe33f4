"""The operations of the sweep, each a function of the `Operands` of one size."""

import math
from functools import cached_property

import numpy as np

# The shapes of a matrix and of a batch of images with about so many elements.
SHAPES = {
    "tiny": ((10, 10), (2, 2, 5, 5)),
    "medium": ((250, 400), (5, 8, 50, 50)),
    "large": ((2500, 4000), (40, 25, 100, 100)),
}
POOL = 11_000_000


class Operands:
    """Inputs cut from `pools` of numbers in (0, 1), so that making them takes no time.

    If `strided`, the main operand is stored transposed, or channels last if it is an image.
    """

    def __init__(self, fw, pools, size, strided, requires_grad):
        self.fw, self.F, self.pools = fw, fw.nn.functional, pools
        self.shape, self.image_shape = SHAPES[size]
        self.rows, self.columns = self.shape
        self.count = self.rows * self.columns
        self.side = math.isqrt(self.count // 3)  # two operands and a result share the elements
        self.strided, self.requires_grad = strided, requires_grad
        self.leaves, self.has_main = [], False

    def floats(self, pool, *shape):
        return self.pools[pool][: math.prod(shape)].view(shape)

    def leaf(self, tensor):
        self.leaves.append(tensor.detach().requires_grad_(self.requires_grad))
        return self.leaves[-1]

    def main(self, *shape):
        self.has_main = True
        order = list(range(len(shape)))
        if self.strided:
            order.append(order.pop(1 if len(shape) == 4 else -2))
        stored = self.floats(0, *(shape[dim] for dim in order))
        return self.leaf(stored.permute(np.argsort(order).tolist()))

    def other(self, *shape):
        return self.leaf(self.floats(1, *shape))

    def indices(self, limit, *shape):
        return (self.floats(2, *shape) * limit).long().clamp(max=limit - 1)

    x = cached_property(lambda d: d.main(*d.shape))
    y = cached_property(lambda d: d.other(*d.shape))
    row = cached_property(lambda d: d.other(d.columns))
    bias = cached_property(lambda d: d.other(d.columns))
    column = cached_property(lambda d: d.other(d.rows, 1))
    target = cached_property(lambda d: d.floats(1, *d.shape))
    scratch = cached_property(lambda d: d.x.detach().clone())
    integers = cached_property(lambda d: (d.x * 1000).long())
    mask = cached_property(lambda d: d.floats(2, *d.shape) > 0.5)
    labels = cached_property(lambda d: d.indices(d.columns, d.rows))
    row_ids = cached_property(lambda d: d.indices(d.rows, d.rows))
    column_ids = cached_property(lambda d: d.indices(d.columns, d.columns))
    places = cached_property(lambda d: d.indices(d.columns, *d.shape))
    narrow = cached_property(lambda d: d.main(d.count // 10, 10))
    image = cached_property(lambda d: d.main(*d.image_shape))
    scale = cached_property(lambda d: d.other(d.image_shape[1]))
    shift = cached_property(lambda d: d.other(d.image_shape[1]))
    square = cached_property(lambda d: d.main(d.side, d.side))
    square2 = cached_property(lambda d: d.other(d.side, d.side))
    few_rows = cached_property(lambda d: d.other(8, d.rows))
    small = cached_property(lambda d: d.other(10, 10))
    batch = cached_property(lambda d: d.main(*d.batch_shape))
    batch2 = cached_property(lambda d: d.other(*d.batch_shape))

    @property
    def batch_shape(self):
        side = round((self.count / 3) ** (1 / 3))
        return side, side, side


# Their values are not compared with PyTorch's.
RANDOM_CASES = {
    "rand": lambda d: d.fw.rand(d.shape),
    "randn": lambda d: d.fw.randn(d.shape),
    "randint": lambda d: d.fw.randint(1000, d.shape),
    "bernoulli": lambda d: d.x.detach().bernoulli(),
    "dropout": lambda d: d.F.dropout(d.x, 0.1),
}

CASES = RANDOM_CASES | {
    "relu": lambda d: d.x.relu(),
    "clamp": lambda d: d.x.clamp(0.2, 0.8),
    "sqrt": lambda d: d.x.sqrt(),
    "exp": lambda d: d.x.exp(),
    "log": lambda d: d.x.log(),
    "sin": lambda d: d.x.sin(),
    "tanh": lambda d: d.x.tanh(),
    "sigmoid": lambda d: d.x.sigmoid(),
    "gelu": lambda d: d.F.gelu(d.x),
    "pow": lambda d: d.x**1.7,
    "add": lambda d: d.x + d.y,
    "add_in_place": lambda d: d.scratch.add_(d.target),
    "add_row": lambda d: d.x + d.row,
    "add_int64": lambda d: d.integers + d.places,
    "mul_number": lambda d: d.x * 1.5,
    "div_column": lambda d: d.x / d.column,
    "compare": lambda d: d.x > d.y,
    "where": lambda d: d.fw.where(d.mask, d.x, d.y),
    "masked_fill": lambda d: d.x.masked_fill(d.mask, 0.0),
    "masked_select": lambda d: d.x[d.mask],
    "tril": lambda d: d.x.tril(),
    "cast_bfloat16": lambda d: d.x.bfloat16(),
    "cast_int64": lambda d: d.x.long(),
    "zeros": lambda d: d.fw.zeros(d.shape),
    "copy": lambda d: d.x.clone(),
    "copy_transposed": lambda d: d.x.t().clone(memory_format=d.fw.contiguous_format),
    "flip": lambda d: d.x.flip(1),
    "cat": lambda d: d.fw.cat((d.x, d.y), 1),
    "stack": lambda d: d.fw.stack((d.x, d.y)),
    "sum_all": lambda d: d.x.sum(),
    "sum_inner": lambda d: d.x.sum(1),
    "sum_outer": lambda d: d.x.sum(0),
    "sum_narrow": lambda d: d.narrow.sum(1),
    "mean_channels": lambda d: d.image.mean((0, 2, 3)),
    "max_all": lambda d: d.x.max(),
    "max_outer": lambda d: d.x.max(0).values,
    "argmax": lambda d: d.x.argmax(1),
    "var": lambda d: d.x.var(1),
    "norm": lambda d: d.x.norm(),
    "logsumexp": lambda d: d.x.logsumexp(1),
    "softmax_inner": lambda d: d.x.softmax(1),
    "softmax_outer": lambda d: d.x.softmax(0),
    "log_softmax_narrow": lambda d: d.narrow.log_softmax(1),
    "layer_norm": lambda d: d.F.layer_norm(d.x, (d.columns,), d.row, d.bias),
    "rms_norm": lambda d: d.F.rms_norm(d.x, (d.columns,), d.row),
    "batch_norm": lambda d: d.F.batch_norm(d.image, None, None, d.scale, d.shift, training=True),
    "group_norm": lambda d: d.F.group_norm(d.image, 1, d.scale, d.shift),
    "cumsum_inner": lambda d: d.x.cumsum(1),
    "cumsum_outer": lambda d: d.x.cumsum(0),
    "sort": lambda d: d.x.sort(1).values,
    "topk": lambda d: d.x.topk(5).values,
    "gather": lambda d: d.x.gather(1, d.places),
    "index_rows": lambda d: d.x[d.row_ids],
    "index_select_columns": lambda d: d.x.index_select(1, d.column_ids),
    "index_add": lambda d: d.x.index_add(0, d.row_ids, d.y),
    "scatter_add": lambda d: d.x.scatter_add(1, d.places, d.y),
    "embedding": lambda d: d.F.embedding(d.row_ids, d.x),
    "cross_entropy": lambda d: d.F.cross_entropy(d.x, d.labels),
    "mse_loss": lambda d: d.F.mse_loss(d.x, d.target),
    "bce_with_logits": lambda d: d.F.binary_cross_entropy_with_logits(d.x, d.target),
    "pad_constant": lambda d: d.F.pad(d.image, (1, 2, 1, 2)),
    "pad_reflect": lambda d: d.F.pad(d.image, (1, 2, 1, 2), "reflect"),
    "interpolate_nearest": lambda d: d.F.interpolate(d.image, scale_factor=1.25),
    "interpolate_bilinear": lambda d: d.F.interpolate(d.image, scale_factor=1.25, mode="bilinear"),
    "max_pool": lambda d: d.F.max_pool2d(d.image, 3, 2, 1),
    "avg_pool": lambda d: d.F.avg_pool2d(d.image, 2),
    "adaptive_avg_pool": lambda d: d.F.adaptive_avg_pool2d(d.image, 3),
    "matmul_square": lambda d: d.square @ d.square2,
    "matmul_skinny": lambda d: d.few_rows @ d.x,
    "matmul_tall": lambda d: d.narrow @ d.small,
    "matmul_vector": lambda d: d.x @ d.row,
    "matmul_batched": lambda d: d.batch @ d.batch2,
}
