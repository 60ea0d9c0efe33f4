"""Runs random cases between guard pages, and compares them with PyTorch in float64.

From `tests/`, `python -m stress.guarded_run START STOP` runs the cases with those seeds. It prints
each one that fails and then what ran, and a crash leaves the seed as the last line on stderr.
"""

import collections
import faulthandler
import json
import sys
import traceback

import ml_dtypes
import numpy as np
import torch
from stress import guards
from stress.cases import FLOATS, Case

import rushlight as rl
from rushlight._engine.compiler.cpu_program import CpuProgram

# Shares of the largest expected value.
TOLERANCES = {"float64": 1e-11, "float32": 3e-5, "float16": 6e-3, "bfloat16": 5e-2}
THREAD_COUNTS = (2, 1, 3)
CASES_PER_THREAD_COUNT = 100


def operands_of(fw, case, memories):
    for operand, memory in zip(case.operands, memories, strict=True):
        is_float = operand.dtype in FLOATS
        dtype = ml_dtypes.bfloat16 if operand.dtype == "bfloat16" else operand.dtype
        flat = fw.tensor(memory.astype("float64" if is_float and fw is torch else dtype))
        x = flat.as_strided(operand.shape, operand.strides).detach()
        # PyTorch's gradient of batch norm is wrong if the weight is not contiguous.
        x = x.contiguous() if fw is torch else x
        yield x.requires_grad_(is_float and case.has_gradients)


def results_of(fw, case, memories):
    """The results, the gradients, and the operands as they are afterwards."""
    operands = list(operands_of(fw, case, memories))
    names = {"fw": fw, "F": fw.nn.functional} | {f"x{at}": x for at, x in enumerate(operands)}

    def compute():
        results = eval(case.expression, names)
        results = list(results) if isinstance(results, tuple) else [results]
        if (first := results[0]).requires_grad:
            weights = np.random.default_rng(case.seed).integers(-8, 9, tuple(first.shape))
            first.backward(fw.tensor(np.array(weights / 8)).to(first.dtype))
        return results

    results = (rl.compile(compute) if fw is rl and case.is_compiled else compute)()
    return results + [x.grad for x in operands if x.grad is not None] + operands


def as_array(x):
    if isinstance(x, torch.Tensor):
        return (x.double() if x.is_floating_point() else x).numpy(force=True)
    return x.detach().numpy()


def check(case):
    memories = case.memories()
    expected = [as_array(each) for each in results_of(torch, case, memories)]
    guards.chance.seed(case.seed)
    for guards.flush_with_end in (True, False):
        found = map(as_array, results_of(rl, case, memories))
        for at, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            assert ours.shape == theirs.shape, f"result {at} has shape {ours.shape}"
            if theirs.dtype.kind != "f":
                assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs), f"result {at}"
                continue
            tolerance = max(TOLERANCES[ours.dtype.name], TOLERANCES.get(case.dtype, 0))
            largest = np.abs(theirs).max(initial=1)
            if largest < float(ml_dtypes.finfo(ours.dtype).max):
                error = np.abs(ours.astype("float64") - theirs).max(initial=0) / largest
                assert error <= tolerance, f"result {at} is off by {error:.2g}"


def count_kernels(counts):
    """Count the programs that call each kind of kernel."""
    build = CpuProgram.__init__

    def counting(self, *arguments):
        build(self, *arguments)
        counts.update({routine.name for _, routine, _ in self.labels if routine})

    CpuProgram.__init__ = counting


def main(start, stop):
    faulthandler.enable(sys.stdout)
    guards.install()
    torch.set_num_threads(1)
    count_kernels(kernels := collections.Counter())
    failed = []
    for seed in range(start, stop):
        threads = THREAD_COUNTS[seed // CASES_PER_THREAD_COUNT % len(THREAD_COUNTS)]
        if threads != rl.get_num_threads():
            rl.set_num_threads(threads)
        print(seed, file=sys.stderr, flush=True)
        try:
            check(case := Case(seed))
        except Exception:
            failed.append(seed)
            print(case, traceback.format_exc(-2), sep="\n", flush=True)
    print(json.dumps({"cases": stop - start, "failed": failed, "kernels": kernels}))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
