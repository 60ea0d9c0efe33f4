"""Linear algebra on matrices and batches of them. NumPy does the factorising."""

from ..products import matmul
from .decompositions import cholesky, eigh, eigvalsh, matrix_rank, pinv, qr, svd, svdvals
from .matrices import LinAlgError
from .norms import matrix_norm, norm, vector_norm
from .products import cross, diagonal, multi_dot, vecdot
from .solving import det, inv, matrix_power, slogdet, solve, solve_triangular

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet",
    "solve", "solve_triangular", "svd", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip
