"""Regions of autocast: their state, and training inside them."""

import threading

import pytest
import torch
from nn.twins import assert_matches, assert_same_error, noise, with_known_weights

import rushlight as rl
from rushlight import amp, nn
from rushlight.nn import functional as F


def product_type(lib=rl):
    return str((lib.ones(2, 2) @ lib.ones(2, 2)).dtype).split(".")[1]


def observed(lib):
    owner = amp if lib is rl else lib
    types = [str(owner.get_autocast_dtype(kind)).split(".")[1] for kind in ("cpu", "cuda")]
    return product_type(lib), owner.is_autocast_enabled("cpu"), owner.is_autocast_enabled(), types


def test_regions_nest_as_in_pytorch():
    def scenario(lib):
        seen = [observed(lib)]
        with lib.autocast("cpu", lib.float16):
            for options in ({}, {"enabled": False}, {"dtype": lib.bfloat16}):
                with lib.autocast("cpu", **options):
                    seen.append(observed(lib))
                    with lib.autocast("cpu"):
                        seen.append(observed(lib))
                seen.append(observed(lib))
            with lib.autocast("cuda", lib.bfloat16, enabled=False):
                seen.append(observed(lib))
        return [*seen, observed(lib)]

    assert_matches(scenario)


def test_setters_last_until_the_region_ends():
    with rl.autocast("cpu", enabled=False):
        amp.set_autocast_enabled("cpu", True)
        assert product_type() == "bfloat16"
        amp.set_autocast_dtype("cpu", rl.float16)
        assert product_type() == "float16"
    assert observed(rl) == observed(torch)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rl.autocast("cuda"),
        lambda: rl.cuda.amp.autocast(),
        lambda: rl.autocast("cpu", rl.float32),
    ],
)
def test_what_cannot_be_done_warns_and_stays_off(make):
    with pytest.warns(UserWarning, match="stays off"), make():
        assert observed(rl)[:3] == ("float32", False, False)


@pytest.mark.parametrize(
    "arguments", ["'gpu'", "'meta'", "lib.device('cpu')", "'cpu', 'half', False", "'cpu', None, 1"]
)
def test_bad_arguments(arguments):
    assert_same_error(f"lib.autocast({arguments}).__enter__()")
    assert product_type() == "float32"


def test_a_decorated_function_may_recurse_and_fail():
    @rl.autocast("cpu")
    def descend(depth):
        assert product_type() == "bfloat16"
        return descend(depth - 1) if depth else rl.ones(2) @ rl.ones(3)

    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        descend(2)
    assert product_type() == "float32"


def test_each_thread_has_its_own_state():
    region, seen = rl.autocast("cpu"), []

    def work():
        seen.extend([product_type(), region(product_type)(), product_type()])

    with rl.autocast("cpu", rl.float16), region:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert product_type() == "bfloat16"
    assert seen == ["float32", "bfloat16", "float32"]


def test_doubles_integers_and_out_keep_their_types():
    x = rl.full((2, 2), 1.001)
    exact = x @ x
    with rl.autocast("cpu"):
        assert (x.double() @ x.double()).dtype is rl.float64
        assert (x.long() @ x.long()).dtype is rl.int64
        assert rl.equal(rl.mm(x, x, out=rl.empty(2, 2)), exact)


def test_a_weight_changed_inside_a_region_is_cast_again():
    layer, x = nn.Linear(2, 1, bias=False), rl.ones(2)
    with rl.autocast("cpu"):
        for value in (1, 2):
            layer.weight.data.fill_(value)
            assert layer(x).item() == 2 * value


@pytest.mark.parametrize("cast_inputs", [None, "float32"])
@pytest.mark.parametrize("enabled", [False, True])
def test_custom_functions(cast_inputs, enabled):
    def scenario(lib):
        seen = []

        class Probe(lib.autograd.Function):
            @staticmethod
            @lib.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs and lib.float32)
            def forward(ctx, x, others):
                seen.append((x.element_size(), others["list"][0].element_size(), product_type(lib)))
                return x * 2

            @staticmethod
            @lib.amp.custom_bwd(device_type="cpu")
            def backward(ctx, grad):
                seen.append(product_type(lib))
                return grad * 2, None

        x = lib.ones(2, dtype=lib.float16, requires_grad=True)
        with lib.autocast("cpu", lib.float16, enabled):
            y = Probe.apply(x, {"list": [x.detach(), 3]})
        y.sum().backward()
        return seen, x.grad

    assert_matches(scenario)


class SmallGPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.token, self.head = nn.Embedding(16, 32), nn.Linear(32, 16)
        self.position = nn.Parameter(rl.zeros(12, 32))
        layer = nn.TransformerEncoderLayer(32, 2, 64, 0, "gelu", batch_first=True, norm_first=True)
        self.body = nn.TransformerEncoder(layer, 2, nn.LayerNorm(32), enable_nested_tensor=False)

    def forward(self, ids):
        future = nn.Transformer.generate_square_subsequent_mask(12)
        return self.head(self.body(self.token(ids) + self.position, future, is_causal=True))


def loss_curve(enabled, wrap):
    rl.manual_seed(0)
    model = SmallGPT()
    optimizer = rl.optim.AdamW(model.parameters(), lr=3e-3)

    @wrap
    def step(ids):
        optimizer.zero_grad()
        with rl.autocast("cpu", enabled=enabled):
            logits = model(ids[:, :-1])
            loss = F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        assert (logits.dtype is rl.bfloat16, loss.dtype) == (enabled, rl.float32)
        loss.backward()
        optimizer.step()
        return loss

    # Each token is the one before it plus 1 or 2, so the best loss is log 2.
    return [step(rl.randint(1, 3, (16, 13)).cumsum(1) % 16).item() for _ in range(60)]


@pytest.mark.parametrize("wrap", [lambda step: step, rl.compile], ids=["eager", "compiled"])
def test_a_gpt_learns_as_in_float32(wrap):
    found, expected = loss_curve(True, wrap), loss_curve(False, wrap)
    assert expected[-1] < 0.8 < 2.5 < expected[0]
    assert found != expected
    assert found == pytest.approx(expected, rel=0.01)


def test_a_compiled_module_follows_the_region_that_it_is_called_in():
    layer = with_known_weights(rl, nn.Linear(5, 3))
    compiled, x = rl.compile(layer), noise(rl, 4, 5)
    for enabled in (False, True, False):
        with rl.autocast("cpu", enabled=enabled):
            rl.testing.assert_close(compiled(x), layer(x))
