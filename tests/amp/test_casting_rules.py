"""Under autocast, functions and layers give PyTorch's types and, to rounding, its values."""

import numpy as np
import pytest
import torch
from nn.twins import evaluate, floating_tensors, noise, with_known_weights

import rushlight as rl
from rushlight._engine.tensor.batching import batched
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

# `x` makes a float32 tensor, `h` a bfloat16 one, and `m` gives a module known weights.
PRODUCTS = """
    x(3, 4) @ h(2, 4, 5), x(4) @ x(4), x(3, 4).mm(x(4, 2)), x(2, 3, 4).bmm(h(2, 4, 2))
    x(2).addmm(x(3, 4), h(4, 2)), x(2).addmm(x(3, 4), x(4, 2), beta=2, alpha=3)
    x(2).baddbmm(x(2, 3, 4), h(2, 4, 2)), h(2).addbmm(x(2, 3, 4), x(2, 4, 2))
    x(4).dot(x(4)), x(3, 4).mv(x(4)), x(3).addmv(x(3, 4), x(4)), x(3).outer(x(4))
    x(3, 2).clone().addmm_(x(3, 4), x(4, 2)), x(2, 3, 2).clone().baddbmm_(x(2, 3, 4), x(2, 4, 2))
    lib.einsum("ij,jk", x(3, 4), h(4, 2)), lib.einsum("ij,ij->ij", x(3, 4), x(3, 4))
    lib.tensordot(x(3, 4), x(4, 2), 1), lib.linalg.vecdot(x(3, 4), h(3, 4))
    m(Linear(4, 3))(x(2, 4)), m(PReLU(3))(x(2, 3))
    m(Conv1d(2, 3, 3))(x(2, 7)), m(Conv2d(2, 4, 3, padding="same", groups=2))(h(1, 2, 5, 5))
    m(Conv3d(1, 2, 2))(x(1, 1, 3, 3, 3)), m(ConvTranspose2d(2, 3, 2, 2))(x(1, 2, 3, 3))
    F.scaled_dot_product_attention(x(1, 2, 3, 4), h(1, 2, 5, 4), x(1, 2, 5, 4), x(3, 5).detach())
    m(utils.spectral_norm(Linear(1, 1)))(x(2, 1)), m(utils.weight_norm(Linear(4, 3)))(x(2, 4))
"""
PRECISE = """
    F.cross_entropy(h(2, 3), labels, x(3).detach().abs()), F.nll_loss(h(2, 3), labels)
    F.cross_entropy(h(2, 3), labels, label_smoothing=0.1)
    F.kl_div(h(3), x(3).exp(), reduction="sum")
    F.mse_loss(h(3), h(3)), F.l1_loss(h(3), h(3)), F.smooth_l1_loss(h(3), x(3))
    F.huber_loss(h(3), x(3))
    F.binary_cross_entropy(h(3).sigmoid(), x(3).sigmoid())
    F.binary_cross_entropy_with_logits(h(3), h(3))
    F.cosine_embedding_loss(h(2, 3), h(2, 3), signs)
    F.triplet_margin_loss(h(2, 3), h(2, 3), h(2, 3), 9)
    F.hinge_embedding_loss(h(2), signs), F.margin_ranking_loss(h(2), h(2), signs)
    F.soft_margin_loss(h(2), signs), lib.cdist(h(2, 3), h(4, 3))
    h(2, 3).prod(), h(2, 3).prod(1), h(3, 3).trace(), h(5).quantile(0.3)
    [F.pad(h(1, 3, 3), (1, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")]
    [F.pad(h(1, 2, 2, 2), (1,) * 6, mode) for mode in ("reflect", "replicate")]
    F.max_pool3d(h(1, 2, 2, 4), 2), F.max_pool3d(h(1, 2, 2, 4), 2, return_indices=True)
    F.avg_pool3d(h(1, 2, 2, 4), 2), F.adaptive_avg_pool3d(h(1, 2, 2, 3), 2)
    F.adaptive_max_pool3d(h(1, 2, 2, 3), 2), F.adaptive_avg_pool3d(h(1, 2, 2, 3), 1)
    definite().inverse(), lib.linalg.solve(definite(), x(3)), lib.linalg.cholesky(definite())
    lib.linalg.eigvalsh(definite()), lib.linalg.svdvals(h(3, 2)), lib.linalg.qr(h(3, 2)).R.abs()
    h(3, 1).cholesky_solve(definite().tril()), definite().tril().cholesky_inverse()
"""
UNTOUCHED = """
    h(2, 3).softmax(1), h(3).sum(), h(3).exp(), h(3) + x(3), lib.cat((h(2), x(2)))
    lib.stack((h(2), h(2)))
    F.max_pool2d(h(1, 4, 4), 2), F.avg_pool2d(h(1, 4, 4), 2), m(Embedding(3, 2))(labels)
    m(LayerNorm(4))(h(3, 4)), m(GroupNorm(2, 4))(h(3, 4, 5)), m(RMSNorm(4))(x(3, 4))
    m(BatchNorm2d(2))(h(3, 2, 2, 2)), m(BatchNorm1d(2)).eval()(h(3, 2))
    m(InstanceNorm1d(2, affine=True))(h(3, 2, 5))
"""
SEQUENCES = """
    m(RNN(4, 3))(x(3, 2, 4)), m(RNN(4, 3))(packed(), x(1, 2, 3))
    m(GRU(4, 3, 2))(x(3, 2, 4)), m(GRU(4, 3))(h(3, 2, 4)), m(GRU(4, 3))(h(3, 2, 4), x(1, 2, 3))
    m(LSTM(4, 3, bidirectional=True))(x(3, 2, 4)), m(LSTM(4, 3))(packed()), m(GRU(4, 3))(packed())
    m(LSTM(4, 3, proj_size=2))(x(3, 2, 4)), m(LSTM(4, 3, proj_size=2))(packed())
    m(RNNCell(4, 3))(x(2, 4)), m(GRUCell(4, 3))(x(2, 4)), m(LSTMCell(4, 3))(h(2, 4))
    m(MultiheadAttention(4, 2))(x(3, 2, 4), h(5, 2, 4), x(5, 2, 4), x(2, 5) > 1)
    m(MultiheadAttention(4, 2, add_bias_kv=True))(*[x(3, 2, 4)] * 3, need_weights=False)
    m(TransformerDecoderLayer(8, 2, 8, 0))(x(3, 2, 8), x(4, 2, 8), x(3, 3).detach())
"""
CALLS = [
    line.strip()
    for table in (PRODUCTS, PRECISE, UNTOUCHED, SEQUENCES)
    for line in table.strip().splitlines()
]


def results_and_gradients(lib, call):
    leaves = []

    def x(*shape):
        leaves.append(noise(lib, *shape, seed=len(leaves)).requires_grad_())
        return leaves[-1]

    def m(module):
        leaves.extend(with_known_weights(lib, module).parameters())
        return module

    names = {
        "x": x,
        "h": lambda *shape: x(*shape).bfloat16(),
        "m": m,
        "F": lib.nn.functional,
        "labels": lib.tensor([2, 0]),
        "signs": lib.tensor([1, -1]),
        "packed": lambda: lib.nn.utils.rnn.pack_padded_sequence(x(3, 2, 4), [3, 1]),
        "definite": lambda: ((a := x(3, 3)) + a.T + 8 * lib.eye(3)).bfloat16(),
    }
    with lib.autocast("cpu"):
        results = floating_tensors(evaluate(lib, call, **names))
    sum((y * noise(lib, *y.shape, seed=50)).sum() for y in results).backward()
    return results + [each.grad for each in leaves if each.grad is not None]


def assert_close(found, expected):
    def types(tensors):
        return [str(each.dtype).split(".")[1] for each in tensors]

    assert types(found) == types(expected)
    for pair in zip(found, expected, strict=True):
        ours, theirs = (each.detach().float().numpy() for each in pair)
        np.testing.assert_allclose(ours, theirs, 0, 0.04 * max(np.abs(theirs).max(), 0.5))


@pytest.mark.parametrize("call", CALLS)
def test_types_values_and_gradients_match_pytorch(call):
    assert_close(results_and_gradients(rl, call), results_and_gradients(torch, call))


@pytest.mark.parametrize("call", CALLS[::5])
def test_compiled(call):
    found = rl.compile(results_and_gradients)(rl, call)
    assert_close(found, results_and_gradients(torch, call))


def test_a_batch_gets_the_types_of_one_example():
    def function(x):
        y = F.linear(x, x)
        return y, F.mse_loss(y, y.T), rl.cdist(x, x + 1, compute_mode="use_mm_for_euclid_dist")

    xs = noise(rl, 2, 3, 4)
    with rl.autocast("cpu"):
        for found, expected in zip(batched(function, xs), function(xs[1]), strict=True):
            rl.testing.assert_close(found[1], expected)


@pytest.mark.parametrize("enabled", [False, True])
def test_a_checkpoint_runs_again_as_it_ran_first(enabled):
    def gradient(run):
        x = noise(rl, 4, 4).requires_grad_()
        with rl.autocast("cpu", enabled=enabled):
            y = run(lambda x: (x @ x).tanh() @ x, x)
        with rl.autocast("cpu", enabled=not enabled):
            y.sum().backward()
        return x.grad

    assert rl.equal(gradient(checkpoint), gradient(lambda function, x: function(x)))
