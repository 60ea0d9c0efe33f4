"""Shared memory: views, overlapping writes, gradient buffers, tied weights and repeated indices."""

import copy
import pickle

import numpy as np
import pytest
from pitfalls.checks import assert_close, both_ways, noise

import rushlight as rl
from rushlight import nn


@both_ways
def test_writes_through_views_enter_the_history_of_base_and_siblings(wrap):
    @wrap
    def forward(x):
        grid = x * 1
        column = grid[:, 1]
        grid.diagonal().mul_(5)
        grid.T[2, :2] = 9
        return grid.sum() + 10 * column.sum()

    x = rl.ones(3, 3, requires_grad=True)
    forward(x).backward()
    assert x.grad.tolist() == [[5, 11, 0], [1, 55, 0], [1, 11, 5]]


@both_ways
@pytest.mark.parametrize("spoil", [lambda x: x[1:].zero_(), lambda x: x.detach().T.neg_()])
def test_backward_refuses_a_saved_tensor_that_was_overwritten(wrap, spoil):
    @wrap
    def step(batch, weight):
        loss = (batch * weight).sum()
        spoil(batch)
        loss.backward()

    with pytest.raises(RuntimeError, match="modified by an inplace"):
        step(rl.ones(2, 2), rl.ones(2, requires_grad=True))


@both_ways
def test_no_two_gradients_share_a_buffer(wrap):
    leaves = [rl.zeros(2, 2, requires_grad=True) for _ in range(3)]
    upstream = rl.ones(2, 2)
    wrap(lambda a, b, c: (a + b.view(2, 2) + c.T).backward(upstream))(*leaves)
    for factor, leaf in enumerate(leaves, 2):
        leaf.grad.mul_(factor)
    assert [each.mean().item() for each in (upstream, *[x.grad for x in leaves])] == [1, 2, 3, 4]


@both_ways
@pytest.mark.parametrize("size", [3, 400])
def test_an_overlapping_write_reads_the_old_values(wrap, size):
    def update(m):
        m -= m.T
        m[1:] += m[:-1]
        m *= m[0]

    array = noise(size, size)
    tensor = rl.tensor(array)
    wrap(update)(tensor)
    update(array)
    assert_close(tensor, array)


@both_ways
def test_every_use_of_a_repeated_index_counts(wrap):
    ids = np.minimum(np.random.default_rng(0).geometric(0.8, 30_000), 4)
    counts, index = np.bincount(ids, minlength=6), rl.tensor(ids)
    lookups = [
        lambda table: table[index],
        lambda table: table.index_select(0, index),
        lambda table: table.gather(0, index[:, None].expand(-1, 20)),
        lambda table: nn.functional.embedding(index, table),
    ]
    for lookup in lookups:
        table = rl.zeros(6, 20, requires_grad=True)
        wrap(lambda table, lookup: lookup(table).sum().backward())(table, lookup)
        assert table.grad.T.tolist() == [counts.tolist()] * 20


@both_ways
@pytest.mark.parametrize("bad", [5, -6, 2**32, -(2**63)])
def test_an_index_out_of_range_neither_wraps_nor_touches_a_neighbour(wrap, bad):
    whole, index = rl.zeros(15, 2), rl.tensor([bad])
    part = whole[5:10]
    uses = [
        lambda: part[index],
        lambda: nn.functional.embedding(index, part),
        lambda: nn.functional.cross_entropy(part.T[:1], index),
        lambda: part.index_add_(0, index, rl.ones(1, 2)),
        lambda: part.__setitem__(index, 1),
    ]
    for use in uses:
        with pytest.raises(IndexError, match=str(bad)):
            wrap(use)()
    assert not whole.any()


@both_ways
@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop", "Adagrad"])
def test_optimizers_move_a_strided_parameter_as_they_do_a_dense_one(wrap, name):
    backing = rl.tensor(noise(6, 8))
    untouched, pull = backing[:, 1::2].tolist(), rl.tensor(noise(4, 6))
    strided = nn.Parameter(backing[:, ::2].T)
    dense = nn.Parameter(strided.detach().contiguous())
    optimizer = getattr(rl.optim, name)([strided, dense], lr=0.1)

    @wrap
    def step():
        optimizer.zero_grad()
        ((strided * pull).exp().sum() + (dense * pull).exp().sum()).backward()
        optimizer.step()

    for _ in range(3):
        step()
    assert_close(backing[:, ::2].T, dense)
    assert backing[:, 1::2].tolist() == untouched and backing.tolist() != noise(6, 8).tolist()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_weight_used_twice_stays_one_weight(duplicate):
    source = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    source[1].weight = nn.init.constant_(source[0].weight, 3)
    model = duplicate(source).double()
    optimizer = rl.optim.SGD(model.parameters(), lr=0.25)
    model(rl.ones(1, dtype=rl.float64)).backward()
    optimizer.step()
    assert [layer.weight.item() for layer in (*model, *source)] == [1.5, 1.5, 3, 3]
