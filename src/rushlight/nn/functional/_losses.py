"""The `reduction` argument that all losses take."""

import warnings

from rushlight._engine.api import Tensor


def chosen_reduction(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    """The reduction that a loss's arguments ask for, in their present or their older spelling."""
    if size_average is not None or reduce is not None:
        reduces, averages = (each is None or each for each in (reduce, size_average))
        return ("mean" if averages else "sum") if reduces else "none"
    if reduction == "elementwise_mean":
        warnings.warn("reduction='elementwise_mean' is an old name; use 'mean'.", stacklevel=3)
        return "mean"
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(
            f"{reduction} is not a valid value for reduction; use 'none', 'mean' or 'sum'."
        )
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """The losses as they are, their sum or their mean."""
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()
