"""Generated code loads and runs whatever the process and the processor are like."""

import os
import subprocess
import sys

import pytest

from rushlight._engine.kernels.target import host

FRAGMENTED = """
import mmap
import rushlight as rl

kept = []
for length in range(2, 8):
    pages = [mmap.mmap(-1, 4096) for _ in range(3000)]
    kept += [pages, mmap.mmap(-1, 3 << 30, prot=0)]
    pages[-5].close()  # room for one section of the next kernel, far from any other room
    x = rl.ones(3)
    assert (x.exp(), x.tanh(), x.erf(), x.log1p(), x.sin(), x.cos())[length - 2].sum() > 0
"""

EVERY_FLOAT16 = """
import numpy as np
import rushlight as rl

halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
np.testing.assert_array_equal(rl.tensor(halves).float().numpy(), halves.astype(np.float32))
floats = (np.arange(1 << 20, dtype=np.uint32) << 12).view(np.float32)
with np.errstate(all="ignore"):
    np.testing.assert_array_equal(rl.tensor(floats).half().numpy(), floats.astype(np.float16))
"""


def test_kernels_link_in_a_fragmented_address_space():
    subprocess.run([sys.executable, "-c", FRAGMENTED], check=True)


@pytest.mark.skipif(not host().is_x86, reason="needs an x86 processor")
def test_float16_converts_without_its_instructions():
    environment = os.environ | {"RUSHLIGHT_TARGET": "sse4"}
    subprocess.run([sys.executable, "-c", EVERY_FLOAT16], check=True, env=environment)
