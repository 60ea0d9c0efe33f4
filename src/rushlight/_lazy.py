"""Loads the heavier parts of a package on first use, and explains the parts that are absent."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Collection, Mapping
from typing import Any

_NOT_YET = "is not in this version of rushlight"
_LEFT_OUT = "is left out of rushlight on purpose"
_RARE = {
    "distributions": (
        "Binomial Cauchy Geometric Gumbel LogNormal MixtureSameFamily Multinomial "
        "OneHotCategorical Poisson StudentT TransformedDistribution transforms"
    ),
    "linalg": "cond eig eigvals lstsq lu lu_factor lu_solve matrix_exp cholesky_ex inv_ex solve_ex",
    "nn": (
        "AdaptiveLogSoftmaxWithLoss AlphaDropout Bilinear CTCLoss ChannelShuffle "
        "FeatureAlphaDropout FractionalMaxPool2d FractionalMaxPool3d LPPool1d LPPool2d LPPool3d "
        "LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d LazyInstanceNorm1d "
        "LazyInstanceNorm2d LazyInstanceNorm3d "
        "LinearCrossEntropyLoss MaxUnpool1d MaxUnpool2d MaxUnpool3d MultiLabelMarginLoss "
        "MultiLabelSoftMarginLoss MultiMarginLoss PoissonNLLLoss RReLU Softmax2d SyncBatchNorm "
        "TripletMarginWithDistanceLoss"
    ),
    "nn.functional": (
        "alpha_dropout bilinear channel_shuffle ctc_loss "
        "feature_alpha_dropout fractional_max_pool2d fractional_max_pool3d "
        "linear_cross_entropy lp_pool1d lp_pool2d lp_pool3d max_unpool1d max_unpool2d "
        "max_unpool3d multi_margin_loss multilabel_margin_loss "
        "multilabel_soft_margin_loss pdist poisson_nll_loss rrelu "
        "triplet_margin_with_distance_loss"
    ),
    "nn.utils": "prune",
}
_GROUPS = [
    (_NOT_YET, "Use func.jvp.", "autograd.forward_ad"),
    (
        _NOT_YET,
        "There are collectives and DistributedDataParallel.",
        "distributed.send distributed.recv distributed.isend distributed.irecv "
        "distributed.all_to_all distributed.fsdp distributed.rpc distributed.tensor",
    ),
    (
        _LEFT_OUT,
        "Use multiprocessing.spawn for ranks, or Python's own, which copies tensors.",
        "multiprocessing.Process multiprocessing.Pool multiprocessing.Queue",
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
        "Compose it from other operations.",
        " ".join(f"{owner}.{name}" for owner, names in _RARE.items() for name in names.split()),
    ),
    (_LEFT_OUT, "Use rushlight.pretrained, or rushlight.load.", "hub utils.model_zoo"),
    (_LEFT_OUT, "Write an autograd.Function.", "ops library utils.cpp_extension"),
    (_LEFT_OUT, "There is no support for that device.", "mps xpu mtia"),
]
ABSENT = {
    f"rushlight.{name}": f"rushlight.{name} {status}. {advice}"
    for status, advice, names in _GROUPS
    for name in names.split()
}


def watch(
    package: str, lazy: Collection[str] = (), borrowed: Mapping[str, Collection[str]] = {}
) -> None:
    """Make a package import its `lazy` modules when they are asked for, and explain absences.

    `borrowed` lists, by lazy module, the names that the package offers as its own.
    """
    homes = {name: module for module, names in borrowed.items() for name in names}

    def __getattr__(name: str) -> Any:
        path = f"{package}.{name}"
        if name in lazy:
            return importlib.import_module(path)
        if name in homes:
            members[name] = getattr(__getattr__(homes[name]), name)
            return members[name]
        raise AttributeError(ABSENT.get(path, f"module {package!r} has no attribute {name!r}"))

    members = vars(importlib.import_module(package))
    members.update(__getattr__=__getattr__, __dir__=lambda: sorted({*members, *lazy, *homes}))


class _Explainer:
    """The last finder that `import` asks, which only explains."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> None:
        if name in ABSENT:  # `from ... import` would swallow a ModuleNotFoundError
            raise ImportError(ABSENT[name], name=name)


sys.meta_path.append(_Explainer())
