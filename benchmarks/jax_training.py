"""A whole training step of a JAX twin under `jax.jit`, with PyTorch's optimizer rules."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp

from benchmarks import jax_twins
from benchmarks.workloads import images, tokens


def sgd(weight, grad, moments, count, *, lr, momentum=0.0, decay=0.0):
    grad = grad + decay * weight if decay else grad
    if not momentum:
        return weight - lr * grad, ()
    velocity = momentum * moments[0] + grad
    return weight - lr * velocity, (velocity,)


def adamw(weight, grad, moments, count, *, lr, decay=0.0):
    mean, square = 0.9 * moments[0] + 0.1 * grad, 0.999 * moments[1] + 0.001 * grad * grad
    direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
    return weight * (1 - lr * decay) - lr * direction, (mean, square)


heavy_ball = partial(sgd, lr=1e-4, momentum=0.9)

# The batch, the update rule, and how many moments that rule keeps for a weight.
RECIPES = {
    "mlp": (partial(images, shape=(64, 784)), partial(sgd, lr=1e-3), 0),
    "cnn": (partial(images, shape=(64, 1, 28, 28)), heavy_ball, 1),
    "resnet18": (partial(images, shape=(64, 3, 32, 32)), partial(heavy_ball, decay=5e-4), 1),
    "mobilenet": (partial(images, shape=(32, 3, 32, 32)), heavy_ball, 1),
    "gpt": (
        partial(tokens, batch=16, length=128, vocab=512),
        partial(adamw, lr=1e-5, decay=0.01),
        2,
    ),
    "lstm": (partial(tokens, batch=32, length=64, vocab=128), partial(adamw, lr=1e-5), 2),
}


def make_step(name, channels_last):
    """Return a function that does one training step and returns the loss."""
    make_batch, update, moment_count = RECIPES[name]
    inputs, labels = make_batch(SimpleNamespace(tensor=jnp.asarray))
    if channels_last:
        inputs = inputs.transpose(0, 2, 3, 1)

    def loss_and_statistics(weights, statistics, inputs, labels):
        net = jax_twins.Layers(weights, statistics, channels_last)
        log_p = jax.nn.log_softmax(getattr(jax_twins, name)(net, inputs))
        return -jnp.take_along_axis(log_p, labels[:, None], axis=1).mean(), net.statistics

    @partial(jax.jit, donate_argnums=0)
    def advance(state, inputs, labels):
        weights, statistics, moments, count = state
        differentiate = jax.value_and_grad(loss_and_statistics, has_aux=True)
        (loss, statistics), grads = differentiate(weights, statistics, inputs, labels)
        for key, grad in grads.items():
            weights[key], moments[key] = update(weights[key], grad, moments[key], count + 1)
        return (weights, statistics, moments, count + 1), loss

    weights = {}
    _, shapes = jax.eval_shape(partial(loss_and_statistics, weights, {}), inputs, labels)
    statistics = {key: (jnp.zeros(m.shape), jnp.ones(v.shape)) for key, (m, v) in shapes.items()}
    moments = {
        k: tuple(jnp.zeros(w.shape) for _ in range(moment_count)) for k, w in weights.items()
    }
    state = jax.tree.map(jnp.array, weights), statistics, moments, jnp.zeros(())

    def step():
        nonlocal state
        state, loss = advance(state, inputs, labels)
        return loss

    return step
