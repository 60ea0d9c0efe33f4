"""Where the windows of convolutions and pools lie, from ONNX's attributes."""

from __future__ import annotations

import functools
from typing import Literal

from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.shapes import ceil_div
from rushlight._engine.tensor.ops.windows import Axes, Axis
from rushlight.onnx._import.table import Ints

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def shared_out(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    """The margins before and after."""
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


@functools.lru_cache(maxsize=1024)
def geometry(
    extents: Ints,
    kernel: Ints,
    strides: Ints | None,
    dilations: Ints | None,
    pads: Ints | None,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
) -> tuple[Axes, Ints]:
    """The window along each axis, and the padding after each."""
    space = len(extents)
    strides, dilations = strides or (1,) * space, dilations or (1,) * space
    pads = pads if pads and auto_pad == "NOTSET" else (0, 0) * space
    if {len(kernel), len(strides), len(dilations), len(pads) / 2} != {space} or (
        min(*kernel, *strides, *dilations) < 1 or min(pads) < 0
    ):
        raise ShapeError(
            f"A kernel of {kernel} with strides {strides}, dilations {dilations} and pads {pads} "
            f"is no window for an input of {tuple(extents)}."
        )
    axes, afters = [], []
    for dim, (extent, taps, stride) in enumerate(zip(extents, kernel, strides, strict=True)):
        span, before, after = (taps - 1) * dilations[dim] + 1, pads[dim], pads[space + dim]
        if auto_pad.startswith("SAME"):
            reach = (ceil_div(extent, stride) - 1) * stride + span
            before, after = shared_out(max(reach - extent, 0), auto_pad)
        spare = before + extent + after - span
        outputs = spare // stride + 1
        if ceil_mode and spare % stride and outputs * stride < before + extent:
            outputs += 1  # a last window that hangs over, unless it would start in the padding
        if outputs < 1:
            raise ShapeError(f"An input of {tuple(extents)} is too small for a kernel of {kernel}.")
        axes.append(Axis(extent, outputs, taps, stride, dilations[dim], before))
        afters.append(after)
    return tuple(axes), tuple(afters)
