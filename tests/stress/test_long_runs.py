"""Random cases between guard pages, and training on shapes that keep changing."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from stress.cases import FAMILIES

from rushlight._engine.kernels.target import TARGETS, host

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
KERNELS = {"loop", "merge", "by_rows", "multiply", "spread_tiles"}


def run(*arguments):
    command, tests = [sys.executable, *map(str, arguments)], Path(__file__).parents[1]
    return subprocess.run(command, cwd=tests, capture_output=True, text=True, timeout=7200)


@pytest.mark.parametrize("touched", ["x.data_ptr() + 12", "x.data_ptr() - 1"])
def test_the_guards_catch_one_byte_too_many(touched):
    code = f"""if True:
        import ctypes, rushlight as rl
        from stress import guards
        guards.install()
        guards.flush_with_end = {"+" in touched}
        x = rl.empty(3)
        print(len(ctypes.string_at(x.data_ptr(), 12)), flush=True)
        ctypes.string_at({touched}, 1)
    """
    done = run("-c", code)
    assert (done.stdout, done.returncode) == ("12\n", -signal.SIGSEGV)


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
@pytest.mark.parametrize(
    "count", [3 * len(FAMILIES), pytest.param(20_000, marks=pytest.mark.thorough)]
)
def test_random_cases_stay_in_bounds_and_match_pytorch(target, count, monkeypatch):
    wanted = TARGETS[target]
    if wanted.is_x86 != host().is_x86 or wanted.vector_bytes > host().vector_bytes:
        pytest.skip(f"this processor does not run {target}")
    monkeypatch.setenv("RUSHLIGHT_TARGET", target)
    done = run("-m", "stress.guarded_run", 0, count)
    assert done.returncode == 0, done.stdout + done.stderr[-300:]
    assert json.loads(done.stdout)["kernels"].keys() >= KERNELS


@pytest.mark.thorough
def test_memory_is_flat_over_fifteen_minutes_of_changing_shapes():
    done = run("-m", "stress.changing_shapes", 900)
    assert done.returncode == 0, done.stderr
    _, steps, megabytes = np.loadtxt(done.stdout.splitlines(), unpack=True)
    is_early = steps <= steps[-1] / 2  # by steps, since a busy machine runs them unevenly
    assert megabytes.max() <= 1.05 * megabytes[is_early].max(), done.stdout
