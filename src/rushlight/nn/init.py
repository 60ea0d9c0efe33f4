"""Ways to fill a weight with its starting values. Each works in place and returns the tensor."""

from __future__ import annotations

import math
import warnings

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor

_GAINS = {
    "linear": 1,
    **{f"{kind}{axes}d": 1 for kind in ("conv", "conv_transpose") for axes in (1, 2, 3)},
    "sigmoid": 1,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that makes up for what `nonlinearity` does to a signal's spread.

    `param` is the negative slope of "leaky_relu".
    """
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"calculate_gain: the negative slope is {param!r}, not a number")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of {known}")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    with rl.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0.0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1.0)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: needs a matrix, but got {tuple(tensor.shape)}")
    with rl.no_grad():
        return tensor.copy_(rl.eye(tensor.shape[0], tensor.shape[1], device=tensor.device))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes on as many channels as it can, unchanged."""
    if tensor.ndim not in (3, 4, 5) or len(tensor) % groups:
        raise ValueError(
            f"dirac_: needs a convolution's weight of {groups} groups, not {tuple(tensor.shape)}"
        )
    centres = zeros_(tensor).detach()[..., *[size // 2 for size in tensor.shape[2:]]]
    for group in centres.chunk(groups):
        eye_(group)
    return tensor


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: rl.Generator | None = None
) -> Tensor:
    """Draw uniformly from `[a, b)`."""
    with rl.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: rl.Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    with rl.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: rl.Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies in `[a, b]`."""
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn(
            f"trunc_normal_: [{a}, {b}] is far in the tail, where draws lose accuracy", stacklevel=2
        )
    scale = std * math.sqrt(2)
    low, high = (math.erf((edge - mean) / scale) for edge in (a, b))
    # In float32, one draw in 2**24 would be exactly -1 and land on `a`, however far away that is.
    levels = uniform_(rl.empty_like(tensor, dtype=rl.float64), low, high, generator)
    with rl.no_grad():
        return tensor.copy_((rl.erfinv(levels) * scale + mean).clamp(a, b))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"this scheme needs at least 2 dimensions, but got {tuple(tensor.shape)}")
    window = math.prod(tensor.shape[2:])
    return tensor.shape[1] * window, tensor.shape[0] * window


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode is {mode!r}, but must be 'fan_in' or 'fan_out'")
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    return fan_in if mode.lower() == "fan_in" else fan_out


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def _uniform_with_std(tensor: Tensor, std: float, generator: rl.Generator | None) -> Tensor:
    bound = math.sqrt(3) * std
    return uniform_(tensor, -bound, bound, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: rl.Generator | None = None
) -> Tensor:
    """Draw uniformly, with variance `gain**2 * 2 / (fan_in + fan_out)`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, generator: rl.Generator | None = None
) -> Tensor:
    """Draw normally, with variance `gain**2 * 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: rl.Generator | None = None,
) -> Tensor:
    """Draw uniformly, with variance `gain**2 / fan`. `a` is the slope of a leaky ReLU."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: rl.Generator | None = None,
) -> Tensor:
    """Draw normally, with variance `gain**2 / fan`. `a` is the slope of a leaky ReLU."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: rl.Generator | None = None) -> Tensor:
    """Draw a matrix with orthonormal rows or columns, times `gain`. Later axes count as one."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_: needs at least 2 dimensions, but got {tuple(tensor.shape)}")
    if tensor.numel() == 0:
        return tensor
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    precise = rl.float64 if tensor.dtype == rl.float64 else rl.float32
    noise = normal_(tensor.new_zeros((rows, columns), dtype=precise), generator=generator)
    q, r = rl.linalg.qr(noise.t() if rows < columns else noise)
    q = q * rl.diag(r).sign()  # QR's own choice of signs is not uniformly distributed
    with rl.no_grad():
        return tensor.copy_((q.t() if rows < columns else q).reshape(tensor.shape) * gain)


# Spellings from before the underscore marked in-place functions.
constant = constant_
uniform = uniform_
normal = normal_
xavier_uniform = xavier_uniform_
xavier_normal = xavier_normal_
kaiming_uniform = kaiming_uniform_
kaiming_normal = kaiming_normal_
orthogonal = orthogonal_
