"""One source for every instruction set."""

from pathlib import Path

import pytest
from compile import test_random_programs as random_programs
from engine.processes import python, run
from ops import test_table as table

from rushlight._engine.kernels.target import TARGETS, host

ELF_AARCH64 = 183


def test_a_sample_of_operations_and_programs():
    for sample in table.VALID[:: len(table.VALID) // 30]:
        table.test_values_and_gradients_match_pytorch(sample, "compiled")
    for seed in range(3):
        random_programs.test_eager_and_compiled_follow_pytorch("large", seed)


@pytest.mark.parametrize("name", ["avx2", "sse4"])
def test_narrower_x86_targets(name):
    if not host().is_x86 or host().vector_bytes <= TARGETS[name].vector_bytes:
        pytest.skip(f"{name} is not narrower than this processor")
    sample = f"{__file__}::{test_a_sample_of_operations_and_programs.__name__}"
    maths = str(Path(__file__).with_name("test_maths.py"))
    run("-m", "pytest", "-q", "-p", "no:cacheprovider", sample, maths, RUSHLIGHT_TARGET=name)


def test_a_target_that_cannot_run_is_refused():
    code = """
        try:
            rl.ones(3)
        except RuntimeError as error:
            print(error)
    """
    assert "RUSHLIGHT_TARGET is 'mmx'" in python(code, RUSHLIGHT_TARGET="mmx")


def test_every_kernel_of_a_training_step_compiles_for_neon(tmp_path):
    code = """
        from engine.training import trainer
        from rushlight._engine.compiler.cpu_program import CpuProgram
        from rushlight._engine.devices.cpu.threads import Pool
        from rushlight._engine.kernels import jit

        def inspect(name, parameters, code):
            print(int.from_bytes(code[18:20], "little") if code[1:4] == b"ELF" else name)
            return jit.Routine(name, 0, tuple(parameters), None)

        jit.llvm.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
        jit._link, CpuProgram.run = inspect, lambda self, arguments: None
        Pool._serve = lambda *arguments: None
        trainer(rl.compile)(24)
    """
    options = {"RUSHLIGHT_CACHE": str(tmp_path), "RUSHLIGHT_TARGET": "neon", "OMP_NUM_THREADS": "2"}
    machines = python(code, **options).split()
    assert len(machines) > 20 and set(machines) == {str(ELF_AARCH64)}
