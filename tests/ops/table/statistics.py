"""Spread, norms, softmax and scans."""

from math import inf, nan

from ops.samples import given, mask, positive, real, refused, sample, whole

X = real(3, 4, 5)
sample("var", lambda fw, x: (x.var(), x.var(1, False, True), fw.var(x, (0, -1), correction=2)), X)
sample("std", lambda fw, x: (x.std(False), x.std(axis=1, keepdims=True)), X)
sample("var_mean", lambda fw, x: (fw.var_mean(x, -1), fw.std_mean(x, -1, unbiased=False)), X)
sample("std of equals", lambda fw, x: x.std(), given([0.1] * 3), smooth=False, twice=False)
sample(
    "sums without NaN",
    lambda fw, x: (x.nansum(), x.nanmean(1, True), x.count_nonzero(0)),
    given([[1, nan, 0], [2, 3, 4]]),
    smooth=False,
)
sample("aminmax", lambda fw, x: (x.aminmax(), x.aminmax(dim=1).max), real(3, 4, dtype="float32"))
sample(
    "cov",
    lambda fw, x, n, w: (x.cov(fweights=n, aweights=w), x[0].cov(), x.corrcoef()[0, 1:]),
    real(3, 6),
    whole(6, low=1),
    positive(6),
)

sample("softmax", lambda fw, x: (x.softmax(-1), fw.softmax(x, 0, dtype=fw.float64)), X)
sample("log_softmax", lambda fw, x: (x.log_softmax(-1), fw.log_softmax(x * 100, 1)), X)
sample("logsumexp", lambda fw, x: (x.logsumexp(-1), fw.logsumexp(x * 100, (0, 1), True)), X)
sample(
    "exponentials at the edges",
    lambda fw, x: [
        (y.softmax(-1), y.log_softmax(-1), y.logsumexp(-1)) for y in (x, x[0, 0], x[:, :0])
    ],
    given([[1, -inf], [-inf, -inf], [inf, 1], [nan, 1]], "float32"),
)

for order in (2, 1, 0, inf, -inf, 3, -1.5):
    sample(
        f"vector_norm {order}", lambda fw, x, p=order: fw.linalg.vector_norm(x, p, 1), real(3, 4)
    )
sample("norm", lambda fw, x: (x.norm(), x.norm(1, (0, 2), True), x.dist(x[0] + 1, 3)), X)
sample(
    "norms of zeros",
    lambda fw, x: [x.norm(p, 1) for p in (2, 1, 0.5, inf)],
    given([[0, 0], [0, 2], [3, -3]]),
    smooth=False,
    twice=False,
)
sample(
    "cdist",
    lambda fw, x, y: (fw.cdist(x, y), fw.cdist(x, y, 1), fw.cdist(y, y)),
    real(2, 3, 4),
    real(5, 4),
    twice=False,
)
sample("cdist of many", lambda fw, x, y: fw.cdist(x, y), real(2, 30, 4), real(5, 4))
sample("renorm", lambda fw, x: (x.renorm(2, 0, 2.3), x.clone().renorm_(1, 1, 6)), real(6, 4))

sample("cumsum", lambda fw, x: (x.cumsum(1), x.clone().cumsum_(-1), x[0, 0, 0].cumsum(0)), X)
sample(
    "cumprod",
    lambda fw, x: (x.cumprod(1), x.clone().cumprod_(0)),
    given([[2, 0, 3, 4], [0, 2, 0, 1], [1, 2, 3, 4]]),
)
sample("logcumsumexp", lambda fw, x: x.logcumsumexp(0), real(4, 2))
sample(
    "integer scans",
    lambda fw, i, m: (i.cumsum(0), i.cumprod(0), m.cumsum(0), i.cumsum(0, dtype=fw.int8), m.diff()),
    whole(6, low=50, high=99, dtype="int8"),
    mask(6),
)
sample(
    "cummax",
    lambda fw, x: (x.cummax(1), x.cummin(0)),
    given([[1, 3, 3, 2], [1, nan, 5, nan]]),
    smooth=False,
)
sample("diff", lambda fw, x: (x.diff(), fw.diff(x, 2, 0, prepend=x[:1])), real(3, 4))

refused("var of integers", lambda fw, x: x.var(), whole(3))
refused("softmax of integers", lambda fw, x: x.softmax(0), whole(3))
refused("norm of integers", lambda fw, x: x.norm(), whole(3))
refused("largest of no elements", lambda fw, x: x.norm(inf), real(0))
refused("cumsum along no dimension", lambda fw, x: x.cumsum(1), real(3))
refused("cdist of unequal rows", lambda fw, x: fw.cdist(x, x.T), real(2, 3))
