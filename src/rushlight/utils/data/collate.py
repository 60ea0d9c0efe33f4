"""Turn samples into tensors while keeping the containers that they came in."""

import copy
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor

_NOT_NUMBERS = "OSU"  # NumPy's kinds for objects, bytes and strings


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field. Strings stay as they are.

    >>> batch = default_collate([{"x": 1, "name": "a"}, {"x": 2, "name": "b"}])
    >>> batch["x"].tolist(), batch["name"]
    ([1, 2], ['a', 'b'])
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return rl.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if _is_numeric_numpy(first):
        _check_alike("shapes", [np.shape(sample) for sample in batch])
        return rl.tensor(np.asarray(batch), device="cpu")
    if isinstance(first, float):
        return rl.tensor(batch, dtype=rl.float64, device="cpu")
    if isinstance(first, int):
        return rl.tensor(batch, device="cpu")
    if isinstance(first, Mapping):
        fields = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _mapping_like(first, fields)
    if isinstance(first, Sequence):
        _check_alike("lengths", [len(sample) for sample in batch])
        return _sequence_like(first, [default_collate(field) for field in zip(*batch, strict=True)])
    found = f"an array of {first.dtype}" if isinstance(first, np.ndarray) else type(first).__name__
    raise TypeError(
        f"default_collate: got {found}, but needs tensors, numeric arrays, numbers, strings, or "
        "dicts and sequences of those. Convert it in the data set, or pass a collate_fn."
    )


def default_convert(data: Any) -> Any:
    """Turn the NumPy values in one sample into tensors; a loader that does not batch uses this."""
    if _is_numeric_numpy(data):
        return rl.as_tensor(data, device="cpu")
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data


def _is_numeric_numpy(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in _NOT_NUMBERS


def pinned(batch: Any) -> Any:
    """A batch with everything that has a `pin_memory` method in page-locked memory."""
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    if isinstance(batch, Mapping):
        return _mapping_like(batch, {key: pinned(each) for key, each in batch.items()})
    if isinstance(batch, (list, tuple)):
        return _sequence_like(batch, list(map(pinned, batch)))
    return batch


def _check_alike(what: str, sizes: list) -> None:
    for position, size in enumerate(sizes):
        if size != sizes[0]:
            raise RuntimeError(
                f"default_collate: samples 0 and {position} have {what} {sizes[0]} and {size}, "
                "but a batch needs equal size. Pad them in a collate_fn."
            )


def _mapping_like(model: Mapping, fields: dict) -> Mapping:
    if isinstance(model, MutableMapping):
        result = copy.copy(model)  # keeps what a constructor would lose, such as a default factory
        result.update(fields)
        return result
    return _construct(type(model), fields)


def _sequence_like(model: Sequence, items: list) -> Sequence:
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    if isinstance(model, MutableSequence):
        result = copy.copy(model)
        try:
            for position, item in enumerate(items):
                result[position] = item
        except TypeError:  # one that holds only numbers, such as an `array.array`
            return items
        return result
    return _construct(type(model), items)


def _construct(cls: type, content: Any) -> Any:
    try:
        return cls(content)
    except TypeError:  # `range`, for one, cannot be built from its items
        return content
