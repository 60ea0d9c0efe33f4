"""Random cases: an expression, and the shape, strides and dtype of each of its operands."""

import dataclasses
import math
import random

import numpy as np

FLOATS = ["float32"] * 7 + ["float64", "bfloat16", "float16"]
INTEGERS = ["int64", "int32", "int16", "int8", "uint8"]
# Around the widths of vectors, register tiles and blocks.
EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 63, 64, 65, 127, 128, 129, 257]


@dataclasses.dataclass
class Operand:
    dtype: str
    shape: tuple
    strides: tuple
    below: int | None = None
    """If it holds indices, their bound."""

    def memory(self, rng):
        """Just the elements that it spans. Every dtype holds these values exactly."""
        reach = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        span = 0 if 0 in self.shape else reach + 1
        if self.below or self.dtype == "bool":
            return rng.integers(0, self.below or 2, span)
        values = rng.integers(0 if self.dtype == "uint8" else -127, 128, span)
        return values / 64 if self.dtype in FLOATS else values


class Case:
    """`expression` uses `fw`, `F` and the operands `x0`, `x1` and so on."""

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.pick, self.operands = self.random.choice, []
        self.family = FAMILIES[seed % len(FAMILIES)]
        self.dtype = self.pick(FLOATS)
        self.is_compiled, self.has_gradients = self.maybe(0.5), self.maybe(0.3)
        self.expression = self.family(self)

    def __str__(self):
        mode = "compiled" if self.is_compiled else "eager"
        head = f"case {self.seed}, {mode}, gradients={self.has_gradients}: {self.expression}"
        return "\n".join([head, *(f"  x{at}: {x}" for at, x in enumerate(self.operands))])

    def maybe(self, probability):
        return self.random.random() < probability

    def allow(self, dtypes):
        if self.maybe(0.3):
            self.dtype = self.pick(dtypes)

    def extent(self, most):
        edges = [each for each in EDGES if each <= most]
        return self.pick(edges) if self.maybe(0.5) else self.random.randint(1, max(int(most), 1))

    def shape(self, rank=None, may_be_empty=False):
        """One in five is large enough for threads and tiles."""
        rank = rank or self.pick([1, 2, 2, 2, 3, 3, 4])
        room, shape = self.pick([40, 600, 600, 5000, 150_000]), []
        for left in range(rank, 0, -1):
            last = self.random.randint(room // 2 + 1, room + 1)
            shape.append(self.extent(max(room ** (1.3 / left), 1)) if left > 1 else last)
            room //= shape[-1]
        if may_be_empty and self.maybe(0.03):
            shape[0] = 0
        self.random.shuffle(shape)
        return shape

    def tensor(self, *shape, dtype=None, below=None):
        """A new operand: dense, permuted, with gaps between rows or elements, or broadcast."""
        order = list(range(len(shape)))[::-1]
        kind = self.pick(["dense"] * 4 + ["permuted", "permuted", "padded", "spaced", "broadcast"])
        if kind == "permuted":
            order = self.pick([order[::-1], order[-2:-1] + order[:-2] + order[-1:]])
        strides, stride = [0] * len(shape), self.pick([2, 3]) if kind == "spaced" else 1
        repeated = self.pick(order) if kind == "broadcast" and order else None
        for dim in order:
            if dim != repeated:
                strides[dim] = stride
                stride = stride * max(shape[dim], 1) + (kind == "padded") * self.pick([1, 3, 16])
        self.operands.append(Operand(dtype or self.dtype, shape, tuple(strides), below))
        return f"x{len(self.operands) - 1}"

    def beside(self, shape, dtype=None):
        """An operand that broadcasts to `shape`."""
        return self.tensor(*[1 if self.maybe(0.15) else n for n in shape], dtype=dtype)

    def indices(self, bound, *shape):
        return self.tensor(*shape, dtype="int64", below=bound)

    def memories(self):
        rng = np.random.default_rng(self.seed)
        return [each.memory(rng) for each in self.operands]


def loop(c):
    c.allow([*INTEGERS, "bool"])
    shape = c.shape(may_be_empty=True)
    x, dim = c.tensor(*shape), c.random.randrange(len(shape))
    forms = [
        lambda: f"{x} + {c.beside(shape)}",
        lambda: f"{x} * {c.beside(shape)} + {x}",
        lambda: f"{x} < {c.beside(shape)}",
        lambda: f"fw.where({c.beside(shape, 'bool')}, {x}, {c.beside(shape)})",
        lambda: f"{x}.clone().mul_({c.beside(shape)})",
        lambda: f"{x}.contiguous().flip({dim})",
        lambda: f"{x}.abs().to(fw.{c.pick([*FLOATS, *INTEGERS])})" if c.dtype in FLOATS else x,
        lambda: f"fw.cat([{x}, {c.tensor(*shape)}], {dim})",
        lambda: f"F.pad({x}, ({c.extent(5)}, {c.extent(20)}))",
        lambda: f"{x}.{c.pick(['exp', 'tanh'])}()" if c.dtype in FLOATS else f"~{x}",
    ]
    return c.pick(forms)()


def reduction(c):
    name = c.pick(["sum", "sum", "mean", "amax", "var", "logsumexp", "argmax", "min", "any"])
    if name in ("sum", "amax", "argmax", "min"):
        c.allow(INTEGERS)
    shape = c.shape(may_be_empty=name in ("sum", "any"))
    x = c.tensor(*shape, dtype="bool" if name == "any" else None)
    dims = sorted(c.random.sample(range(len(shape)), c.random.randint(1, len(shape))))
    if name in ("argmax", "min"):
        return f"{x}.{name}({dims[0]})"
    if name == "mean" and c.maybe(0.5):
        return f"{x} - ({x} * {c.beside(shape)}).mean({dims}, keepdim=True)"
    return f"{x}.{name}({dims}{', correction=0' * (name == 'var')})"


def lookup(c):
    c.allow(INTEGERS)
    shape = c.shape()
    x, dim = c.tensor(*shape), c.random.randrange(len(shape))
    n, count = shape[dim], c.extent(2 * shape[dim])
    taken = [*shape[:dim], count, *shape[dim + 1 :]]
    forms = [
        lambda: f"{x}.gather({dim}, {c.indices(n, *taken)})",
        lambda: f"{x}.index_select({dim}, {c.indices(n, count)})",
        lambda: f"{x}[{c.indices(shape[0], c.extent(shape[0]), 2)}]",
        lambda: f"{x}[{', '.join(c.indices(each, count) for each in shape)}]",
        lambda: f"{x}[{c.tensor(*shape, dtype='bool')}]",
        lambda: f"{x}.scatter({dim}, {c.indices(n, *taken)}, 3)",
        lambda: f"{x}.scatter_add({dim}, {c.indices(n, *taken)}, {c.tensor(*taken)})",
        lambda: f"{x}.index_add({dim}, {c.indices(n, count)}, {c.tensor(*taken)})",
    ]
    return c.pick(forms)()


def along_rows(c):
    shape = c.shape()
    dim = c.pick([len(shape) - 1, c.random.randrange(len(shape))])
    top = f"detach().topk({c.extent(min(shape[dim], 40))}, {dim})[0]"
    form = c.pick(["cumsum({})", "cummax({})", top, "softmax({})", "log_softmax({})"])
    if "softmax" not in form:
        c.allow(INTEGERS)
    return f"{c.tensor(*shape)}.{form.format(dim)}"


def product(c):
    most = c.pick([(9, 9, 9), (70, 70, 70), (70, 70, 70), (260, 260, 260), (4, 300, 1100)])
    most = c.pick([most, most, most, (20, 20, 5000), (40, 300, 1100)])
    rows, depth, columns = map(c.extent, c.random.sample(most, 3))
    batch = [c.extent(5) for _ in range(c.pick([0, 0, 1, 2]) if max(most) < 99 else 0)]
    x = c.tensor(*batch, rows, depth)
    forms = [
        lambda: f"{x} @ {c.tensor(*batch, depth, columns)}",
        lambda: f"{x} @ {c.tensor(*c.pick([(depth, columns), (depth,)]))}",
        lambda: f"F.linear({x}, {c.tensor(columns, depth)}, {c.tensor(columns)})",
        lambda: f"({x} @ {c.tensor(depth, columns)}) * {c.beside([rows, columns])}",
    ]
    return c.pick(forms)()


def convolution(c):
    rank, groups = c.pick([1, 2, 2, 2, 3]), c.pick([1, 1, 1, 2, c.extent(40)])
    inputs, outputs = (c.extent(40 if groups < 3 else c.pick([1, 2])) for _ in "io")
    taps = [c.pick([1, 2, 3, 3, 5][: 7 - rank]) for _ in range(rank)]
    stride, dilation = c.pick([1, 1, 2, 3]), c.pick([1, 1, 1, 2])
    padding = [c.random.randint(0, n // 2) for n in taps]
    space = [dilation * (n - 1) + c.extent([130, 14, 4][rank - 1]) for n in taps]
    x = c.tensor(c.extent(4), groups * inputs, *space)
    bias = c.tensor(groups * outputs) if c.maybe(0.5) else None
    settings = f"{bias}, {stride}, {padding}, groups={groups}, dilation={dilation}"
    if c.maybe(0.2):
        weight = c.tensor(groups * inputs, outputs, *taps)
        return f"F.conv_transpose{rank}d({x}, {weight}, {settings})"
    return f"F.conv{rank}d({x}, {c.tensor(groups * outputs, inputs, *taps)}, {settings})"


def winograd(c):
    """Convolutions of the kind and size for which the cost model mostly chooses it."""
    c.dtype, depth = "float32", [3] * c.maybe(0.1)
    inputs, outputs = (c.random.randint(24, c.pick([48, 48, 80])) for _ in "io")
    space = [c.random.randint(7, 12 if depth else 20) for _ in "hw"]
    x = c.tensor(c.extent(3), inputs, *depth, *space)
    weight, bias = c.tensor(outputs, inputs, *depth, 3, 3), c.tensor(outputs)
    return f"F.conv{2 + len(depth)}d({x}, {weight}, {c.pick([bias, None])}, 1, {c.pick([0, 1, 1])})"


def pooling(c):
    rank, window = c.pick([1, 2, 2, 2, 3]), c.pick([2, 2, 3])
    space = [window - 1 + c.extent([200, 24, 6][rank - 1]) for _ in range(rank)]
    x = c.tensor(c.extent(5), c.extent(40), *space)
    geometry = f"{window}, {c.pick([1, 2, window])}, {c.pick([0, 1])}, ceil_mode={c.maybe(0.3)}"
    forms = [f"F.{kind}_pool{rank}d({x}, {geometry})" for kind in ("max", "max", "avg")]
    return c.pick([*forms, f"F.adaptive_avg_pool{rank}d({x}, {c.extent(4)})"])


def norm(c):
    shape = [max(n, 2) for n in c.shape(c.pick([2, 3, 4]))]
    x, kind = c.tensor(*shape), c.pick(["layer", "rms", "batch", "group"])
    width = shape[-1 if kind in ("layer", "rms") else 1]
    weight = c.tensor(width)
    if kind == "rms":
        return f"F.rms_norm({x}, [{width}], {weight}, eps=0.1)"
    groups = math.gcd(width, c.pick([1, 2, 6]) if math.prod(shape[1:]) > 6 else 1)
    middle = {"layer": [width], "batch": "None, None", "group": groups}[kind]
    training = ", True" * (kind == "batch")
    return f"F.{kind}_norm({x}, {middle}, {weight}, {c.tensor(width)}{training}, eps=0.1)"


def attention(c):
    batch, heads, shared = c.extent(2), c.extent(3), c.pick([1, 1, 2])
    queries, keys = c.extent(c.pick([4, 40, 150])), c.extent(c.pick([40, 150]))
    width = c.extent(48)
    q = c.tensor(batch, heads * shared, queries, width)
    k, v = (c.tensor(batch, heads, keys, n) for n in (width, c.pick([width, c.extent(48)])))
    masks = [
        lambda: "None",
        lambda: "is_causal=True",
        lambda: c.tensor(queries, keys, dtype="bool"),
        lambda: f"{c.beside([batch, 1, queries, keys])}.detach()",
    ]
    mask = c.pick(masks)()
    return f"F.scaled_dot_product_attention({q}, {k}, {v}, {mask}, enable_gqa={shared > 1})"


FAMILIES = [loop] * 4 + [reduction, lookup, product] * 3 + [along_rows] * 2
FAMILIES += [convolution, winograd, pooling, norm, attention]
