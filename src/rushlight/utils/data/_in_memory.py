"""Batches of a `TensorDataset`, each taken in one operation.

Where a result might differ from reading the samples one by one, these functions return None.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight.utils.data.dataset import Subset, TensorDataset
from rushlight.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

_INDEX_TYPES = {int, np.int64, np.int32}


@composite
def _index_select(rows: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(tensor.index_select(0, rows) for tensor in tensors)


def _take(rows: Tensor, dataset: TensorDataset) -> list[Tensor]:
    for tensor in dataset.tensors:
        if tensor.requires_grad:  # each needs a history of its own
            return [tensor.index_select(0, rows) for tensor in dataset.tensors]
    return list(_index_select(rows, *dataset.tensors))


def _reads_like(dataset: Any, cls: type) -> bool:
    return isinstance(dataset, cls) and all(
        getattr(type(dataset), method, None) is getattr(cls, method, None)
        for method in ("__getitem__", "__getitems__")
    )


def _unwrapped(dataset: Any) -> tuple[TensorDataset | None, list[Any]]:
    """The `TensorDataset` inside any `Subset`s, and their indices from the outside in."""
    layers = []
    while _reads_like(dataset, Subset):
        indices = dataset.indices
        layers.append(indices.numpy() if isinstance(indices, Tensor) else indices)
        dataset = dataset.dataset
    plain = _reads_like(dataset, TensorDataset) and all(map(rl.is_tensor, dataset.tensors))
    return (dataset if plain else None), layers


def _rows(source: TensorDataset, layers: list[Any], keys: Any) -> Tensor | None:
    try:
        for indices in layers:
            keys = [indices[key] for key in keys]
    except LookupError:
        return None
    if not keys or set(map(type, keys)) - _INDEX_TYPES:
        return None
    if min(keys) < 0 or max(keys) >= len(source.tensors[0]):
        return None  # plain indexing wraps a negative index and reports a bad one
    return rl.tensor(np.array(keys, np.int64))


def gather_batch(dataset: Any, keys: Any) -> list[Tensor] | None:
    """The collated samples at `keys`."""
    source, layers = _unwrapped(dataset)
    if source is None or not isinstance(keys, list):
        return None
    rows = _rows(source, layers, keys)
    return None if rows is None else _take(rows, source)


def gather_pass(dataset: Any, batches: Any) -> Iterator[list[Tensor]] | None:
    """A whole pass in plain or shuffled order, whose keys never become Python's numbers."""
    source, layers = _unwrapped(dataset)
    if source is None or type(batches) is not BatchSampler:
        return None
    sampler, size = batches.sampler, batches.batch_size
    if type(sampler) not in (RandomSampler, SequentialSampler):
        return None
    if sampler.data_source is not dataset or not 0 < len(sampler) <= len(dataset):
        return None
    if layers:
        rows = _rows(source, layers, range(len(dataset)))
    else:
        rows = rl.arange(len(dataset)) if len(dataset) <= len(source.tensors[0]) else None
    if rows is None:
        return None
    end = len(sampler) // size * size if batches.drop_last else len(sampler)

    def batches_of(order: Tensor) -> Iterator[list[Tensor]]:
        if type(sampler) is RandomSampler:  # it draws when the first batch is asked for
            order = order[next(sampler._draws())]
        for start in range(0, end, size):
            yield _take(order[start : start + size], source)

    return batches_of(rows)
