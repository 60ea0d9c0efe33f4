"""Batches of sequences of different lengths, padded or packed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor


class _PackedFields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_PackedFields):
    """Sequences without padding, as recurrent layers take them. See `pack_padded_sequence`.

    `data` has `batch_sizes[t]` rows for each time `t`, longest sequences first. `sorted_indices`
    gives each one's place in the caller's batch, and `unsorted_indices` is its inverse.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:
            if not isinstance(data, tuple | list) or len(data) != 2:
                raise AssertionError("PackedSequence: got data alone, but needs batch_sizes too")
            data, batch_sizes = data
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert `data` as `Tensor.to` does. `batch_sizes` stays on the processor."""
        data = self.data.to(*args, **kwargs)
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return self if data is self.data else type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """Move to the processor."""
        return self.to("cpu")

    def cuda(self) -> Self:
        """Move to the current GPU."""
        return self.to("cuda")

    def float(self) -> Self:
        """Cast the data to float32."""
        return self.to(rl.float32)

    def double(self) -> Self:
        """Cast the data to float64."""
        return self.to(rl.float64)


def _indices(values: Any, device: rl.device | str) -> Tensor:
    return rl.tensor(np.asarray(values, np.int64), device=device)


def _padded_rows(batch_sizes: Any, order: Any) -> Any:
    """Find where each packed row lies among the `time * batch` rows of the padded form."""
    times, ranks = np.nonzero(np.arange(len(order)) < batch_sizes[:, None])
    return times * len(order) + order[ranks]


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding from `(T, N, *)`, or from `(N, T, *)` if `batch_first`.

    `lengths` must be in decreasing order unless `enforce_sorted=False`.
    """
    counts = np.array(lengths.tolist() if isinstance(lengths, Tensor) else lengths, np.int64)
    steps = input.transpose(0, 1) if batch_first else input
    longest, batch = steps.shape[:2]
    if counts.shape != (batch,) or not batch or counts.min() < 1 or counts.max() > longest:
        raise RuntimeError(
            f"pack_padded_sequence: the lengths are {counts.tolist()}, but input "
            f"{tuple(input.shape)} needs {batch} of them, each from 1 to {longest}"
        )
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise RuntimeError(
            f"pack_padded_sequence: the lengths {counts.tolist()} are not in decreasing order. "
            "Sort the batch, or pass enforce_sorted=False."
        )
    order = np.argsort(-counts, kind="stable")
    batch_sizes = (counts > np.arange(counts.max())[:, None]).sum(1)
    rows = _indices(_padded_rows(batch_sizes, order), input.device)
    data = steps.flatten(0, 1).index_select(0, rows)
    orders = () if enforce_sorted else (order, np.argsort(order))
    return PackedSequence(
        data, _indices(batch_sizes, "cpu"), *(_indices(each, input.device) for each in orders)
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: return the padded batch and the lengths, in the first order."""
    data, batch_sizes = sequence.data, np.array(sequence.batch_sizes.tolist())
    batch = int(batch_sizes[0])
    length = len(batch_sizes) if total_length is None else total_length
    if length < len(batch_sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length is {length}, but the longest sequence has "
            f"{len(batch_sizes)} steps"
        )
    sorted_indices = sequence.sorted_indices
    order = np.arange(batch) if sorted_indices is None else np.array(sorted_indices.tolist())
    filler = data.shape[0]  # the number of one more row, which holds the padding
    sources = np.full(length * batch, filler)
    sources[_padded_rows(batch_sizes, order)] = np.arange(filler)
    rows = rl.cat((data, data.new_full((1, *data.shape[1:]), padding_value)))
    padded = rows.index_select(0, _indices(sources, data.device)).unflatten(0, (length, batch))
    lengths = _indices((sources.reshape(length, batch) != filler).sum(0), "cpu")
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences `(L, *)` of any lengths into `(T, N, *)`, or `(N, T, *)` if `batch_first`."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence: padding_side is {padding_side!r}, not 'left' or 'right'")
    items = list(sequences)
    if not items:
        raise RuntimeError("pad_sequence: got no sequences, but needs at least one")
    longest = max(item.shape[0] for item in items)
    shape = (len(items), longest) if batch_first else (longest, len(items))
    padded = items[0].new_full((*shape, *items[0].shape[1:]), padding_value)
    for i, item in enumerate(items):
        start = longest - item.shape[0] if padding_side == "left" else 0
        span = slice(start, start + item.shape[0])
        padded[(i, span) if batch_first else (span, i)] = item
    return padded


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences `(L, *)`."""
    lengths = [item.shape[0] for item in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`: return a copy of each sequence, cut to its length."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    counts = lengths.tolist() if isinstance(lengths, Tensor) else lengths
    return [each[:count].clone() for each, count in zip(sequences, counts, strict=True)]


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
