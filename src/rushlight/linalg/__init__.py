"""Linear algebra on matrices and batches of them."""

from rushlight._engine.tensor.ops.linalg import *
