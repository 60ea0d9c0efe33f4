"""Runs the folder `checks` in real jobs of two and of four ranks."""

import re
import sys
from pathlib import Path

import pytest
from ranks.jobs import launch, mpiexec, run_ranks

import rushlight as rl

CHECKS = Path(__file__).parent / "checks"


@pytest.mark.parametrize(
    ("ranks", "launcher"), [(2, [*mpiexec(2), sys.executable]), (4, run_ranks(4))]
)
def test_every_check_passes_on_every_rank(tmp_path, ranks, launcher):
    status, output = launch(*launcher, CHECKS, cwd=tmp_path)
    assert status == 0, output
    names = re.findall(r"def (check_\w+)", "".join(x.read_text() for x in CHECKS.glob("*.py")))
    assert len(names) > 25
    assert {x: output.count(f"passed {x}\n") for x in names} == dict.fromkeys(names, ranks)


@pytest.mark.skipif(rl.cuda.is_available(), reason="it needs the simulator")
def test_training_on_simulated_gpus():
    status, output = launch(*mpiexec(2), sys.executable, CHECKS.with_name("on_simulated_gpus.py"))
    assert status == 0, output
