"""Shapes that choose among the ways in which a loop walks memory."""

import numpy as np
from ops.samples import given, real, refused, sample, whole


def row(name, function, *inputs, **options):
    sample(name, function, *inputs, **({"twice": False, "batches": False} | options))


def last(fw, x):
    return x.contiguous(memory_format=fw.channels_last)


row(
    "reductions of a block of rows, and of one more",
    lambda fw, x: [(x[:, :n].sum(1), x[:, :n].amax(1)) for n in (2, 16, 17)],
    real(3, 17, 37),
    other_types=False,
)
row(
    "sums of few and of many rows, in chunks",
    lambda fw, x: (x.sum(1), x.reshape(3, -1).sum(1), x.reshape(5, -1).sum(0)),
    real(300, 505),
    other_types=False,
)
sample(
    "reductions of a permuted view",
    lambda fw, x: (x.permute(2, 0, 1).sum(2), x.permute(2, 1, 0).amin(1, keepdim=True)),
    real(3, 5, 19),
)
row(
    "scatters whose lanes collide",
    lambda fw, x, i, y: (
        x.scatter_add(1, i, y),
        x.index_add(1, i[0], y),
        x.scatter_reduce(0, i[:, :5], y[:, :5], "amax"),
        x.flatten().index_put((i,), y, accumulate=True),
    ),
    real(19, 5),
    whole(19, 37),
    real(19, 37),
    other_types=False,
)
row(
    "the last of colliding writes wins",
    lambda fw, x, i, y: (x.scatter(1, i, y.T), x.flatten().index_put((i,), y.T)),
    whole(19, 5),
    whole(19, 37),
    whole(37, 19, high=1000),
)
refused(
    "scatter out of range in the last lane",
    lambda fw, x, i: x.scatter_add(0, i, x),
    real(17),
    given([0] * 16 + [17], "int64"),
)
sample(
    "writes in place and to out, with history",
    lambda fw, x, i, y: (
        (x * 2).index_add_(1, i, y),
        (x * 2).index_copy_(1, i, y),
        (x * 2).index_fill_(1, i - 4, 3),
        (x * 2).scatter_(1, i.expand(3, 2), y),
        (x * 2)[1:].scatter_add_(1, i.expand(2, 2), y[:2]),
        x[0, 0].index_add(0, i[1:], y[0, 0]),
    ),
    real(3, 4),
    given([3, 0], "int64"),
    real(3, 2),
)
row(
    "picks of rows and columns",
    lambda fw, x, rows, near, far: [x[:, rows[:, None], at] for at in (near, near * 4, far)],
    real(2, 7, 90),
    whole(35, low=-7, high=7),
    given(np.arange(-40, 0) // 2, "int64"),
    whole(21, low=-90, high=90),
)
refused(
    "a picked row out of range",
    lambda fw, x, i: x[i[:, None], fw.arange(20).flip(0)],
    real(3, 20),
    given([0] * 17 + [3], "int64"),
)
row(
    "padding and resizing of wide images",
    lambda fw, x: [
        (
            fw.nn.functional.pad(y, (3, -1, 0, 2), value=0.5),
            fw.nn.functional.pad(y, (18, 2, 0, 17), "reflect"),
            fw.nn.functional.interpolate(y, (41, 22)),
            fw.nn.functional.interpolate(y, (23, 50), mode="bilinear"),
            fw.nn.functional.adaptive_avg_pool2d(y, (4, 3)),
        )
        for y in (x, last(fw, x))
    ],
    real(2, 3, 19, 37),
    other_types=False,
)
row(
    "antialiasing with many taps",
    lambda fw, x: fw.nn.functional.interpolate(x, (9, 4), mode="bilinear", antialias=True),
    real(1, 2, 11, 37),
    other_types=False,
)
row(
    "norms of transposed rows",
    lambda fw, x, w: (
        fw.nn.functional.layer_norm(x.T, (19,), w),
        fw.nn.functional.rms_norm(x.T, (19,), w),
    ),
    real(19, 21),
    real(19),
)
row(
    "sort on both sides of the kernel's limit",
    lambda fw, x: [
        x[:, :n].sort(stable=True, descending=down) for n in (64, 65) for down in (False, True)
    ],
    given(np.resize([2, np.nan, -0.0, 2, 0.0, -np.inf, 7], (3, 65)), "float32"),
)
sample(
    "enlarging by nearest",
    lambda fw, x: [
        fw.nn.functional.interpolate(x, scale_factor=factor, mode=mode)
        for factor, mode in (((1.25, 3), "nearest"), ((1.5, 7.9), "nearest-exact"))
    ],
    real(1, 2, 5, 9),
)
row(
    "rows added to a transposed target",
    lambda fw, x, i, y: (x.T.index_add(0, i, y), x.T.index_select(0, i)),
    real(21, 5),
    whole(37),
    real(37, 21),
    other_types=False,
)
row(
    "sums of long rows",
    lambda fw, x, y: (x.sum(1), (x * y).sum(), x.var(1), x[:, :1025].mean(1), x.amax(1)),
    real(2, 2100),
    real(2100),
)
row(
    "fills too large for the cache",
    lambda fw: (
        [
            fw.full((4_200_001 // of.itemsize,), value, dtype=of).unique()
            for of, value in (
                (fw.float32, 0),
                (fw.float32, 2.5),
                (fw.bfloat16, 1.1),
                (fw.int64, -1),
            )
        ]
        + [1 / fw.full((1_100_001,), -0.0)[-3:]]
    ),
)
row(
    "narrow rows added by index",
    lambda fw, x, i, y: x.index_add(0, i, y),
    real(5, 7),
    whole(37),
    real(37, 7),
    other_types=False,
)
