"""From simple steps to a program for a device."""

from __future__ import annotations

from ..core.device import CPU
from ..core.device import device as Device
from ..kernels.steps import Step
from .cpu_program import CpuProgram
from .fusion import fuse
from .program import Program


def build(steps: list[Step], formats: str, device: Device) -> Program:
    """`formats` packs the arguments of a run."""
    if device is CPU:
        return CpuProgram(fuse(steps), formats)
    from .gpu_program import GpuProgram  # programs for the CPU need none of it

    return GpuProgram(fuse(steps, tiled=False), formats, device)
