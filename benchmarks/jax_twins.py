"""The six main workloads written by hand in JAX. Weights have the names that PyTorch gives them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import relu, relu6, sigmoid

from benchmarks.weights import initial_value
from benchmarks.workloads import MOBILENET_BLOCKS

EPS = 1e-5


class Layers:
    """Layer functions over dicts of weights and running statistics; a first pass fills both."""

    def __init__(self, weights, statistics, channels_last):
        self.weights, self.statistics = weights, dict(statistics)
        self.channels_last = channels_last
        self.channel_axis = 3 if channels_last else 1
        self.pixel_axes = (1, 2) if channels_last else (2, 3)

    def weight(self, name, shape, arrange=np.asarray):
        if name not in self.weights:
            self.weights[name] = arrange(initial_value(name, shape))
        return self.weights[name]

    def per_channel(self, vector):
        return vector if self.channels_last else vector[:, None, None]

    def linear(self, name, x, width, arrange=np.transpose):
        matrix = self.weight(f"{name}.weight", (width, x.shape[-1]), arrange)
        return x @ matrix + self.weight(f"{name}.bias", (width,))

    def embed(self, name, ids, shape):
        return jnp.take(self.weight(f"{name}.weight", shape), ids, axis=0)

    def conv(self, name, x, width, size, stride=1, groups=1, bias=False):
        shape = (width, x.shape[self.channel_axis] // groups, size, size)
        order = (2, 3, 1, 0) if self.channels_last else (0, 1, 2, 3)
        axes = ("NHWC", "HWIO", "NHWC") if self.channels_last else ("NCHW", "OIHW", "NCHW")
        filters = self.weight(f"{name}.weight", shape, lambda w: w.transpose(order))
        padding = [(size // 2, size // 2)] * 2
        y = lax.conv_general_dilated(
            x, filters, (stride, stride), padding, None, None, axes, groups
        )
        return y + self.per_channel(self.weight(f"{name}.bias", (width,))) if bias else y

    def scale_and_shift(self, name, width):
        return self.weight(f"{name}.weight", (width,)), self.weight(f"{name}.bias", (width,))

    def batch_norm(self, name, x):
        mean, variance = x.mean((0, *self.pixel_axes)), x.var((0, *self.pixel_axes))
        count = x.size // mean.size
        old_mean, old_variance = self.statistics.get(name, (0.0, 1.0))
        unbiased = variance * count / (count - 1)
        self.statistics[name] = 0.9 * old_mean + 0.1 * mean, 0.9 * old_variance + 0.1 * unbiased
        scale, shift = self.scale_and_shift(name, mean.size)
        factor = self.per_channel(scale * lax.rsqrt(variance + EPS))
        return (x - self.per_channel(mean)) * factor + self.per_channel(shift)

    def layer_norm(self, name, x):
        scale, shift = self.scale_and_shift(name, x.shape[-1])
        centred = x - x.mean(-1, keepdims=True)
        return centred * lax.rsqrt(x.var(-1, keepdims=True) + EPS) * scale + shift

    def conv_norm(self, name, x, width, size, stride=1, groups=1):
        return self.batch_norm(f"{name}.1", self.conv(f"{name}.0", x, width, size, stride, groups))

    def pool3x3(self, x, identity, combine):
        window = [3 if axis in self.pixel_axes else 1 for axis in range(4)]
        return lax.reduce_window(x, identity, combine, window, (1, 1, 1, 1), "SAME")


def mlp(net, x):
    return net.linear("2", relu(net.linear("0", x, 50)), 10)


def cnn(net, x):
    x = net.pool3x3(net.batch_norm("norm1", relu(net.conv("stem", x, 32, 3))), -jnp.inf, lax.max)
    branches = [net.conv(side, x, 16, 3, bias=True) for side in ("left", "right")]
    x = net.batch_norm("norm2", relu(jnp.concatenate(branches, net.channel_axis)))
    x = net.pool3x3(x, 0.0, lax.add) / 9

    def in_flattening_order(weight):
        order = (2, 3, 1, 0) if net.channels_last else (1, 2, 3, 0)
        return weight.reshape(10, 32, 28, 28).transpose(order).reshape(-1, 10)

    return net.linear("head", x.reshape(len(x), -1), 10, in_flattening_order)


def resnet18(net, x):
    x = relu(net.conv_norm("0", x, 64, 3))
    for block, width in enumerate((64, 64, 128, 128, 256, 256, 512, 512), start=2):
        stride = width // x.shape[net.channel_axis]
        y = relu(net.conv_norm(f"{block}.body.0", x, width, 3, stride))
        skip = net.conv_norm(f"{block}.skip", x, width, 1, stride) if stride > 1 else x
        x = relu(net.conv_norm(f"{block}.body.2", y, width, 3) + skip)
    return net.linear("12", x.mean(net.pixel_axes), 10)


def mobilenet(net, x):
    x = relu6(net.conv_norm("0", x, 16, 3))
    for block, (cin, cout, stride) in enumerate(MOBILENET_BLOCKS, start=2):
        y = relu6(net.conv_norm(f"{block}.body.0", x, 6 * cin, 1))
        y = relu6(net.conv_norm(f"{block}.body.2", y, 6 * cin, 3, stride, groups=6 * cin))
        y = net.conv_norm(f"{block}.body.4", y, cout, 1)
        x = x + y if stride == 1 and cin == cout else y
    return net.linear("11", x.mean(net.pixel_axes), 10)


def gpt(net, ids):
    (batch, length), width, heads, vocab = ids.shape, 256, 4, 512
    x = net.embed("token", ids, (vocab, width)) + net.weight("position.weight", (length, width))
    for block in (f"body.{number}" for number in range(4)):
        qkv = net.linear(f"{block}.qkv", net.layer_norm(f"{block}.norm", x), 3 * width)
        q, k, v = jnp.split(qkv.reshape(batch, length, 3 * heads, -1), 3, axis=2)
        y = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x = x + net.linear(f"{block}.out", y.reshape(x.shape), width)
        y = net.linear(f"{block}.feed.1", net.layer_norm(f"{block}.feed.0", x), 4 * width)
        x = x + net.linear(f"{block}.feed.3", jax.nn.gelu(y, approximate=False), width)
    return net.linear("body.5", net.layer_norm("body.4", x), vocab).reshape(-1, vocab)


def lstm_layer(net, layer, x):
    """Run one layer over `(time, batch, width)`, with the input's matmul outside the loop."""
    width = x.shape[-1]
    sources = [f"{source}_l{layer}" for source in ("ih", "hh")]
    w_in, w_back = (
        net.weight(f"body.weight_{s}", (4 * width, width), np.transpose) for s in sources
    )
    bias = sum(net.weight(f"body.bias_{s}", (4 * width,)) for s in sources)

    def advance(state, from_input):
        hidden, cell = state
        admit, keep, new, emit = jnp.split(from_input + hidden @ w_back, 4, axis=-1)
        cell = sigmoid(keep) * cell + sigmoid(admit) * jnp.tanh(new)
        hidden = sigmoid(emit) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros_like(x[0])
    return lax.scan(advance, (zeros, zeros), x @ w_in + bias)[1]


def lstm(net, ids):
    x = lstm_layer(net, 1, lstm_layer(net, 0, net.embed("token", ids.T, (128, 256))))
    return net.linear("head", x, 128).swapaxes(0, 1).reshape(-1, 128)
