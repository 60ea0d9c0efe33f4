"""The elementary functions against wider arithmetic, and Philox against published answers."""

import ctypes
import math

import numpy as np
import pytest

import rushlight as rl
from rushlight._engine.kernels import maths
from rushlight._engine.kernels.jit import kernel

REFERENCES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "cos": np.cos,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": lambda x: np.vectorize(math.erf)(x.astype(np.float64)),
}
over_precisions = pytest.mark.parametrize("precision", [np.float32, np.float64])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def edges(precision):
    limits = np.finfo(precision)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 3, limits.max, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], precision)


def arguments(precision, count=20_000):
    """Random bit patterns, and more values where the functions bend, vanish or overflow."""
    rng, limits = np.random.default_rng(0), np.finfo(precision)
    anywhere = rng.integers(0, 256, count * limits.bits // 8, np.uint8).view(precision)
    ranges = [rng.uniform(-size, size, count) for size in (1, 5, 110, 750, 2e5)]
    turns = np.arange(1, count) * (np.pi / 2)
    overflow = np.log(limits.max) + rng.uniform(-1, 1, count)
    near_one = 1 + rng.uniform(-1e-3, 1e-3, count)
    parts = [edges(precision), anywhere, *ranges, turns, overflow, near_one]
    return np.concatenate([each.astype(precision) for each in parts])


def assert_within_4_ulp(found, exact, given):
    rounded = exact.astype(found.dtype)
    ulp = np.spacing(np.minimum(np.abs(rounded), np.nextafter(np.finfo(found.dtype).max, 0)))
    right = (np.abs(found - exact) <= 4 * ulp) | (found == rounded)
    right &= (exact != 0) | ((found == 0) & (np.signbit(found) == np.signbit(exact)))
    wrong = ~np.where(np.isnan(exact), np.isnan(found), right)
    assert not wrong.any(), (wrong.sum(), given[wrong][:5], found[wrong][:5], rounded[wrong][:5])


@over_precisions
@pytest.mark.parametrize("name", REFERENCES)
def test_functions_are_within_4_ulp_with_ieee_edges(name, precision):
    x = arguments(precision)
    found = getattr(rl, name)(rl.tensor(x)).numpy()
    assert_within_4_ulp(found, REFERENCES[name](x.astype(np.longdouble)), x)


@over_precisions
def test_powers_are_within_4_ulp_with_ieee_edges(precision):
    rng, base = np.random.default_rng(1), arguments(precision, 4000)
    exponent = rng.uniform(-12, 12, base.size).astype(precision)
    exponent[::2] = exponent[::2].round()
    special = np.stack(np.meshgrid(edges(precision), edges(precision)), -1).reshape(-1, 2)
    pairs = np.concatenate([special, np.stack([base, exponent], -1)])
    pairs[np.isnan(pairs)] = np.nan  # the C library treats a signalling NaN differently
    found = rl.pow(*rl.tensor(pairs).unbind(1)).numpy()
    assert_within_4_ulp(found, np.power(*pairs.T.astype(np.longdouble)), pairs)


# Counter, key and output of Philox4x32-10, from Random123 (Salmon, Moraes, Dror and Shaw, 2011).
KNOWN_ANSWERS = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


def philox_on_integers(counter, key):
    a, b, c, d = counter
    for turn in range(10):
        (high0, low0), (high1, low1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        key0, key1 = (key[0] + turn * 0x9E3779B9) % 2**32, (key[1] + turn * 0xBB67AE85) % 2**32
        a, b, c, d = high1 ^ b ^ key0, low1, high0 ^ d ^ key1, low0
    return [a, b, c, d]


@kernel
def philox_in_place(k):
    for at, word in enumerate(maths.philox(k.words[0], k.words[1])):
        k.words[at] = word


@pytest.mark.parametrize("answer", KNOWN_ANSWERS)
def test_philox_gives_the_known_answers(answer):
    counter, key, expected = ([int(word, 16) for word in each.split()] for each in answer)
    assert philox_on_integers(counter, key) == expected
    # The kernel's counter has 64 bits, so the reference stands in for answers that use all 128.
    words = np.array([counter[1] << 32 | counter[0], key[1] << 32 | key[0], 0, 0], np.uint64)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(philox_in_place().address)(words.ctypes.data)
    assert words.tolist() == philox_on_integers([*counter[:2], 0, 0], key)
