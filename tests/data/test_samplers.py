"""Random orders: what they cover, and that a seed repeats them."""

from collections import Counter

import pytest

import rushlight as rl
from rushlight.utils import data

ORDERS = {
    "random": lambda g: data.RandomSampler(range(30), generator=g),
    "replacement": lambda g: data.RandomSampler(range(30), True, 70, generator=g),
    "subset": lambda g: data.SubsetRandomSampler(range(5, 35), generator=g),
    "weighted": lambda g: data.WeightedRandomSampler([1.0] * 30, 20, generator=g),
    "loader": lambda g: data.DataLoader(range(30), batch_size=None, shuffle=True, generator=g),
}


@pytest.mark.parametrize("name", ORDERS)
def test_passes_differ_and_a_seed_repeats_them(name):
    def two_passes(generator, global_seed):
        rl.manual_seed(global_seed)
        order = ORDERS[name](generator)
        first, second = list(order), list(order)
        assert first != second and len(first) == len(order)
        return first, second

    assert two_passes(None, 1) == two_passes(None, 1) != two_passes(None, 2)
    assert two_passes(rl.Generator().manual_seed(3), 1) == two_passes(
        rl.Generator().manual_seed(3), 2
    )


def test_no_index_repeats_until_all_have_come():
    drawn = list(data.RandomSampler(range(5), num_samples=12))
    assert sorted(drawn[:5]) == sorted(drawn[5:10]) == [0, 1, 2, 3, 4]
    assert len(set(drawn[10:])) == 2


def test_subset_sampler_yields_each_index_once():
    assert sorted(data.SubsetRandomSampler([9, 2, 5])) == [2, 5, 9]


def test_weights_set_the_frequencies():
    rl.manual_seed(0)
    counts = Counter(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert counts[1] == 0 and 2850 < counts[2] < 3150
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize("lengths, sizes", [([3, 0, 8], [3, 0, 8]), ([0.3, 0.3, 0.4], [4, 3, 4])])
def test_random_split_partitions(lengths, sizes):
    parts = data.random_split(range(11), lengths)
    assert [len(part) for part in parts] == sizes
    assert sorted(sample for part in parts for sample in part) == list(range(11))


def test_random_split_warns_of_a_fraction_that_rounds_to_nothing():
    with pytest.warns(UserWarning, match="empty"):
        data.random_split(range(3), [0.99, 0.01])
