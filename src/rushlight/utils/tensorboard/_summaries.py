"""Turns values into TensorBoard's messages."""

from __future__ import annotations

import io
import wave
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2, summary_v2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.pr_curve import metadata as pr_curve_metadata
from tensorboard.plugins.scalar import metadata as scalar_metadata
from tensorboard.plugins.text import metadata as text_metadata
from tensorboard.util.tensor_util import make_tensor_proto

from rushlight._engine.api import Tensor
from rushlight._engine.tensor.exchange import values_of

_GRID_COLUMNS = 8


def _array(values: Any) -> np.ndarray:
    found = values_of(values) if isinstance(values, Tensor) else np.asarray(values)
    return found if found.dtype == np.uint8 else found.astype(np.float64)


def _summary(tag: str, **content: Any) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, **content)])


def scalar(tag: str, value: Any, as_tensor: bool = False, exact: bool = False) -> Summary:
    values = _array(value)
    if values.size != 1:
        raise ValueError(f"add_scalar: {tag!r} needs one number, but got shape {values.shape}.")
    if not (as_tensor or exact):
        return _summary(tag, simple_value=values.item())
    tensor = make_tensor_proto(values.reshape(()).astype(np.float64 if exact else np.float32))
    return _summary(tag, tensor=tensor, metadata=scalar_metadata.create_summary_metadata("", ""))


def text(tag: str, string: str) -> Summary:
    return _summary(
        f"{tag}/text_summary",
        tensor=make_tensor_proto([string.encode()]),
        metadata=text_metadata.create_summary_metadata("", ""),
    )


def histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> Summary:
    values = _array(values).astype(np.float64).ravel()
    if isinstance(bins, str) and bins == "tensorflow":  # each a tenth wider than the one before
        ladder = 1e-12 * 1.1 ** np.arange(774)
        bins = np.concatenate([-ladder[::-1], [0], ladder])
    counts, edges = np.histogram(values, bins)
    if not counts.any():
        raise ValueError(f"add_histogram: {tag!r} has no values within the bins.")
    if max_bins and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    first, last = np.flatnonzero(counts)[[0, -1]]
    content = HistogramProto(
        min=values.min(),
        max=values.max(),
        num=values.size,
        sum=values.sum(),
        sum_squares=values @ values,
        # Only upper limits are stored, so an empty bucket in front gives the lowest limit.
        bucket_limit=edges[first : last + 2].tolist(),
        bucket=[0, *counts[first : last + 1].tolist()],
    )
    return _summary(tag, histo=content)


def image(tag: str, values: Any, dataformats: str) -> Summary:
    pixels, axes = _array(values), dataformats.upper()
    if sorted(axes) not in map(sorted, ("HW", "CHW", "NCHW")) or pixels.ndim != len(axes):
        raise ValueError(
            f"add_image: {tag!r} has shape {pixels.shape}, which does not fit dataformats="
            f"{dataformats!r}. Name each dimension: H and W, and if present C and N."
        )
    for name in "CN":
        if name not in axes:
            pixels, axes = pixels[None], name + axes
    pixels = pixels.transpose([axes.index(name) for name in "NHWC"])
    if pixels.dtype != np.uint8:
        pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    if pixels.shape[3] == 1:
        pixels = pixels.repeat(3, 3)
    count, height, width, channels = pixels.shape
    columns = min(count, _GRID_COLUMNS)
    cells = np.pad(pixels, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    rows = cells.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    grid, png = rows.reshape(-1, columns * width, channels), io.BytesIO()
    Image.fromarray(grid).save(png, format="PNG")
    content = Summary.Image(
        height=grid.shape[0],
        width=grid.shape[1],
        colorspace=channels,
        encoded_image_string=png.getvalue(),
    )
    return _summary(tag, image=content)


def audio(tag: str, values: Any, sample_rate: int) -> Summary:
    samples, data = _array(values).squeeze(), io.BytesIO()
    if samples.ndim != 1:
        raise ValueError(f"add_audio: {tag!r} needs one channel, but has shape {samples.shape}.")
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    content = Summary.Audio(
        sample_rate=sample_rate,
        num_channels=1,
        length_frames=len(samples),
        encoded_audio_string=data.getvalue(),
        content_type="audio/wav",
    )
    return _summary(tag, audio=content)


def pr_curve(tag: str, labels: Any, predictions: Any, thresholds: int, weights: Any) -> Summary:
    truth = _array(labels).astype(np.float64)
    buckets = np.floor(_array(predictions) * (thresholds - 1))
    weights = 1 if weights is None else _array(weights)

    def above_each_threshold(share: np.ndarray) -> np.ndarray:
        counts, _ = np.histogram(buckets, thresholds, (0, thresholds - 1), weights=share * weights)
        return counts[::-1].cumsum()[::-1]

    hits, alarms = above_each_threshold(truth), above_each_threshold(1 - truth)
    precision, recall = hits / np.maximum(1e-7, hits + alarms), hits / max(1e-7, hits[0])
    table = np.stack([hits, alarms, alarms[0] - alarms, hits[0] - hits, precision, recall])
    return _summary(
        tag,
        tensor=make_tensor_proto(table.astype(np.float32)),
        metadata=pr_curve_metadata.create_summary_metadata("", "", thresholds),
    )


def hyperparameters(values: dict[str, Any]) -> list[Summary]:
    """The start and the end of a run with these settings."""
    plain = {
        name: value.item() if isinstance(value, Tensor) else value
        for name, value in values.items()
        if value is not None
    }
    end = plugin_data_pb2.HParamsPluginData()
    end.session_end_info.status = api_pb2.STATUS_SUCCESS
    metadata = hparams_metadata.create_summary_metadata(end)
    return [
        summary_v2.hparams_pb(plain),
        _summary(hparams_metadata.SESSION_END_INFO_TAG, metadata=metadata),
    ]
