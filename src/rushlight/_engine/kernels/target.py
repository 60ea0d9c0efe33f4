"""What kernels need to know of the processor they are generated for."""

from __future__ import annotations

import dataclasses
import functools
import os

from llvmlite import binding as llvm

from ..core.dtypes import dtype


@dataclasses.dataclass(frozen=True)
class Target:
    """An instruction set. All targets share one source; these numbers are all that differs."""

    name: str
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    cheap_masks: bool = False
    """Whether a masked access costs no more than a plain one, so tails need no extra code."""

    pair_products: bool = False
    """Whether one instruction multiplies pairs of bfloat16 and adds them to float32 sums."""

    def lanes(self, of: dtype) -> int:
        return self.vector_bytes // of.itemsize

    @property
    def converts_float16(self) -> bool:
        return self.name != "sse4"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_AVX512 = "+avx512f,+avx512vl,+avx512bw,+avx512dq"

# Widest first. `features` lists what a processor must have.
TARGETS = {
    "avx512": Target("avx512", _X86, "x86-64-v4", _AVX512, 64, 32, cheap_masks=True),
    "avx2": Target("avx2", _X86, "x86-64-v3", "+avx2,+fma,+f16c", 32, 16),
    "sse4": Target("sse4", _X86, "x86-64-v2", "+sse4.2", 16, 16),
    "neon": Target("neon", _ARM, "generic", "+neon", 16, 32),
}


@functools.cache
def host() -> Target:
    """The widest target this machine runs, or the one named by `RUSHLIGHT_TARGET`."""
    triple = llvm.get_process_triple()
    if triple.startswith(("aarch64", "arm64")):
        runnable = ["neon"]
    else:
        present = llvm.get_host_cpu_features()
        runnable = [
            name
            for name, target in TARGETS.items()
            if all(present.get(feature[1:]) for feature in target.features.split(","))
        ]
    if not runnable:
        raise RuntimeError(f"rushlight needs an x86-64 or AArch64 processor; this is {triple}.")
    name = os.environ.get("RUSHLIGHT_TARGET") or runnable[0]
    if name not in runnable:
        raise RuntimeError(
            f"RUSHLIGHT_TARGET is {name!r}, but this processor runs only {runnable}."
        )
    target = dataclasses.replace(TARGETS[name], triple=triple)
    if name == "avx512" and present.get("avx512bf16"):
        return dataclasses.replace(target, features=f"{_AVX512},+avx512bf16", pair_products=True)
    return target
