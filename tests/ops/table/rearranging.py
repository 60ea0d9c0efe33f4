"""Scatters, repeats, triangles, stacks and ranges."""

from ops.samples import given, mask, real, refused, sample, whole

X = real(3, 4)
UNIQUE, REPEATED = given([[2, 0], [1, 3]], "int64"), given([[1, 1, 0], [3, 3, 3]], "int64")
sample(
    "scatter",
    lambda fw, x, i, y: (
        x.scatter(1, i, y),
        fw.scatter(x, -1, i, 2.5),
        x.clone().scatter_(1, i, value=1),
        x.scatter(1, i[:0], y[:0]),
    ),
    X,
    UNIQUE,
    real(2, 2),
)
sample(
    "scatter from a larger source",
    lambda fw, x, i: (x.scatter(1, i, x + 1), x.scatter(1, i, 2, reduce="multiply")),
    whole(3, 4),
    UNIQUE,
)
sample("scatter_add", lambda fw, x, i, y: x.scatter_add(1, i, y), X, REPEATED, real(2, 3))
for way in ("sum", "mean", "prod", "amax", "amin"):
    sample(
        f"scatter_reduce {way}",
        lambda fw, x, i, y, way=way: (
            x.scatter_reduce(1, i, y, way),
            x.clone().scatter_reduce_(1, i, y, way, include_self=False),
        ),
        X,
        REPEATED,
        real(2, 3),
    )
sample(
    "scatter_reduce with zeros and ties",
    lambda fw, x, i, y: [x.scatter_reduce(0, i, y, way) for way in ("prod", "amax")],
    given([2, 0, 3]),
    given([0, 0, 1, 2, 2], "int64"),
    given([0, 2, 5, 0, 0]),
    smooth=False,
    twice=False,
)
sample(
    "index writes",
    lambda fw, x, i, y: (
        x.index_copy(1, i[0], y),
        x.index_fill(1, i[0] - 4, 7),
        x.clone().index_fill_(0, i[0] * 0, y[0, 0]),
        x.index_reduce(1, i[1], y, "amax"),
    ),
    X,
    UNIQUE,
    real(3, 2),
)
sample(
    "masked_scatter",
    lambda fw, x, m, y: (x.masked_scatter(m, y), x.masked_select(m)),
    X,
    mask(4),
    real(13),
    batches=False,
)
sample(
    "take",
    lambda fw, x, i: (x.take(i - 3), x.take_along_dim(i[:1], 1), fw.take_along_dim(x[0], i[0])),
    X,
    REPEATED,
)
sample("flip", lambda fw, x: (x.flip(0), fw.flip(x, (0, -1)), x.fliplr(), x.flipud()), X)
sample("roll", lambda fw, x: (x.roll(5), x.roll((-1, 6), (0, 1)), x.rot90(), x.rot90(-1)), X)
sample("repeat", lambda fw, x: (x.repeat(2, 1, 3), x.tile(2), x.repeat(0, 1), x[0, 0].repeat(2)), X)
sample(
    "repeat_interleave",
    lambda fw, x, n: (
        x.repeat_interleave(2),
        x.repeat_interleave(3, dim=0),
        fw.repeat_interleave(x, n, -1),
        fw.repeat_interleave(n),
    ),
    X,
    whole(4),
    batches=False,
)
sample("triangles", lambda fw, x: (x.tril(), x.triu(1), x.clone().tril_(-1)), real(2, 3, 4))
sample(
    "diagonals",
    lambda fw, x: (
        (x.diag(1), x[0].diag(-1), x.diag_embed(1, 0, 2), x[:1].diagflat(), x.trace()),
        (fw.block_diag(x, x[0]), x.T.clone().fill_diagonal_(9)),
    ),
    X,
)
sample(
    "stacks",
    lambda fw, x: [
        join([y, y])
        for join in (fw.hstack, fw.vstack, fw.dstack, fw.column_stack)
        for y in (x, x[0], x[0, 0])
    ],
    whole(2, 3),
)
sample(
    "uneven splits",
    lambda fw, x: (x.tensor_split(3, 1), x.tensor_split([2, 1, 9]), x.hsplit(2), x.vsplit([1])),
    X,
)
sample(
    "grids",
    lambda fw, x, y: (
        fw.meshgrid(x, y, indexing="ij"),
        fw.meshgrid([x, y, x[0]], indexing="xy"),
        fw.cartesian_prod(x, y),
        fw.atleast_3d(x, x[0]),
    ),
    real(2),
    real(3),
)
sample(
    "ranges",
    lambda fw: (
        [fw.linspace(-1, 2.5, steps) for steps in (0, 1, 2, 7)],
        fw.linspace(0, 10, 4, dtype=fw.int64),
        fw.logspace(-1, 3, 5, base=2, layout=fw.strided),
        (fw.tril_indices(3, 4), fw.triu_indices(3, 4, 1)),
    ),
)
sample(
    "bytes as another type",
    lambda fw, x: [x.contiguous().view(of) for of in (fw.int32, fw.uint8, fw.int64)],
    real(3, 4, dtype="float32"),
    batches=False,
)

refused("scatter out of range", lambda fw, x, i: x.scatter(0, i, 1), X, UNIQUE)
refused("scatter of another type", lambda fw, x, i: x.scatter(1, i, i), X, UNIQUE)
refused("scatter of too few", lambda fw, x, i: x.scatter(1, i, x[:1]), X, UNIQUE)
refused("index_copy of too many", lambda fw, x, i: x.index_copy(1, i[0], x), X, UNIQUE)
refused("masked_scatter of too few", lambda fw, x: x.masked_scatter(x == x, x[0]), X)
refused("repeat with too few counts", lambda fw, x: x.repeat(2), X)
refused("flip twice", lambda fw, x: x.flip(0, 0), X)
refused("triangle of a vector", lambda fw, x: x[0].tril(), X)
refused("hsplit unevenly", lambda fw, x: x.hsplit(3), X)
refused("bytes that do not divide", lambda fw, x: x[:, :3].view(fw.float64), X)
refused("negative steps", lambda fw: fw.linspace(0, 1, -1))
refused("tensor_split in two ways", lambda fw, x: fw.tensor_split(x, 2, sections=3), real(6))
