"""Measures how many float32 multiply-adds the processor can do: the yardstick for kernels."""

from __future__ import annotations

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...core.dtypes import float32, float64, int64
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.target import host
from ...kernels.values import fma

_CHAINS = 12
_TURNS = 10_000_000


@kernel
def multiply_add(k: Kernel) -> None:
    lanes = k.target.lanes(float32)
    factor = k.argument("factor", float64).to(float32).spread(lanes)
    chains = [k.variable(factor + chain) for chain in range(_CHAINS)]
    with k.loop(_TURNS):
        for chain in chains:
            chain.value = fma(factor, factor, chain.value)
    total = sum((chain.value for chain in chains), factor)
    k.finish((total > 0).any().to(int64))  # a result, so that the work is not optimised away


def fma_peak(threads: int) -> float:
    """GFLOP/s with `threads` threads doing nothing else: the best of several tries."""
    routine, factor = multiply_add(), np.array([1e-3])
    run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(routine.address)
    fastest = np.inf
    with ThreadPoolExecutor(threads) as executor:
        for _ in range(10):
            start = time.perf_counter()
            list(executor.map(run, [factor.ctypes.data] * threads))
            fastest = min(fastest, time.perf_counter() - start)
    return 2 * _TURNS * _CHAINS * host().lanes(float32) * threads / fastest / 1e9
