"""Random draws follow their distributions, and a seed repeats them."""

import math

import numpy as np
import pytest

import rushlight as rl

COUNT = 40_000


def blank(dtype=rl.float32):
    return rl.empty(COUNT, dtype=dtype)


def normal_share(x):
    return (1 + math.erf(x / math.sqrt(2))) / 2


def weights(rows=()):
    return rl.tensor([0.0, 1, 0, 3]).expand(*rows, 4)


def weighted_share(x):
    return 0.25 * (x >= 1) + 0.75 * (x >= 3)


# Each with its cumulative distribution function.
DRAWS = {
    "rand": (lambda: rl.rand(COUNT), lambda x: x),
    "uniform_": (lambda: blank(rl.float64).uniform_(-1, 3), lambda x: (x + 1) / 4),
    "randn": (lambda: rl.randn(COUNT), normal_share),
    "normal": (lambda: rl.normal(rl.ones(COUNT), 2.0), lambda x: normal_share((x - 1) / 2)),
    "log_normal_": (lambda: blank().log_normal_(0, 1), lambda x: normal_share(math.log(x))),
    "exponential_": (lambda: blank().exponential_(2), lambda x: 1 - math.exp(-2 * x)),
    "cauchy_": (lambda: blank().cauchy_(1, 2), lambda x: math.atan((x - 1) / 2) / math.pi + 0.5),
    "geometric_": (lambda: blank(rl.int64).geometric_(0.3), lambda x: 1 - 0.7**x),
    "bernoulli": (lambda: rl.bernoulli(rl.full((COUNT,), 0.3)), lambda x: 0.7 + 0.3 * x),
    "bernoulli_": (lambda: blank(rl.bool).bernoulli_(0.3), lambda x: 0.7 + 0.3 * x),
    "randint": (lambda: rl.randint(-2, 5, (COUNT,)), lambda x: (x + 3) / 7),
    "wide randint": (lambda: rl.randint(3 << 61, (COUNT,)), lambda x: x / (3 << 61)),
    "randint_like": (lambda: rl.randint_like(blank(), 4), lambda x: (x + 1) / 4),
    "random_": (lambda: blank(rl.uint8).random_(), lambda x: (x + 1) / 256),
    "randperm": (lambda: rl.randperm(4 * COUNT)[:COUNT], lambda x: x / (4 * COUNT)),
    "multinomial": (lambda: weights().multinomial(COUNT, True), weighted_share),
    "multinomial by rows": (lambda: weights([COUNT]).multinomial(1)[:, 0], weighted_share),
    "multinomial's first of two": (lambda: weights([COUNT]).multinomial(2)[:, 0], weighted_share),
    "poisson": (
        lambda: rl.poisson(rl.ones(COUNT)),
        lambda x: sum(1 / math.factorial(k) for k in range(int(x) + 1)) / math.e,
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_their_distribution(name):
    draw, share_up_to = DRAWS[name]
    rl.manual_seed(0)
    values = draw().double().numpy()
    for point in np.quantile(values, np.linspace(0.01, 0.99, 25), method="lower"):
        assert (values <= point).mean() == pytest.approx(share_up_to(point), abs=2 / COUNT**0.5)
    ranks = values > np.quantile(values, 0.2)
    assert abs(np.corrcoef(ranks[1:], ranks[:-1])[0, 1]) < 4 / COUNT**0.5


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_repeats_the_draws_when_compiled(name):
    draw = DRAWS[name][0]
    rl.manual_seed(1)
    first, second = draw(), draw()
    rl.manual_seed(1)
    compiled = rl.compile(draw)
    assert compiled().equal(first)
    assert compiled().equal(second)
    assert not first.equal(second)


def test_a_generator_leaves_the_default_stream_alone():
    before, generator = rl.get_rng_state(), rl.Generator().manual_seed(5)
    state = generator.get_state()
    first = rl.bernoulli(rl.rand(99, generator=generator), generator=generator)
    generator.set_state(state)
    assert rl.bernoulli(rl.rand(99, generator=generator), generator=generator).equal(first)
    assert rl.get_rng_state().equal(before)


def test_draws_without_replacement_are_distinct_and_take_zero_weights_last():
    picks = weights([200]).multinomial(4)
    assert picks[:, :2].sort().values.tolist() == [[1, 3]] * 200
    assert picks.sort().values.tolist() == [[0, 1, 2, 3]] * 200


@pytest.mark.parametrize(
    "draw",
    [
        lambda: rl.bernoulli(rl.tensor([0.5, 1.5])),
        lambda: rl.bernoulli(rl.tensor([math.nan])),
        lambda: blank().bernoulli_(-0.1),
        lambda: rl.normal(0.0, rl.tensor([1.0, -1.0])),
        lambda: rl.multinomial(rl.tensor([1.0, -1.0]), 1),
        lambda: rl.multinomial(rl.zeros(2), 1),
        lambda: rl.multinomial(rl.ones(2), 3),
        lambda: blank().exponential_(0),
        lambda: rl.randint(3, 3, (1,)),
        lambda: rl.randperm(-1),
        lambda: rl.randperm(300, dtype=rl.uint8),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_impossible_parameters_are_refused(draw, compiled):
    with pytest.raises(RuntimeError):
        (rl.compile(draw) if compiled else draw)()
