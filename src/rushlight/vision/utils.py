"""Batches of images as one picture."""

import os
from typing import IO, Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.shapes import ceil_div
from rushlight.nn import functional as F
from rushlight.vision.transforms.functional import to_pil_image

__all__ = ["make_grid", "save_image"]


def _as_batch(images: Tensor | list[Tensor]) -> Tensor:
    if isinstance(images, list) and all(isinstance(each, Tensor) for each in images):
        images = rl.stack(images)
    if not isinstance(images, Tensor):
        raise TypeError(
            f"make_grid: needs a tensor or a list of them, not {type(images).__name__}."
        )
    if not 2 <= images.ndim <= 4 or not images.numel():
        raise ValueError(f"make_grid: needs an image or a batch, but got {tuple(images.shape)}.")
    batch = images[(None,) * (4 - images.ndim)]
    return batch.repeat(1, 3, 1, 1) if batch.shape[1] == 1 else batch


def _stretched(batch: Tensor, value_range: tuple[float, float] | None, each: bool) -> Tensor:
    if value_range is not None:
        low, high = value_range
        return (batch.clamp(low, high) - low) / max(high - low, 1e-5)
    dims = (1, 2, 3) if each else (0, 1, 2, 3)
    raised = batch - batch.amin(dims, keepdim=True)
    return raised / raised.amax(dims, keepdim=True).clamp_min(1e-5)


@rl.no_grad()
def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lay `(N, C, H, W)` images out, `nrow` to a row, as one image. Grey becomes RGB.

    `normalize` stretches `value_range` to 0-1; its default is the extremes of the batch or, with
    `scale_each`, of each image.

    >>> tuple(make_grid(rl.zeros(5, 1, 4, 4), nrow=3).shape)
    (3, 14, 20)
    """
    batch = _as_batch(tensor)
    if nrow < 1 or padding < 0:
        raise ValueError(f"make_grid: needs nrow > 0 and padding >= 0, not {nrow} and {padding}.")
    if normalize:
        batch = _stretched(batch, value_range, scale_each)
    if len(batch) == 1:
        return batch[0]
    columns = min(nrow, len(batch))
    rows = ceil_div(len(batch), columns)
    margins = padding, 0, padding, 0, 0, 0, 0, rows * columns - len(batch)
    cells = F.pad(batch, margins, value=pad_value).unflatten(0, (rows, columns))
    grid = cells.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    return F.pad(grid, (0, padding, 0, padding), value=pad_value)


def save_image(
    tensor: Tensor | list[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Write `make_grid(tensor, **kwargs)`, with values from 0 to 1, as a picture."""
    levels = (make_grid(tensor, **kwargs).detach() * 255 + 0.5).clamp(0, 255)
    to_pil_image(levels.to(rl.uint8)).save(fp, format=format)
