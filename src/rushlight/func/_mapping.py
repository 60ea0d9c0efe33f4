"""`vmap`: a function of one example becomes a function of a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core import trees
from rushlight._engine.tensor.batching import Batching


def check_options(name: str, randomness: str = "error", chunk_size: int | None = None) -> None:
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(
            f"{name}: randomness is {randomness!r}, but must be 'error', 'same' or 'different'."
        )
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"{name}: chunk_size is {chunk_size}, but must be None or positive.")


def _batch_first(leaf: Any, dim: Any) -> Tensor:
    if not (isinstance(leaf, Tensor) and isinstance(dim, int) and -leaf.ndim <= dim < leaf.ndim):
        what = f"{leaf._layout} tensor" if isinstance(leaf, Tensor) else type(leaf).__name__
        raise ValueError(
            f"vmap: in_dims asks for dimension {dim!r} of a {what}. Give None for what is not "
            f"mapped over."
        )
    return leaf.movedim(dim, 0) if dim else leaf


def _size(batches: dict[int, Tensor]) -> int:
    sizes = [len(each) for each in batches.values()]
    if len(set(sizes)) != 1:
        raise ValueError(
            f"vmap: needs at least one positional argument to map over, and all of one size "
            f"along in_dims, but the sizes are {sizes}."
        )
    return sizes[0]


def _gathered(level: Batching, leaf: Any, dim: Any) -> Any:
    """One of the function's results, as it is outside."""
    if dim is None:
        if level.varies(leaf):
            raise ValueError("vmap: out_dims is None for a result that differs between examples.")
        return level.behind(leaf)
    if not (isinstance(leaf, Tensor) and isinstance(dim, int)):
        raise ValueError(
            f"vmap: out_dims asks for dimension {dim!r} of a result that is a "
            f"{type(leaf).__name__}. Return tensors, or give None for what is not one."
        )
    return level.unwrap(leaf).movedim(0, dim) if dim else level.unwrap(leaf)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Make `func`, which takes single examples, take batches of them in one go.

    `in_dims` and `out_dims` say where the batch is: one dimension for all, or a structure like
    that of the positional arguments or results, with None where there is no batch. Random draws
    are an "error", the "same" for all examples, or "different". `chunk_size` bounds the memory,
    by taking that many examples at a time.

    >>> vmap(rl.dot, in_dims=(0, None))(rl.eye(2), rl.tensor([3.0, 4.0]))
    tensor([3., 4.])
    """
    check_options("vmap", randomness, chunk_size)
    if not isinstance(in_dims, (int, tuple)):
        raise ValueError(f"vmap: in_dims is {in_dims!r}, but must be an int or a tuple.")

    def run(args: Any, kwargs: Any, batches: dict[int, Tensor]) -> tuple[Any, list[Any]]:
        with Batching(_size(batches), randomness).entered() as level:
            examples = [
                level.wrap(batches[at]) if at in batches else each
                for at, each in enumerate(trees.leaves(args))
            ]
            result = func(*trees.holding(args, examples), **kwargs)
            is_single = isinstance(result, Tensor) and isinstance(out_dims, tuple)
            dims = trees.spread("vmap: out_dims", out_dims, (result,) if is_single else result)
        found = [_gathered(level, *x) for x in zip(trees.leaves(result), dims, strict=True)]
        return trees.holding(result, found), dims

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        pairs = zip(trees.leaves(args), trees.spread("vmap: in_dims", in_dims, args), strict=True)
        batches = {at: _batch_first(x, dim) for at, (x, dim) in enumerate(pairs) if dim is not None}
        if chunk_size is None or chunk_size >= _size(batches):
            return run(args, kwargs, batches)[0]
        chunks, position = [], rl.default_generator._position
        for start in range(0, _size(batches), chunk_size):
            if randomness == "same":
                rl.default_generator._position = position
            some = {at: each[start : start + chunk_size] for at, each in batches.items()}
            result, dims = run(args, kwargs, some)
            chunks.append(trees.leaves(result))
        columns = zip(dims, *chunks, strict=True)
        return trees.holding(result, [x[0] if d is None else rl.cat(x, d) for d, *x in columns])

    return mapped
