"""One contender's process. It reports its first steps, then times a round for each line read."""

import importlib
import json
import os
import resource
import sys
import time

from benchmarks.catalogue import WORKLOADS, Contender
from benchmarks.weights import initial_value

CHECKED_STEPS = 5  # their losses are compared with PyTorch's, and they are the warm-up


def make_step(name, contender):
    """Return a function that does one training step and returns the loss."""
    if contender.framework == "jax":
        from benchmarks import jax_training

        return jax_training.make_step(name, contender.channels_last)

    fw = importlib.import_module(contender.framework)
    model, optimizer, inputs, labels = WORKLOADS[name].build(fw)
    with fw.no_grad():
        for key, parameter in model.named_parameters():
            parameter.copy_(fw.tensor(initial_value(key, tuple(parameter.shape))))
    if contender.channels_last:
        layout = getattr(fw, WORKLOADS[name].memory_format)
        model, inputs = model.to(memory_format=layout), inputs.to(memory_format=layout)
    if contender.fused:
        group = optimizer.param_groups[0] | {"params": list(model.parameters()), "fused": True}
        optimizer = type(optimizer)([group], fused=True)

    def forward():
        return fw.nn.functional.cross_entropy(model(inputs), labels)

    # torch.compile takes the backward pass along, but would break its graph at `backward()`.
    loss_of_batch = fw.compile(forward) if contender.compiled and contender.is_peer else forward

    def step():
        optimizer.zero_grad()
        loss = loss_of_batch()
        loss.backward()
        optimizer.step()
        return loss

    return fw.compile(step) if contender.compiled and not contender.is_peer else step


def timed(step, count):
    """Return the mean seconds of `count` steps and the last loss, whose reading ends the work."""
    start = time.perf_counter()
    for _ in range(count - 1):
        step()
    loss = step().item()
    return (time.perf_counter() - start) / count, loss


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main(name, contender):
    # Replies get the real stdout to themselves; whatever a framework prints goes to stderr.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    step = make_step(name, contender)
    times, losses = zip(*(timed(step, 1) for _ in range(CHECKED_STEPS)), strict=True)
    print(json.dumps([times[0], losses]), file=replies)
    seconds = min(times)
    for budget in sys.stdin:
        count = max(1, round(float(budget) / seconds))
        timed(step, count // 10 + 1)  # the others have had the caches, and the threads have slept
        seconds, _ = timed(step, count)
        print(json.dumps([seconds, peak_bytes()]), file=replies)


if __name__ == "__main__":
    main(sys.argv[1], Contender(*json.loads(sys.argv[2])))
