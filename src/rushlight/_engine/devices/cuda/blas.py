"""Matrix products on cuBLAS. CuPy refuses to call it while a graph is captured, so ctypes does."""

from __future__ import annotations

import ctypes
import functools
from ctypes import c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

from ...core import dtypes, options
from ...kernels.expressions import View
from .gpu import Gpu

_TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_DEFAULT_ALGORITHM = -1
_WORKSPACE_BYTES = 32 << 20

_MATRICES = c_void_p, c_int, c_int64, c_int64  # address, type, leading dimension, batch stride
_SIGNATURES = {
    "cublasCreate_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasGemmStridedBatchedEx_64": (
        *(c_void_p, c_int, c_int, c_int64, c_int64, c_int64),
        *(c_void_p, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES),
        *(c_int64, c_int, c_int),
    ),
}


class Matrices(NamedTuple):
    """How cuBLAS, whose matrices lie by columns, finds the transposes of a batch of ours."""

    transposed: bool
    leading: int
    batch_stride: int

    @classmethod
    def of(cls, view: View) -> Matrices | None:
        """None if it cannot, and they must be copied. `view` is (batch, rows, columns)."""
        (count, *shape), (pitch, *strides) = view.shape, view.strides
        for transposed, way in ((False, 1), (True, -1)):
            (lines, length), (between, along) = shape[::way], strides[::way]
            if (length == 1 or along == 1) and (lines == 1 or between >= length):
                return cls(transposed, length if lines == 1 else between, pitch * (count > 1))
        return None


def open_library() -> Any:
    from cuda import pathfinder  # part of the extra

    return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)


@functools.cache
def _library() -> Any:
    library = open_library()
    library.cublasGetStatusString.restype = ctypes.c_char_p

    def check(status: int, function: Any, arguments: Any) -> None:
        if status:
            raise RuntimeError(f"cuBLAS failed: {library.cublasGetStatusString(status).decode()}.")

    for name, signature in _SIGNATURES.items():
        function = getattr(library, name)
        function.argtypes, function.errcheck = signature, check
    return library


@functools.cache
def _workspace(gpu: Gpu) -> Any:
    return gpu.cuda.Memory(_WORKSPACE_BYTES)


@functools.cache
def _handle(gpu: Gpu, stream: int) -> c_void_p:
    """One for each stream, since changing a handle's stream takes its workspace away."""
    library, handle = _library(), c_void_p()
    library.cublasCreate_v2(ctypes.byref(handle))
    library.cublasSetStream_v2(handle, stream)
    library.cublasSetWorkspace_v2(handle, _workspace(gpu).ptr, _WORKSPACE_BYTES)
    library.cublasSetMathMode(handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
    return handle


class Gemm:
    """`out = a @ b`, which cuBLAS computes as the transposes' product in the other order."""

    def __init__(self, gpu: Gpu, a: View, b: View, out: View) -> None:
        first, second, result = map(Matrices.of, (b, a, out))
        assert first and second and result and not result.transposed
        with gpu:  # a handle cannot be made while a graph is captured
            self._handles = {x: _handle(gpu, x) for x in (0, gpu.capturing_stream.ptr)}
        self._gemm = _library().cublasGemmStridedBatchedEx_64
        count, rows, columns = out.shape
        self._problem = first.transposed, second.transposed, columns, rows, a.shape[2]
        self._b, self._a, self._out = (
            (_TYPES[view.dtype], *each[1:])
            for view, each in ((b, first), (a, second), (out, result))
        )
        compute, scalar = _COMPUTE_32F, dtypes.arithmetic(a.dtype)
        if scalar is dtypes.float64:
            compute = _COMPUTE_64F
        elif a.dtype is dtypes.float32 and options.tf32_products:
            compute = _COMPUTE_32F_FAST_TF32
        self._method = count, compute, _DEFAULT_ALGORITHM
        number = ctypes.c_double if scalar is dtypes.float64 else ctypes.c_float
        self._one, self._zero = ctypes.byref(number(1)), ctypes.byref(number(0))

    def __call__(self, stream: int, a: int, b: int, out: int) -> None:
        factors = self._one, b, *self._b, a, *self._a
        result = self._zero, out, *self._out
        self._gemm(self._handles[stream], *self._problem, *factors, *result, *self._method)
