"""Reductions and matrix products."""

from math import nan

from ops.samples import given, mask, real, refused, sample, whole

for name in ("sum", "mean", "amax", "amin"):
    for dim in ((), 0, -1, (0, 2)):
        sample(
            f"{name} over {dim}",
            lambda fw, x, f=name, d=dim: getattr(x, f)(d, keepdim=d == 0),
            real(19, 3, 21),
        )
    sample(f"{name} of 0-d", lambda fw, x, f=name: getattr(x, f)(0), real())
for name in ("max", "min", "argmax", "argmin"):
    sample(
        name,
        lambda fw, x, f=name: [getattr(x, f)(), getattr(x, f)(0), getattr(x, f)(-1, True)],
        real(5, 37),
    )
    sample(
        f"{name} with NaN and ties",
        lambda fw, x, f=name: getattr(x, f)(1),
        given([[1, nan, nan], [2, 2, 2]], "float32"),
    )

sample("sum of nothing", lambda fw, x: (x.sum(), x.sum(0), x.sum(1), x.prod(0)), real(0, 3))
sample("long sums", lambda fw, x: (x.sum(), x.sum(0), x.mean(1)), real(40_003, 7))
sample("wide sums", lambda fw, x: (x.sum(0), x.amax(1)), real(9, 20_011))
sample(
    "integer reductions",
    lambda fw, x, m: (x.sum(), x.prod(0), x.amax(1), m.sum(1), m.any(0), m.all(), x.any()),
    whole(3, 40, dtype="int8"),
    mask(3, 40),
)
sample("prod", lambda fw, x: (x.prod(), x.prod(1)), real(3, 4))
sample("prod with zeros", lambda fw, x: x.prod(1), given([[0, 2, 3], [0, 0, 2], [1, 2, 3]]))
sample("amax with ties", lambda fw, x: (x.amax(), x.max()), given([1, 3, 3]), smooth=False)
sample(
    "amax with NaN",
    lambda fw, x: (x.amax(1), x.max()),
    given([[1, nan], [3, 2]]),
    smooth=False,
    twice=False,
)
sample(
    "any along no dimension", lambda fw, m: (m.any(()), m.all(axis=0, keepdims=True)), mask(2, 3)
)

for left, right in [
    ((5, 7), (7, 3)), ((67, 130), (130, 83)), ((1, 9), (9, 1)), ((7,), (7,)), ((4, 7), (7,)),
    ((7,), (2, 7, 3)), ((2, 3, 7), (7, 20)), ((3, 1, 4, 5), (2, 5, 6)), ((0, 3), (3, 2)),
    ((2, 0), (0, 3)), ((3, 2100), (2100, 5)), ((300, 290), (290, 310)),
]:  # fmt: skip
    sample(f"matmul {left} {right}", lambda fw, a, b: a @ b, real(*left), real(*right))

sample("matmul transposed", lambda fw, a, b: a.T @ b.T, real(33, 20), real(70, 33))
sample(
    "matmul of other types",
    lambda fw, a, h: (a @ a.T, h @ h.T),
    whole(3, 20, dtype="int32"),
    real(3, 20, dtype="float16"),
)
sample("mm and bmm", lambda fw, a, b: (a[0].mm(b[0]), a.bmm(b)), real(2, 3, 4), real(2, 4, 5))
sample(
    "addmm",
    lambda fw, c, a, b: (
        fw.addmm(c, a, b),
        fw.addmm(c, a, b, beta=3, alpha=2),
        fw.addmm(c, a, b, beta=0),
    ),
    real(3, 1),
    real(3, 4),
    real(4, 5),
)

refused("mean of integers", lambda fw, x: x.mean(), whole(3))
refused("max of nothing", lambda fw, x: x.max(), real(0))
refused("max along nothing", lambda fw, x: x.max(1), real(2, 0))
refused("a dimension twice", lambda fw, x: x.sum((0, 0)), real(2, 2))
refused("matmul of other depths", lambda fw, x: x @ x, real(2, 3))
refused("matmul of mixed types", lambda fw, x: x @ x.double(), real(2, 2))
refused("mm of a batch", lambda fw, x: x.mm(x), real(2, 2, 2))
refused("argmax of Booleans", lambda fw, m: m.argmax(), mask(3))
