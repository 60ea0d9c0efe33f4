"""From a kernel's Python definition to loaded machine code, by way of the disk cache."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from llvmlite import binding as llvm

from . import disk_cache
from .language import ENTRY, Kernel
from .target import Target, host

if TYPE_CHECKING:
    from llvmlite.binding.orcjit import ResourceTracker

P = ParamSpec("P")


@dataclasses.dataclass(frozen=True)
class Routine:
    """A loaded kernel. The code is unloaded when the last program that holds it goes."""

    name: str
    address: int
    parameters: tuple[str, ...]
    library: ResourceTracker


@dataclasses.dataclass
class Statistics:
    compiled: int = 0
    read_from_disk: int = 0


statistics = Statistics()
_library_numbers = itertools.count()
_lock = threading.RLock()
# No other thread may hold either lock at a fork. The one registered last is taken first.
for _held in (llvm.ffi.lib._lock._lock, _lock):
    os.register_at_fork(
        before=_held.acquire, after_in_parent=_held.release, after_in_child=_held.release
    )


def kernel(define: Callable[Concatenate[Kernel, P], None]) -> Callable[P, Routine]:
    """Make `define(k, *spec)` a function from the spec to a routine, built at most once.

    The spec must be hashable, and its `repr` must say all that the code depends on.
    """

    @functools.lru_cache(maxsize=2048)
    def routine(*spec: Any, **named: Any) -> Routine:
        def build() -> tuple[list[str], bytes]:
            define(k := Kernel(host()), *spec, **named)
            return k.names, machine_code(k)

        key = f"{host()} {define.__module__}.{define.__name__}{spec}{named}"
        with _lock:
            return _link(define.__name__, *cached(key, build))

    return functools.wraps(define)(routine)  # type: ignore[return-value]


def cached(key: str, build: Callable[[], tuple[list[str], bytes]]) -> tuple[list[str], bytes]:
    """A kernel's parameters and code: from the disk, or else built and put there."""
    key = f"{_environment()} {key}"
    with _lock:
        if payload := disk_cache.read(key):
            statistics.read_from_disk += 1
            parameters, _, code = payload.partition(b"\n")
            return parameters.decode().split(), code
        names, code = build()
        disk_cache.write(key, " ".join(names).encode() + b"\n" + code)
        statistics.compiled += 1
        return names, code


def _link(name: str, parameters: list[str], code: bytes) -> Routine:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    library = builder.export_symbol(ENTRY).link(_linker(), f"{name}{next(_library_numbers)}")
    return Routine(name, library[ENTRY], tuple(parameters), library)


def machine_code(k: Kernel) -> bytes:
    """An object file for the kernel's target, which need not be this machine."""
    k.finish()
    return bytes(machine_for(k.target).emit_object(tidied(k.module, k.target)))


def tidied(source: object, target: Target) -> llvm.ModuleRef:
    """Kernels come vectorised and unrolled, so a few clean-up passes are all they need."""
    machine, module = machine_for(target), llvm.parse_assembly(str(source))
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_new_gvn_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
    return module


@functools.cache
def machine_for(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


@functools.cache
def _linker() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The older linker maps code and constants apart, and aborts if that comes to more than 2 GB.
    return llvm.create_lljit_compiler(use_jit_link=True)


@functools.cache
def _environment() -> str:
    """Everything besides its spec and its target that a kernel's code depends on."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return f"{digest.hexdigest()} {llvm.llvm_version_info}"
