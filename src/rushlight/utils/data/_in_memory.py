"""Batches of data in memory, each taken in one operation.

Where a result might differ from reading the samples one by one, these functions return None.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.ops.views import sliced
from rushlight.utils.data.dataset import Subset, TensorDataset
from rushlight.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

_INDEX_TYPES = {int, np.int64, np.int32}


@composite
def _index_select(rows: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(tensor.index_select(0, rows) for tensor in tensors)


def _take(rows: Tensor, dataset: TensorDataset) -> list[Tensor]:
    for tensor in dataset.tensors:
        if tensor.requires_grad or tensor.is_cuda:  # each has a history or a device of its own
            return [each.index_select(0, rows.to(each.device)) for each in dataset.tensors]
    return list(_index_select(rows, *dataset.tensors))


def _reads_like(dataset: Any, cls: type) -> bool:
    return isinstance(dataset, cls) and all(
        getattr(type(dataset), method, None) is getattr(cls, method, None)
        for method in ("__getitem__", "__getitems__")
    )


def _unwrapped(dataset: Any) -> tuple[Any, list[Any]]:
    """The data set inside any `Subset`s, and their indices from the outside in."""
    layers = []
    while _reads_like(dataset, Subset):
        indices = dataset.indices
        layers.append(indices.numpy(force=True) if isinstance(indices, Tensor) else indices)
        dataset = dataset.dataset
    return dataset, layers


def _holds_tensors(dataset: Any) -> bool:
    return _reads_like(dataset, TensorDataset) and all(map(rl.is_tensor, dataset.tensors))


def _inner_keys(layers: list[Any], keys: Any) -> Any:
    for indices in layers:
        keys = [indices[key] for key in keys]
    return keys


def _rows(source: TensorDataset, keys: list[Any]) -> Tensor | None:
    if not keys or set(map(type, keys)) - _INDEX_TYPES:
        return None
    if min(keys) < 0 or max(keys) >= len(source.tensors[0]):
        return None  # plain indexing wraps a negative index and reports a bad one
    return rl.tensor(np.array(keys, np.int64), device="cpu")


def gather_batch(dataset: Any, keys: Any) -> list[Tensor] | None:
    """The collated samples at `keys`."""
    source, layers = _unwrapped(dataset)
    if whole_batch := getattr(type(source), "_whole_batch", None):  # vision's pictures in memory
        return whole_batch(source, _inner_keys(layers, keys))
    if not _holds_tensors(source) or not isinstance(keys, list):
        return None
    rows = _rows(source, _inner_keys(layers, keys))
    return None if rows is None else _take(rows, source)


def gather_pass(dataset: Any, batches: Any) -> Iterator[list[Tensor]] | None:
    """A whole pass in plain or shuffled order, whose keys never become Python's numbers."""
    source, layers = _unwrapped(dataset)
    if not _holds_tensors(source) or type(batches) is not BatchSampler:
        return None
    sampler, size = batches.sampler, batches.batch_size
    if type(sampler) not in (RandomSampler, SequentialSampler):
        return None
    if sampler.data_source is not dataset or not 0 < len(sampler) <= len(dataset):
        return None
    if layers:
        try:
            rows = _rows(source, _inner_keys(layers, range(len(dataset))))
        except LookupError:  # it is for the batch that has the bad index to raise
            return None
    else:
        rows = (
            rl.arange(len(dataset), device="cpu")
            if len(dataset) <= len(source.tensors[0])
            else None
        )
    if rows is None:
        return None
    end = len(sampler) // size * size if batches.drop_last else len(sampler)

    def batches_of(order: Tensor) -> Iterator[list[Tensor]]:
        if type(sampler) is RandomSampler:  # it draws when the first batch is asked for
            order = order[next(sampler._draws())]
        for start in range(0, end, size):
            yield _take(sliced(order, 0, min(size, end - start), 1, start), source)

    return batches_of(rows)
