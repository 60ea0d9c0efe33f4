"""Measurements without a race: products against FMA peak, and import time."""

import compileall
import importlib.util
import statistics
import subprocess
import sys
import timeit
from functools import partial

from benchmarks.catalogue import RUSHLIGHT
from benchmarks.report import milliseconds, print_table
from benchmarks.worker import Training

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


def _multiplied(steps):
    """The FLOPs of the matrix products among a program's steps."""
    from rushlight._engine.kernels.nested import Repeat, Tiles
    from rushlight._engine.kernels.templates import Contraction

    total = 0
    for step in steps:
        if isinstance(step, Tiles):
            total += step.count * _multiplied(step.body) + _multiplied(step.last)
        elif isinstance(step, Repeat):
            total += step.times * step.parts * _multiplied(step.body)
        elif isinstance(step, Contraction):
            total += step.flops
    return total


def peak_share(options):
    """Print the share of FMA peak that a whole compiled step reaches, counting its products alone.

    Step and peak are medians of interleaved rounds.
    """
    import rushlight as rl
    from rushlight._engine.devices.cpu.peak import fma_peak

    rows = []
    for name in ("gpt", "lstm", "llama", "wide"):
        (job := Training(name, RUSHLIGHT[1])).warm_up()
        rounds = [
            (job.time_round(options.seconds)[0], fma_peak(rl.get_num_threads()))
            for _ in range(options.rounds)
        ]
        seconds, peak = map(statistics.median, zip(*rounds, strict=True))
        speed = _multiplied(job.step._replayer.history[-1].program.steps) / seconds / 1e9
        rows.append((name, milliseconds(seconds), round(speed), round(peak), f"{speed / peak:.1%}"))
    print_table("peak_share", ("workload", "step, ms", "GFLOP/s", "FMA peak", "share"), rows)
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
