"""No operation can tell that an operand is stored in another order, as convolutions leave it."""

import torch
from ops import test_table as table

import rushlight as rl
from rushlight._engine.tensor.ops.copying import stored_as

SAMPLES = [each for each in table.VALID if any(len(x.shape) > 1 for x in each.inputs)]


def hidden(x):
    stored = stored_as(rl.tensor(x), tuple(reversed(range(x.ndim))))
    assert stored.is_contiguous()
    return stored


@table.over(SAMPLES[::12])
def test_values_and_gradients_do_not_depend_on_the_stored_order(sample):
    arrays = sample.arrays("float32")
    expected = table.with_gradients(torch, sample, table.tensors_for(torch, sample, arrays))

    @rl.compile
    def results():
        pairs = zip(arrays, sample.inputs, strict=True)
        tensors = [hidden(x).requires_grad_(kind.dtype == "float") for x, kind in pairs]
        return table.with_gradients(rl, sample, tensors)

    table.assert_same(results(), expected)
