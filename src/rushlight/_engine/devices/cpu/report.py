"""What `rushlight info` says of the CPU."""

from __future__ import annotations

from llvmlite import binding as llvm

from ...kernels import disk_cache
from ...kernels.target import host
from . import threads


def describe() -> dict[str, str]:
    target, entries = host(), disk_cache.entries()
    megabytes = sum(status.st_size for _, status in entries) / 1e6
    return {
        "CPU target": f"{target.name} ({8 * target.vector_bytes}-bit vectors) "
        f"on {llvm.get_host_cpu_name()}, LLVM {llvm.llvm_version_info[0]}",
        "Threads": str(threads.pool().size),
        "Kernel cache": f"{disk_cache.directory()} ({len(entries)} kernels, {megabytes:.1f} MB)",
    }
