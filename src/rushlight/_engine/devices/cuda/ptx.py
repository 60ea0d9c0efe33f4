"""From a kernel's Python definition to PTX, which the driver assembles for its GPU."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from llvmlite import binding as llvm
from llvmlite import ir

from ...kernels import jit
from ...kernels.language import ENTRY
from ...kernels.target import Target
from .language import GpuKernel

P = ParamSpec("P")
TARGET = Target("ptx", "nvptx64-nvidia-cuda", "sm_75", "+ptx81", vector_bytes=4, registers=255)
"""The oldest GPU that CUDA 13 knows; its PTX serves all later ones. A thread has one lane."""


@dataclasses.dataclass(frozen=True, eq=False)
class Ptx:
    name: str
    code: bytes
    parameters: list[str]
    copies: int
    entry: str = ENTRY


def gpu_kernel(
    define: Callable[Concatenate[GpuKernel, P], None],
) -> Callable[Concatenate[int, P], Ptx]:
    """Make `define(k, *spec)` a function from a count of copies and the spec to PTX."""

    @functools.lru_cache(maxsize=2048)
    def ptx(copies: int, *spec: Any) -> Ptx:
        def build() -> tuple[list[str], bytes]:
            define(k := GpuKernel(TARGET, copies), *spec)  # type: ignore[call-arg]
            k.finish()
            return k.names, assembly(k.module)

        key = f"{define.__module__}.{define.__name__}{copies, spec}"
        parameters, code = jit.cached(key, build)
        return Ptx(define.__name__, code, parameters, copies)

    return ptx  # type: ignore[return-value]


def assembly(source: ir.Module) -> bytes:
    machine, module = jit.machine_for(TARGET), jit.tidied(source, TARGET)
    # What the CPU takes from the C library comes from NVIDIA's, under its name with a prefix.
    borrowed = [x for x in module.functions if x.is_declaration and not x.name.startswith("llvm.")]
    for function in borrowed:
        function.name = f"__nv_{function.name}"
    if borrowed:
        library = llvm.parse_bitcode(_libdevice())
        library.triple, library.data_layout = module.triple, module.data_layout
        module.link_in(library)
        for function in module.functions:
            if function.name != ENTRY and not function.is_declaration:
                function.linkage = llvm.Linkage.internal
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
        unused = llvm.create_new_module_pass_manager()
        unused.add_global_dead_code_eliminate_pass()
        for passes in (unused, builder.getModulePassManager()):
            passes.run(module, builder)
    return machine.emit_assembly(module).encode()


@functools.cache
def _libdevice() -> bytes:
    from cuda import pathfinder  # part of the extra

    return Path(pathfinder.find_bitcode_lib("device")).read_bytes()
