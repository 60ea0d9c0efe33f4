"""Loads the heavier parts of a package on first use, and explains the parts that are absent."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Collection
from typing import Any

_NOT_YET = "is not in this version of rushlight"
_LEFT_OUT = "is left out of rushlight on purpose"
_DISTRIBUTIONS = (
    "Binomial Cauchy Dirichlet Exponential Gamma Geometric Gumbel Laplace LogNormal "
    "MixtureSameFamily Multinomial OneHotCategorical Poisson StudentT TransformedDistribution "
    "transforms"
)
_GROUPS = [
    (_NOT_YET, "Use autograd.grad or autograd.functional.", "func vmap autograd.forward_ad"),
    (_NOT_YET, "Train in float32.", "amp autocast GradScaler cuda.amp"),
    (_NOT_YET, "Save the state_dict instead.", "onnx"),
    (
        _NOT_YET,
        "One process uses all cores.",
        "distributed multiprocessing nn.DataParallel nn.parallel utils.data.distributed "
        "utils.data.DistributedSampler",
    ),
    (
        _NOT_YET,
        "Give the layer its input size.",
        "nn.LazyLinear nn.LazyConv1d nn.LazyConv2d nn.LazyConv3d nn.LazyBatchNorm1d "
        "nn.LazyBatchNorm2d nn.LazyBatchNorm3d",
    ),
    (_LEFT_OUT, "Use rushlight.compile.", "jit fx export _dynamo _inductor"),
    (
        _LEFT_OUT,
        "Tensors are dense.",
        "sparse sparse_coo sparse_csr sparse_coo_tensor sparse_csr_tensor nested masked "
        "optim.SparseAdam",
    ),
    (
        _LEFT_OUT,
        "There are no complex numbers; NumPy has them, and Fourier transforms.",
        "complex complex32 complex64 complex128 cfloat cdouble polar view_as_complex view_as_real "
        "fft stft istft",
    ),
    (
        _LEFT_OUT,
        "There are no quantized tensors.",
        "quantization ao qint8 quint8 qint32 quantize_per_tensor quantize_per_channel nn.quantized",
    ),
    (
        _NOT_YET,
        "Subclass distributions.Distribution.",
        " ".join(f"distributions.{name}" for name in _DISTRIBUTIONS.split()),
    ),
    (_LEFT_OUT, "Download the weights, and use rushlight.load.", "hub utils.model_zoo"),
    (_LEFT_OUT, "Write an autograd.Function.", "ops library utils.cpp_extension"),
    (_LEFT_OUT, "There is no support for that device.", "mps xpu mtia"),
]
ABSENT = {
    f"rushlight.{name}": f"rushlight.{name} {status}. {advice}"
    for status, advice, names in _GROUPS
    for name in names.split()
}


def watch(package: str, lazy: Collection[str] = ()) -> None:
    """Make a package import its `lazy` modules when they are asked for, and explain absences."""

    def __getattr__(name: str) -> Any:
        path = f"{package}.{name}"
        if name in lazy:
            return importlib.import_module(path)
        raise AttributeError(ABSENT.get(path, f"module {package!r} has no attribute {name!r}"))

    members = vars(sys.modules[package])
    members.update(__getattr__=__getattr__, __dir__=lambda: sorted({*members, *lazy}))


class _Explainer:
    """The last finder that `import` asks, which only explains."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> None:
        if name in ABSENT:  # `from ... import` would swallow a ModuleNotFoundError
            raise ImportError(ABSENT[name], name=name)


sys.meta_path.append(_Explainer())
