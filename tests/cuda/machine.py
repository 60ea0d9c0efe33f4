"""The GPU that the tests run on: a real one if there is one, and else the simulator."""

import contextlib
import functools
import re
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest
from cuda import pathfinder, simulated_cublas, simulated_cudnn, simulated_cupy

import rushlight as rl
from rushlight._engine.devices.cuda import blas, dnn, driver, ptx
from rushlight._engine.kernels import jit

IS_REAL = rl.cuda.is_available()
LIBRARIES = (driver.cupy(), driver.cudnn()) if rl.backends.cuda.is_built() else None
simulated_only = pytest.mark.skipif(IS_REAL, reason="it looks inside the simulator")
_in_use, _unassembled = {}, []


def _assembly(source, real=ptx.assembly):
    """The simulator runs the IR that the PTX came from."""
    simulated_cupy.sources[code := real(source)] = str(source)
    _unassembled.append(code)
    return code


@functools.cache
def _uncached_jit():
    """The disk cache keeps no IR."""
    return types.SimpleNamespace(**vars(jit) | {"cached": lambda key, build: build()})


@contextlib.contextmanager
def present():
    if IS_REAL:
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", simulated_cupy)
        patch.setitem(sys.modules, "cudnn", simulated_cudnn)
        patch.setattr(blas, "open_library", lambda: simulated_cublas)
        patch.setattr(dnn, "load_runtime", lambda: None)
        patch.setattr(ptx, "assembly", _assembly)
        patch.setattr(ptx, "jit", _uncached_jit())
        patch.setattr(driver, "in_use", _in_use)
        patch.setattr(driver, "_survey", driver._survey.__wrapped__)
        yield
        simulated_cupy.drain()
    assert not simulated_cupy.overruns, simulated_cupy.overruns.pop()


def assemble(code, architecture):
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "kernel.ptx")).write_bytes(code)
        command = [pathfinder.find_nvidia_binary_utility("ptxas"), f"-arch={architecture}", source]
        done = subprocess.run(
            [*command, "-o", source.with_suffix(".cubin")], capture_output=True, text=True
        )
    assert done.returncode == 0 and not done.stderr, done.stderr


def assemble_all():
    """Put every kernel that has been made since the last call through ptxas, as one module."""
    parts = [code.decode().partition(".address_size 64") for code in _unassembled]
    _unassembled.clear()
    own_names = r"\b(kernel|shared_room|__cudart_|__internal_|__nv_)"
    bodies = [re.sub(own_names, rf"n{at}_\1", body) for at, (_, _, body) in enumerate(parts)]
    for architecture in ("sm_80", "sm_90") if parts else ():
        assemble("".join([*parts[0][:2], *bodies]).encode(), architecture)
