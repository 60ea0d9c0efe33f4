"""Programs that lie just outside, or at the edge of, what a rewrite can do."""

import pytest

import rushlight as rl


def assert_fusing_changes_nothing(function, *operands):
    rl.testing.assert_close(rl.compile(function)(*operands), function(*operands))


def test_a_write_with_gaps_does_not_replace_the_whole_tensor():
    def overwrite_every_other(x):
        doubled = x * 2
        doubled.expand(1, 5)[:, ::2] = 1  # from the first element to the last, with a stride of 0
        return doubled

    assert_fusing_changes_nothing(overwrite_every_other, rl.arange(5.0) + 100)


def test_outer_products_with_two_dimensions_of_rows_are_summed_rightly():
    rl.manual_seed(0)
    x, vectors, weights = rl.randn(12, 40, requires_grad=True), rl.randn(3, 40), rl.randn(3, 4)

    def gradient():
        loss = sum((x.view(3, 4, 40) @ each * weights).sum() for each in vectors)
        return rl.autograd.grad(loss, x)[0]

    assert_fusing_changes_nothing(gradient)


@pytest.mark.parametrize(("points", "centres"), [(512, 128), (600, 150)])
def test_shared_rows_are_not_taken_for_a_tile_of_the_same_size(points, centres):
    def directions(x):
        gaps = x[:, None] - x[None, :centres]
        return gaps / ((gaps * gaps).sum(-1, True) + 1)

    rl.manual_seed(0)
    assert_fusing_changes_nothing(directions, rl.randn(points, 4))


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_functions_work_in_the_short_vectors_of_a_narrow_scatter(dtype):
    def totals(x, groups):
        return x.new_zeros(7, 4).index_add_(0, groups, x.exp() + x.sigmoid() * x.sin())

    rl.manual_seed(0)
    assert_fusing_changes_nothing(totals, rl.randn(50, 4, dtype=dtype), rl.randint(7, (50,)))
