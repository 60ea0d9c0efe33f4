"""Windows and Fourier transforms. A complex number is a last dimension of two."""

from __future__ import annotations

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import dtype as DType
from rushlight._engine.core.layout import Layout, layout
from rushlight._engine.core.shapes import wrap_dim
from rushlight._engine.tensor.ops.library import library
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.operators.shapes import padded
from rushlight.onnx._import.table import Fixed, Flag, operator


def _on_host(values: np.ndarray, of: DType) -> Tensor:
    return rl.from_numpy(values).to(of)


def _cosines(size: int, periodic: int, of: DType, *weights: float) -> Tensor:
    angles = np.arange(size) * (2 * np.pi / max(size if periodic else size - 1, 1))
    return _on_host(np.cos(np.outer(angles, range(len(weights)))) @ weights, of)


@operator("HannWindow")
def hann_window(size: int, *, output_datatype: DType = rl.float32, periodic: Flag = 1) -> Tensor:
    return _cosines(size, periodic, output_datatype, 0.5, -0.5)


@operator("HammingWindow", since=29)
@operator("HammingWindow", since=17, alpha=25 / 46, beta=21 / 46)
def hamming_window(
    size: int,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: DType = rl.float32,
    periodic: Flag = 1,
) -> Tensor:
    return _cosines(size, periodic, output_datatype, alpha, -beta)


@operator("BlackmanWindow")
def blackman_window(
    size: int, *, output_datatype: DType = rl.float32, periodic: Flag = 1
) -> Tensor:
    return _cosines(size, periodic, output_datatype, 0.42, -0.5, 0.08)


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: int,
    length: int,
    rate: int,
    low: float,
    high: float,
    *,
    output_datatype: DType = rl.float32,
) -> Tensor:
    first, last = np.log10(1 + np.array([low, high]) / 700)
    mels = np.linspace(first, last, bands + 2, endpoint=False)
    edges = (length + 1) * 700 * (10**mels - 1) // rate
    bins = np.arange(length // 2 + 1)[:, None]
    from_peak, left, right = bins - edges[1:-1], np.diff(edges)[:-1], np.diff(edges)[1:]
    width = np.where(from_peak < 0, left, right).clip(1)
    return _on_host((1 - np.abs(from_peak) / width).clip(0), output_datatype)


def _alike(x: Layout, *, inverse: bool) -> Layout:
    return layout(x.dtype, x.shape)


@library(_alike)
def _fourier(x: np.ndarray, *, inverse: bool) -> tuple[np.ndarray]:
    """The transform of (*, length, 2)."""
    signal = x[..., 0] + 1j * x[..., 1]
    result = np.fft.ifft(signal) if inverse else np.fft.fft(signal)
    return (np.stack([result.real, result.imag], -1),)


@_fourier.define_vjp
def _fourier_vjp(grad: Tensor, inverse: bool) -> Tensor:
    return _fourier(grad, inverse=not inverse) * grad.shape[-2] ** (-1 if inverse else 1)


@operator("DFT", since=20)
@operator("DFT", since=17, axis=1)
def dft(
    x: Tensor,
    length: int | None = None,
    axis: int | None = None,
    *,
    inverse: Flag = 0,
    onesided: Flag = 0,
) -> Tensor:
    dim = wrap_dim(-2 if axis is None else axis, x.ndim)
    signal, is_half = widened(x).movedim(dim, -2), inverse and onesided
    given = signal.shape[-2]
    length = length or (2 * (given - 1) if is_half else given)
    used = length // 2 + 1 if is_half else length
    signal = padded(signal, (0, 0), (used - given, 2 - signal.shape[-1]))
    if is_half:
        mirrored = signal[..., 1 : length - used + 1, :].flip(-2) * signal.new_tensor([1, -1])
        signal = rl.cat((signal, mirrored), -2)
    result = _fourier(signal, inverse=bool(inverse))
    if onesided:
        result = result[..., :1] if inverse else result[..., : length // 2 + 1, :]
    return result.movedim(-2, dim).to(x.dtype)


@operator("STFT")
def stft(
    x: Tensor,
    step: int,
    window: Fixed | None = None,
    length: int | None = None,
    *,
    onesided: Flag = 1,
) -> Tensor:
    x = x.unsqueeze(2) if x.ndim == 2 else x  # as PyTorch writes a real signal
    frames = x.unfold(1, length or (x.shape[1] if window is None else len(window)), step)
    return dft((frames if window is None else frames * window).mT, onesided=onesided)
