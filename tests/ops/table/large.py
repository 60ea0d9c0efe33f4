"""Inputs large enough for the paths that small ones skip: threads, tiles, blocks and packing."""

from ops.samples import mask, real, refused, sample, whole


def hand_written_loss(fw, x, labels):
    shifted = x - x.max(1, keepdim=True).values
    log_probabilities = shifted - shifted.exp().sum(1, keepdim=True).log()
    return -log_probabilities[fw.arange(len(x)), labels].mean(), log_probabilities


def counted_indices(fw, x, labels):
    rows = fw.arange(len(x))
    written = x.clone()
    written[rows, labels] = x[:, 0] * 2
    return written, x[rows[1:], labels[:-1]], x[rows[::2, None], fw.arange(3)]


def large(name, function, *inputs, **options):
    sample(name, function, *inputs, **({"twice": False, "batches": False} | options))


large("narrow rows by hand", hand_written_loss, real(20_011, 10), whole(20_011, high=10))
large(
    "narrow rows by pixel",
    lambda fw, x, y: fw.nn.functional.cross_entropy(x, y),
    real(4, 5, 6_001),
    whole(4, 6_001),
)
large("narrow rows with a weight", lambda fw, x, w: (x * w).softmax(-1), real(6, 5_003, 3), real(3))
large("counted indices", counted_indices, real(9_001, 10), whole(9_001, high=10))
refused("counted past the end", lambda fw, x, y: x[fw.arange(5), y], real(4, 5), whole(5))


sample(
    "as_strided of an expanded tensor",
    lambda fw, x: x.clone().expand(3, 3).as_strided((2,), (1,)),
    real(3, 1),
    batches=False,
)


def reduced_out_of_order(fw, x):
    return (x * x.cos()).permute(2, 0, 3, 1).unfold(1, 2, 2).sum(-1)


large("tiled reduction out of order", reduced_out_of_order, real(8, 3, 64, 64))
large(
    "few rows",
    lambda fw, x, w, b: [fw.nn.functional.linear(x[:n], w, b) for n in (1, 3, 16)],
    real(16, 300),
    real(777, 300),
    real(777),
)
large(
    "few rows and a large weight",
    lambda fw, x, w, b: [
        fw.nn.functional.linear(x[:4], w),
        fw.nn.functional.linear(x[:17, :700], w[:, 3:703], b),
        fw.nn.functional.linear(x.view(2, 35, -1)[:, :33], w, b),
        fw.addmm(x[:, :301], x, w.T),
    ],
    real(70, 1501),
    real(301, 1501),
    real(301),
)
large(
    "few windows and a large weight",
    lambda fw, x, w, b: [
        fw.nn.functional.conv2d(x, w, b, stride=2, padding=1),
        fw.nn.functional.conv2d(x[:1], w, dilation=2),
        fw.nn.functional.conv1d(x[..., 0], w.flatten(2), b),
    ],
    real(2, 70, 11, 9),
    real(150, 70, 3, 3),
    real(150),
)
large("one row", lambda fw, x, w: x @ w, real(1, 300), real(300, 777))
for depth in (64, 33):
    sample(
        f"bfloat16 products of depth {depth}",
        lambda fw, a, b: [
            x @ y
            for x in (a.bfloat16(), a.bfloat16().T.contiguous().T)
            for y in (b.bfloat16(), b.bfloat16().T.contiguous().T)
        ],
        real(37, depth, dtype="float32"),
        real(depth, 70, dtype="float32"),
    )


def attention(**settings):
    return lambda fw, *x: fw.nn.functional.scaled_dot_product_attention(*x, **settings)


large(
    "attention in causal blocks",
    attention(is_causal=True),
    real(2, 3, 150, 20),
    real(2, 3, 170, 20),
    real(2, 3, 170, 9),
)
large(
    "attention past the last key",
    attention(is_causal=True),
    real(1, 2, 200, 8),
    real(1, 2, 70, 8),
    real(1, 2, 70, 8),
)
large(
    "attention with a learned bias",
    attention(),
    real(2, 2, 260, 8),
    real(2, 2, 33, 8),
    real(2, 2, 33, 8),
    real(2, 260, 33),
)
large(
    "attention with a bias per key",
    attention(),
    real(2, 2, 260, 8),
    real(2, 2, 33, 8),
    real(2, 2, 33, 8),
    real(2, 1, 1, 33),
)
large(
    "attention in groups",
    attention(enable_gqa=True),
    real(2, 6, 140, 8),
    real(2, 2, 50, 8),
    real(2, 2, 50, 8),
    mask(6, 140, 50),
)
