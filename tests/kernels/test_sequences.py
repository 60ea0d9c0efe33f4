"""Attention's blocks and the native loop over time."""

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.compiler import explain


def test_attention_drops_the_same_weights_in_both_passes():
    rl.manual_seed(0)
    q, k = rl.randn(2, 300, 8), rl.randn(2, 40, 8)
    v = rl.eye(40).repeat(2, 1, 1).requires_grad_()
    weights = rl.nn.functional.scaled_dot_product_attention(q, k, v, dropout_p=0.25)
    seed = rl.randn(weights.shape)
    weights.backward(seed)
    rl.testing.assert_close(v.grad, weights.detach().mT @ seed, rtol=1e-4, atol=1e-4)
    dropped = (weights == 0).float()
    assert dropped.mean().item() == pytest.approx(0.25, abs=0.02)
    assert not rl.equal(dropped[:, :128], dropped[:, 128:256])


def test_attention_memory_grows_linearly():
    def arena_bytes(length):
        def step(q):
            rl.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True).sum().backward()

        compiled = rl.compile(step)
        compiled(rl.ones(1, 1, length, 16, requires_grad=True))
        return compiled._replayer.history[-1].program.memory.nbytes

    assert arena_bytes(4096) < 4.5 * arena_bytes(1024)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("batch", [3, 24])  # threads share each step, or take rows of their own
def test_recurrent_layers_match_pytorch(kind, batch):
    torch.manual_seed(0)
    layers = [getattr(fw.nn, kind)(20, 70, 2, bidirectional=True) for fw in (rl, torch)]
    layers[0].load_state_dict(
        {key: rl.tensor(x.numpy()) for key, x in layers[1].state_dict().items()}
    )
    data, results = np.random.default_rng(0).standard_normal((9, batch, 20), np.float32), []
    for fw, layer in zip((rl, torch), layers, strict=True):
        x = fw.tensor(data, requires_grad=True)
        output, final = layer(x)
        (output.square().sum() + final[-1].sum()).backward()
        results.append([output, final[-1], x.grad, *[each.grad for each in layer.parameters()]])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-4, 1e-4)


def test_a_longer_sequence_takes_no_more_steps():
    def program(length):
        layer = rl.compile(rl.nn.LSTM(4, 8))
        layer(rl.ones(length, 2, 4))
        return explain(layer).splitlines()

    assert len(program(200)) == len(program(20))


@pytest.mark.parametrize("source", ["convolution", "windows"])
def test_a_few_queries_may_have_any_strides(source):
    """Both are stored with their features side by side, which their strides do not show."""
    rl.manual_seed(0)
    if source == "convolution":
        q = rl.nn.functional.conv2d(rl.randn(2, 3, 2, 2), rl.randn(16, 3, 1, 1)).view(2, 2, 8, 4).mT
    else:
        q = rl.randn(2, 2, 6).unfold(2, 3, 1)
    theirs = torch.tensor(q.tolist())
    wanted = torch.nn.functional.scaled_dot_product_attention(theirs, theirs, theirs)
    found = rl.nn.functional.scaled_dot_product_attention(q, q, q)
    np.testing.assert_allclose(found.numpy(), wanted.numpy(), rtol=1e-4, atol=1e-5)


def test_a_few_queries_may_come_in_an_empty_batch():
    q, k = rl.zeros(0, 2, 1, 8), rl.zeros(0, 2, 5, 8)
    assert rl.nn.functional.scaled_dot_product_attention(q, k, k).shape == q.shape
