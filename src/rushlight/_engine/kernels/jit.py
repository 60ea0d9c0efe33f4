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
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def kernel(define: Callable[Concatenate[Kernel, P], None]) -> Callable[P, Routine]:
    """Make `define(k, *spec)` a function from the spec to a routine, built at most once.

    The spec must be hashable, and its `repr` must say all that the code depends on.
    """

    @functools.lru_cache(maxsize=2048)
    def routine(*spec: Any, **named: Any) -> Routine:
        key = f"{_environment()} {define.__module__}.{define.__name__}{spec}{named}"
        with _lock:
            payload = disk_cache.read(key)
            if payload is None:
                payload = _build(lambda k: define(k, *spec, **named))
                disk_cache.write(key, payload)
                statistics.compiled += 1
            else:
                statistics.read_from_disk += 1
            return _link(define.__name__, payload)

    return functools.wraps(define)(routine)  # type: ignore[return-value]


def _build(define: Callable[[Kernel], None]) -> bytes:
    k = Kernel(host())
    define(k)
    return " ".join(k.names).encode() + b"\n" + machine_code(k)


def _link(name: str, payload: bytes) -> Routine:
    parameters, _, code = payload.partition(b"\n")
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    library = builder.export_symbol(ENTRY).link(_linker(), f"{name}{next(_library_numbers)}")
    return Routine(name, library[ENTRY], tuple(parameters.decode().split()), library)


def machine_code(k: Kernel) -> bytes:
    """An object file for the kernel's target, which need not be this machine."""
    k.finish()
    machine = _machine(k.target)
    module = llvm.parse_assembly(str(k.module))
    module.verify()
    # Kernels come vectorised and unrolled, so a few clean-up passes are all they need.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_new_gvn_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
    return bytes(machine.emit_object(module))


@functools.cache
def _machine(target: Target) -> llvm.TargetMachine:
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
    """Everything besides its spec that a kernel's code depends on."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return f"{digest.hexdigest()} {llvm.llvm_version_info} {host()}"
