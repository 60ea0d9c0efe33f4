"""`out=`, named results, functions that work in place, and questions about types."""

import pytest
import torch

import rushlight as rl

VALUES = [[4.0, 1.0, 0.5], [1.0, 3.0, 2.0], [0.5, 2.0, 5.0]]


@pytest.mark.parametrize(
    "call",
    [
        lambda fw, x, out: fw.sum(x, 0, out=out),
        lambda fw, x, out: fw.amax(x, 1, out=out),
        lambda fw, x, out: fw.var(x, 1, out=out),
        lambda fw, x, out: fw.cumsum(x, 1, out=out),
        lambda fw, x, out: fw.logsumexp(x, 1, out=out),
        lambda fw, x, out: fw.round(x, out=out),
        lambda fw, x, out: fw.tril(x, out=out),
        lambda fw, x, out: fw.vstack([x, x], out=out),
        lambda fw, x, out: fw.scatter(x, 0, x.long() // 2, 9, out=out),
        lambda fw, x, out: fw.linspace(0, 1, 3, out=out),
        lambda fw, x, out: fw.linalg.inv(x, out=out),
    ],
)
def test_out_receives_the_result(call):
    out = rl.empty(0)
    assert call(rl, rl.tensor(VALUES), out) is out
    expected = call(torch, torch.tensor(VALUES), torch.empty(0))
    rl.testing.assert_close(out, rl.tensor(expected.tolist()))


@pytest.mark.parametrize("name", ["max", "min", "sort", "median", "mode", "cummax"])
def test_out_receives_values_and_indices(name):
    out = rl.empty(0), rl.empty(0, dtype=rl.int64)
    found = getattr(rl, name)(rl.tensor(VALUES), 1, out=out)
    expected = getattr(torch, name)(torch.tensor(VALUES), 1)
    assert found.values is out[0]
    assert found.indices is out[1]
    assert [each.tolist() for each in out] == [each.tolist() for each in expected]


@pytest.mark.parametrize("name", ["qr", "svd", "eigh", "slogdet"])
def test_factors_have_the_names_they_have_in_pytorch(name):
    ours, theirs = (getattr(fw.linalg, name)(fw.tensor(VALUES)) for fw in (rl, torch))
    assert ours._fields == theirs.__match_args__


def test_a_function_works_in_place():
    x = rl.tensor([-1.0, 2.0])
    assert rl.relu_(x) is x
    assert x.tolist() == [0, 2]


def test_questions_about_types_get_the_answers_of_pytorch():
    def answers(fw):
        x = fw.ones(2, 3, dtype=fw.int16)
        return str(
            [
                (fw.result_type(x, 2.0), fw.result_type(x, fw.tensor(1)), fw.result_type(1, 2.0)),
                (fw.can_cast(fw.float32, fw.int64), fw.can_cast(fw.float64, fw.float16)),
                (fw.numel(x), fw.is_floating_point(x), fw.is_complex(x), fw.is_nonzero(x[0, 0])),
                (x.layout, x.is_sparse, x.is_cpu, x.is_meta, x.itemsize, x.is_signed()),
                (x.get_device(), x.is_same_size(x.H), x.is_pinned(), fw.get_default_device()),
            ]
        ).replace(fw.__name__, "")

    assert answers(rl) == answers(torch)


def test_the_precision_of_products_is_remembered_and_checked():
    rl.set_float32_matmul_precision("high")
    assert rl.get_float32_matmul_precision() == "high"
    rl.set_float32_matmul_precision("highest")
    with pytest.raises(ValueError, match="medium"):
        rl.set_float32_matmul_precision("low")
