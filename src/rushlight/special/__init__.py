"""The special functions of probability and information, under SciPy's names."""

import math

from rushlight._engine.api import (
    Tensor,
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    polygamma,
    round,
    sinc,
    softmax,
    xlogy,
)
from rushlight._engine.api import lgamma as gammaln
from rushlight._engine.api import sigmoid as expit
from rushlight._engine.tensor.ops.forms import written

__all__ = [
    "digamma", "erf", "erfc", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p",
    "log_softmax", "logit", "logsumexp", "ndtr", "polygamma", "psi", "round", "sinc", "softmax",
    "xlogy",
]  # fmt: skip

psi = digamma


def ndtr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The probability that a standard normal number is below `input`."""
    return written(out, erfc(input / -math.sqrt(2)) / 2)
