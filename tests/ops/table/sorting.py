"""Order, rank and counting."""

from math import inf, nan

from ops.samples import given, mask, real, refused, sample, whole

X = real(4, 7)
TIES = given([[2, nan, -0.0, 2, 0.0, -inf, nan], [1, 1, 5, 1, 5, -1, 5]], "float32")
sample("sort", lambda fw, x: (x.sort(), fw.sort(x, 0, True).values, x.msort()), X)
sample(
    "sort with ties",
    lambda fw, x, i, m: [
        (y.sort(stable=True), y.argsort(descending=True, stable=True))
        for y in (x, x.double(), i, m, x[0, 0], x[:, :0])
    ],
    TIES,
    whole(2, 7, dtype="uint8"),
    mask(7),
)
sample(
    "topk",
    lambda fw, x: (x.topk(3), fw.topk(x, 2, 0, largest=False), x.topk(0)),
    X,
    other_types=False,
)
sample(
    "median", lambda fw, x: (x.median(), x.median(0), x.kthvalue(2, 1, True)), X, other_types=False
)
sample(
    "median with ties",
    lambda fw, x: (x.median(), x.median(1), x.nanmedian(), x.nanmedian(1).values),
    TIES,
)
sample("median shares its gradient", lambda fw, x: x.median(), given([1, 2, 2, 3]), smooth=False)
sample("mode", lambda fw, x: (x.mode(), x.mode(0, True)), whole(4, 9))
sample(
    "quantile",
    lambda fw, x: (
        x.quantile(0.3),
        x.quantile(x.new_tensor([0.1, 0.75]), 1, True),
        [x.quantile(0.4, 0, interpolation=way) for way in ("lower", "nearest", "midpoint")],
    ),
    X,
    batches=False,
)
sample(
    "quantile with NaN",
    lambda fw, x: (x.quantile(0.6, 1), x.nanquantile(0.6, 1)),
    TIES,
    batches=False,
)
sample(
    "searchsorted",
    lambda fw, rows, x: (
        fw.searchsorted(rows.sort().values, x),
        fw.searchsorted(rows, x, side="right", sorter=rows.argsort(), out_int32=True),
        fw.bucketize(x + 0.5, rows[0].sort().values, right=True),
        fw.searchsorted(rows[0].sort().values, 2),
    ),
    whole(2, 6),
    whole(2, 3),
)
sample(
    "unique",
    lambda fw, i, x: (
        i.unique(),
        fw.unique(i, return_inverse=True, return_counts=True),
        fw.unique(i, return_inverse=True, dim=1),
        i.unique_consecutive(return_counts=True),
        i.unique_consecutive(True, True, 1),
        i[:0].unique(return_counts=True),
        x[1].unique(),
    ),
    whole(2, 12, high=3),
    TIES,
    batches=False,
)
sample(
    "counting",
    lambda fw, i, x: (
        i.bincount(),
        fw.bincount(i, x, minlength=9),
        i.bincount(i),
        x.histc(4),
        fw.histc(x, 3, -1, 1),
        fw.isin(i, i[:2]),
        fw.isin(i, 3, invert=True),
        i.argwhere(),
    ),
    whole(30),
    real(30, dtype="float32"),
    batches=False,
)

refused("topk of too many", lambda fw, x: x.topk(8), X)
refused("kthvalue from zero", lambda fw, x: x.kthvalue(0), X)
refused("median along nothing", lambda fw, x: x.median(0), real(0, 2))
refused("quantile above one", lambda fw, x: x.quantile(1.5), X)
refused("bincount of negatives", lambda fw, x: (x - 9).bincount(), whole(3))
refused("searchsorted in other rows", lambda fw, x: fw.searchsorted(x, x[:2]), X)
refused("median of all into out", lambda fw, x: fw.median(x, out=fw.zeros(())), X)
refused("median of all with keepdim", lambda fw, x: x.median(keepdim=True), X)
refused("nonzero as a tuple into out", lambda fw, x: fw.nonzero(x, as_tuple=True, out=x), X)
refused("the places of where into out", lambda fw, x: fw.where(x > 0, out=x), X)
refused("isin of two numbers", lambda fw, x: fw.isin(1, 2), X)
