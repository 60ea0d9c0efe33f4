"""Random draws and recurrent layers inside `vmap`."""

import pytest
import torch
from func.test_transforms import assert_same, draw, filled, per_sample

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import func

DRAWS = {
    "rand": lambda x: rl.rand(x.shape),
    "randn_like": rl.randn_like,
    "randn_like, not mapped": lambda x: rl.randn_like(rl.ones(x.shape)),
    "randint": lambda x: rl.randint(1000, x.shape),
    "bernoulli": lambda x: rl.bernoulli(x / 2),
    "dropout": F.dropout,
    "dropout's gradient": func.grad(lambda x: F.dropout(x).sum()),
}


def distinct(rows):
    return len(set(map(tuple, rows.tolist())))


@pytest.mark.parametrize("chunk_size", [None, 2])
@pytest.mark.parametrize("name", DRAWS)
def test_randomness_is_as_asked(name, chunk_size):
    def mapped(randomness):
        return func.vmap(DRAWS[name], randomness=randomness, chunk_size=chunk_size)

    rl.manual_seed(0)
    x = rl.ones(4, 41)
    with pytest.raises(RuntimeError, match="randomness='different'"):
        mapped("error")(x)
    assert distinct(mapped("same")(x)) == 1
    assert distinct(rl.cat([mapped("different")(x), rl.compile(mapped("different"))(x)])) == 8


@pytest.mark.parametrize(
    ("outer", "inner", "count"),
    [("different", "different", 6), ("same", "different", 3), ("different", "same", 2)],
)
def test_nested_levels_draw_on_their_own(outer, inner, count):
    mapped = func.vmap(func.vmap(DRAWS["rand"], randomness=inner), randomness=outer)
    assert distinct(mapped(rl.ones(2, 3, 4)).flatten(0, 1)) == count


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_recurrent_layers_match_pytorch(kind):
    def run(fw, tf):
        layer = filled(fw, getattr(fw.nn, kind)(3, 2, batch_first=True, bidirectional=True))
        x = draw(fw, 3, 4, 3)
        return per_sample(fw, tf, layer, x), tf.jacrev(lambda x: layer(x)[0])(x[:1]).detach()

    assert_same(run(rl, func), run(torch, torch.func))
