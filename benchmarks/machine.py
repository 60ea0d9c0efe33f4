"""Measurements that are not training steps: matmul against FMA peak, and import time."""

import compileall
import importlib.util
import subprocess
import sys
import timeit
from functools import partial

from benchmarks.report import print_table

TIME_IMPORT = "from time import perf_counter as now; t = now(); import {}; print(now() - t)"


def matmul(options):
    """Print float32 matmul's share of FMA peak; both are the best of interleaved rounds."""
    import rushlight as rl
    from rushlight._engine.devices.cpu.peak import fma_peak

    rows = []
    for threads in sorted({1, rl.get_num_threads()}):
        rl.set_num_threads(threads)
        for size in (1024, 2048):
            product = partial(rl.matmul, rl.randn(size, size), rl.randn(size, size))
            product()
            peak = speed = 0.0
            for _ in range(options.rounds):
                peak = max(peak, fma_peak(threads))
                speed = max(speed, 2e-9 * size**3 / min(timeit.repeat(product, number=1, repeat=4)))
            rows.append((threads, size, round(speed), round(peak), f"{speed / peak:.1%}"))
    print_table("matmul", ("threads", "size", "GFLOP/s", "FMA peak", "share"), rows)
    return True


def imports(options):
    """Print the best time that each import takes in a new interpreter."""
    (package,) = importlib.util.find_spec("rushlight").submodule_search_locations
    compileall.compile_dir(package, quiet=1)  # as pip has done for PyTorch
    best = {"rushlight": float("inf"), "torch": float("inf")}
    for _ in range(options.rounds):
        for module in best:
            command = [sys.executable, "-c", TIME_IMPORT.format(module)]
            seconds = float(subprocess.check_output(command))
            best[module] = min(best[module], seconds)
    rows = [(name, round(1e3 * s), f"{s / best['torch']:.0%}") for name, s in best.items()]
    print_table("import", ("module", "ms", "share of PyTorch's"), rows)
    return True
