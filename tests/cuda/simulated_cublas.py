"""cuBLAS as its manual defines it, by columns, behind the C signatures of its header."""

import ctypes
from ctypes import c_int, c_int64, c_size_t, c_void_p

import numpy as np
from cuda.simulated_cupy import on_host, submit

from rushlight._engine.core import dtypes
from rushlight._engine.devices.storage import array_at

_INVALID_VALUE, _NOT_SUPPORTED = 7, 15
_R_32F, _R_64F, _R_16F, _R_16BF = 0, 1, 2, 14
_TYPES = {
    _R_32F: dtypes.float32,
    _R_64F: dtypes.float64,
    _R_16F: dtypes.float16,
    _R_16BF: dtypes.bfloat16,
}
_SUPPORTED = {  # compute type, type of A and B, type of C
    *[(68, half, out) for half in (_R_16F, _R_16BF) for out in (half, _R_32F)],
    (68, _R_32F, _R_32F),
    (77, _R_32F, _R_32F),
    (70, _R_64F, _R_64F),
}
_streams = {}
compute_types = []


def _c_function(*argtypes, restype=c_int):
    def decorate(function):
        callback = ctypes.CFUNCTYPE(restype, *argtypes)(function)
        # Like a library's function, this knows nothing of its parameters until it is told.
        exposed = ctypes.cast(callback, ctypes.CFUNCTYPE(c_int))
        exposed.keeps = callback
        return exposed

    return decorate


@_c_function(ctypes.POINTER(c_void_p))
def cublasCreate_v2(handle):
    handle[0] = len(_streams) + 1
    _streams[handle[0]] = 0
    return 0


@_c_function(c_void_p, c_void_p)
def cublasSetStream_v2(handle, stream):
    _streams[handle] = stream or 0
    return 0


@_c_function(c_void_p, c_void_p, c_size_t)
def cublasSetWorkspace_v2(handle, workspace, nbytes):
    return _INVALID_VALUE if on_host(workspace) % 256 else 0


@_c_function(c_void_p, c_int)
def cublasSetMathMode(handle, mode):
    return 0 if mode in (0, 16) else _INVALID_VALUE


_MESSAGE = ctypes.create_string_buffer(b"the call is invalid")


@_c_function(c_int, restype=c_void_p)
def cublasGetStatusString(status):
    return ctypes.addressof(_MESSAGE)


_OPERAND = c_void_p, c_int, c_int64, c_int64


@_c_function(
    *(c_void_p, c_int, c_int, c_int64, c_int64, c_int64),
    *(c_void_p, *_OPERAND, *_OPERAND, c_void_p, *_OPERAND, c_int64, c_int, c_int),
)
def cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, *rest):
    a, b, beta, c, (count, compute, algorithm) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    if a[1] != b[1] or (compute, a[1], c[1]) not in _SUPPORTED or algorithm != -1:
        return _NOT_SUPPORTED
    operands = (a, transa, m, k), (b, transb, k, n), (c, 0, m, n)
    matrices = []
    for (address, of, leading, pitch), transposed, *shape in operands:
        rows, columns = shape[::-1] if transposed else shape
        if leading < max(1, rows):
            return _INVALID_VALUE
        stored = array_at(on_host(address), _TYPES[of], (count, rows, columns), (pitch, 1, leading))
        matrices.append(stored.mT if transposed else stored)
    scalar = ctypes.c_double if compute == 70 else ctypes.c_float
    alpha, beta = (scalar.from_address(each).value for each in (alpha, beta))
    compute_types.append(compute)

    def multiply():
        a, b, c = matrices
        with np.errstate(all="ignore"):
            c[...] = alpha * (a.astype(scalar) @ b.astype(scalar)) + (beta * c if beta else 0)

    submit(_streams[handle], multiply)
    return 0
