"""Products beyond `matmul`, and linear algebra."""

from math import inf

from ops.samples import given, real, refused, sample, whole

for equation, shapes in {
    "bij,bjk->bik": [(2, 3, 4), (2, 4, 5)],
    "ji, kj": [(4, 3), (5, 4)],
    "...ii->i...": [(2, 3, 3)],
    "i,j->ji": [(3,), (4,)],
    "...j,...jk": [(2, 1, 1), (3, 4, 2)],
    "bn,anm,bm->a": [(2, 3), (4, 3, 5), (2, 5)],
}.items():
    operands = [real(*shape) for shape in shapes]
    sample(f"einsum {equation}", lambda fw, *x, e=equation: fw.einsum(e, *x), *operands)
sample(
    "einsum of one is a view",
    lambda fw, x: (y := x.clone(), fw.einsum("ii->i", y).mul_(2)),
    real(3, 3),
)
sample("einsum by numbers", lambda fw, x: fw.einsum(x, [0, 1], x, [2, 1], [2, 0]), whole(2, 3))
sample(
    "vector products",
    lambda fw, a, x: (x.dot(x), a.mv(x), x.outer(a[0]), a.inner(a), x.kron(x), a.cross(a + x, 1)),
    real(2, 3),
    real(3),
)
sample(
    "added products",
    lambda fw, c, a: (
        fw.baddbmm(c, a, a.mT, beta=3, alpha=2),
        fw.addbmm(c, a, a.mT, beta=0),
        c.addmv(a[0], a[1, 0]),
        c.addr(c, c, alpha=3),
    ),
    real(3),
    real(2, 3, 4),
)
sample(
    "tensordot",
    lambda fw, a, b: (fw.tensordot(a, b), fw.tensordot(a, b, ([2], [1])), fw.tensordot(a, b, 0)),
    real(2, 3, 4),
    real(3, 4),
)
sample(
    "linalg products",
    lambda fw, a: (
        fw.linalg.multi_dot([a[0], a.T, a]),
        fw.linalg.vecdot(a, a),
        fw.linalg.cross(a, a.flip(0)),
    ),
    real(2, 3),
)


def regular(fw, a):
    return a + 5 * fw.eye(a.shape[-1], dtype=a.dtype)


def definite(fw, a):
    return regular(fw, a @ a.mT)


def aligned(vectors):
    """The sign of a singular vector or an eigenvector is arbitrary."""
    return vectors * vectors[..., :1, :].sign()


A, B = real(2, 3, 3), real(3, 4)
sample("inv", lambda fw, a: (fw.linalg.inv(regular(fw, a)), regular(fw, a).matrix_power(-3)), A)
sample("matrix_power", lambda fw, a: [a.matrix_power(n) for n in (0, 1, 5)], A)
sample(
    "solve",
    lambda fw, a, b: (
        fw.linalg.solve(regular(fw, a), b),
        fw.linalg.solve(regular(fw, a), b[:, 0]),
        fw.linalg.solve(regular(fw, a), b.T, left=False),
    ),
    A,
    B,
)
sample(
    "solve_triangular",
    lambda fw, a, b: (
        fw.linalg.solve_triangular(regular(fw, a), b, upper=True),
        fw.linalg.solve_triangular(a, b.T, upper=False, left=False, unitriangular=True),
    ),
    A,
    B,
)
sample("det", lambda fw, a: (a.det(), fw.linalg.slogdet(a), regular(fw, a).logdet()), A)
sample(
    "cholesky",
    lambda fw, a, b: (
        fw.linalg.cholesky(definite(fw, a), upper=True),
        b.cholesky_solve(fw.linalg.cholesky(definite(fw, a))),
        fw.linalg.cholesky(definite(fw, a)).cholesky_inverse(),
    ),
    A,
    B,
)
sample(
    "gradient of a Cholesky factor",
    lambda fw, a, b: b.cholesky_solve(a, upper=True),
    given([[2, 1], [0, 3]]),
    real(2, 2),
    smooth=False,
)
sample(
    "eigh",
    lambda fw, a: (
        aligned(fw.linalg.eigh(a + a.mT).eigenvectors),
        fw.linalg.eigvalsh(a + a.mT, "U"),
    ),
    A,
)
for shape in ((2, 3, 3), (4, 2), (2, 4)):
    sample(f"qr {shape}", lambda fw, a: fw.linalg.qr(a), real(*shape))
    sample(
        f"svd {shape}",
        lambda fw, a: (aligned(a.svd().U), aligned(a.svd().V), fw.linalg.svdvals(a)),
        real(*shape),
    )
    sample(
        f"pinv {shape}", lambda fw, a: fw.linalg.pinv(a + fw.eye(*a.shape[-2:]) * 4), real(*shape)
    )
sample(
    "full factors",
    lambda fw, a: (
        (fw.linalg.qr(a, "complete"), fw.linalg.qr(a, "r").R, fw.linalg.svd(a).U.abs()),
        (fw.linalg.matrix_rank(a @ a.T), fw.linalg.matrix_rank(a, atol=9), a[:0, :0].det()),
    ),
    real(3, 2, dtype="float64"),
)
sample(
    "matrix norms",
    lambda fw, a: (
        [fw.linalg.matrix_norm(a, order) for order in ("fro", "nuc", 1, -2, inf)],
        (fw.linalg.norm(a), fw.linalg.norm(a, -1, (2, 0), True), fw.linalg.norm(a, 1, 0)),
    ),
    A,
)

refused("einsum of unequal extents", lambda fw, x: fw.einsum("ij,ij", x, x.T), B)
refused("einsum of too few subscripts", lambda fw, x: fw.einsum("i", x), B)
refused("einsum to an unknown subscript", lambda fw, x: fw.einsum("ij->k", x), B)
refused("dot of matrices", lambda fw, x: x.dot(x), B)
refused("inv of a singular matrix", lambda fw, x: fw.linalg.inv(x), given([[1, 2], [2, 4]]))
refused("inv of an oblong", lambda fw, x: fw.linalg.inv(x), B)
refused("inv of integers", lambda fw, x: fw.linalg.inv(x), whole(2, 2))
refused("cholesky of an indefinite", lambda fw, x: fw.linalg.cholesky(x), given([[1, 2], [2, 1]]))
refused("norm of three dimensions", lambda fw, x: fw.linalg.norm(x, 2), A)

sample(
    "baddbmm truncates the factors of integers",
    lambda fw, x: fw.baddbmm(x, x, x, beta=2.7, alpha=0.5),
    whole(2, 3, 3),
)
sample(
    "addr of Booleans",
    lambda fw, x: fw.addr(x > 3, x[0] > 1, x[1] > 1, beta=3, alpha=2),
    whole(4, 4),
)
sample("adjoint", lambda fw, x: x.adjoint(), real(2, 3, 4))
sample(
    "cdist with equal largest gaps",
    lambda fw, x, y: fw.cdist(x, y, inf),
    given([[1.0, -1.0], [2.0, 0.0]]),
    given([[0.0, 0.0]]),
    smooth=False,
    twice=False,
)
sample("baddbmm can be viewed", lambda fw, x: x.mT.baddbmm(x, x).view(-1), real(2, 3, 3))
refused("pinv with rcond and rtol", lambda fw, x: fw.linalg.pinv(x, 0.1, rtol=0.2), real(3, 3))
refused("rank with tol and atol", lambda fw, x: fw.linalg.matrix_rank(x, 0.1, atol=0.2), real(3, 3))
