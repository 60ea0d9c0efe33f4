"""Random operators. A node with a `seed` has a generator of its own, and others use the global."""

from __future__ import annotations

import struct
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Generator, Tensor
from rushlight._engine.core.dtypes import dtype as DType
from rushlight.nn import functional as F
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.table import Fixed, Ints, Run, Wanted, operator


def _source(run: Run, seed: float | None, node: str) -> dict[str, Any]:
    """Where the numbers come from, and where they go."""
    if seed is not None and node not in run.generators:
        bits = int.from_bytes(struct.pack("<d", seed), "little")
        run.generators[node] = Generator(run.device).manual_seed(bits)
    return {"generator": run.generators.get(node), "device": run.device}


@operator("RandomNormal")
def random_normal(
    run: Run,
    *,
    shape: Ints,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    node: str,
) -> Tensor:
    return rl.randn(shape, dtype=dtype or run.float32, **_source(run, seed, node)) * scale + mean


@operator("RandomUniform")
def random_uniform(
    run: Run,
    *,
    shape: Ints,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    node: str,
) -> Tensor:
    unit = rl.rand(shape, dtype=dtype or run.float32, **_source(run, seed, node))
    return unit * (high - low) + low


@operator("RandomNormalLike")
def random_normal_like(
    run: Run,
    like: Fixed,
    *,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    node: str,
) -> Tensor:
    of = dtype or like.dtype
    return random_normal(
        run, shape=like.shape, dtype=of, mean=mean, scale=scale, seed=seed, node=node
    )


@operator("RandomUniformLike")
def random_uniform_like(
    run: Run,
    like: Fixed,
    *,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    node: str,
) -> Tensor:
    of = dtype or like.dtype
    return random_uniform(run, shape=like.shape, dtype=of, low=low, high=high, seed=seed, node=node)


@operator("Bernoulli")
def bernoulli(
    run: Run, chances: Fixed, *, dtype: DType | None = None, seed: float | None = None, node: str
) -> Tensor:
    unit = random_uniform_like(run, widened(chances), seed=seed, node=node)
    return (unit < chances).to(dtype or chances.dtype)


@operator("Multinomial")
def multinomial(
    run: Run,
    logits: Fixed,
    *,
    dtype: DType = rl.int32,
    sample_size: int = 1,
    seed: float | None = None,
    node: str,
) -> Tensor:
    generator = _source(run, seed, node)["generator"]
    chances = widened(logits.detach()).softmax(1)
    return rl.multinomial(chances, sample_size, replacement=True, generator=generator).to(dtype)


@operator("Dropout", since=7)
def dropout(
    run: Run,
    x: Tensor,
    ratio: float | None = None,
    asked: bool | None = None,
    *,
    training_mode: bool = False,
    seed: int | None = None,
    node: str,
    wanted: Wanted,
) -> Tensor | tuple[Tensor, Tensor]:
    """It drops if an input of the model `asked` it to. With none, it follows the module's mode."""
    is_on = training_mode and run.training if asked is None else asked
    ratio = (0.5 if ratio is None else ratio) if is_on else 0.0
    if not any(wanted[1:]) and (seed is None or not ratio):
        return F.dropout(x, ratio)
    if not ratio:
        return x, rl.ones_like(x, dtype=rl.bool)
    kept = random_uniform_like(run, x, dtype=rl.float32, seed=seed, node=node) >= ratio
    return x * kept / (1 - ratio), kept
