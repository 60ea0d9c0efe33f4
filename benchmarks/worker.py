"""What a contender's process does in a race: a step that it repeats, and the timing of it."""

import importlib
import resource
import sys
import time

from benchmarks.catalogue import WORKLOADS, Contender
from benchmarks.weights import set_initial_values


class Job:
    """Repeats the step that `make_step` gives, which returns a loss."""

    checked_steps = 5  # their losses are compared with PyTorch's, and they are the warm-up

    def __init__(self, name, contender):
        self.step = self.make_step(name, Contender(*contender))

    def make_step(self, name, contender):
        raise NotImplementedError

    def warm_up(self):
        times, losses = zip(*(self.timed(1) for _ in range(self.checked_steps)), strict=True)
        self.seconds = min(times)
        return times[0], losses

    def time_round(self, budget):
        count = max(1, round(budget / self.seconds))
        self.timed(count // 10 + 1)  # the others have had the caches, and the threads have slept
        self.seconds, _ = self.timed(count)
        return self.seconds, peak_bytes()

    def timed(self, count):
        """The mean seconds of `count` steps and the last loss, whose reading ends the work."""
        step, start = self.step, time.perf_counter()
        for _ in range(count - 1):
            step()
        loss = step().item()
        return (time.perf_counter() - start) / count, loss


class Training(Job):
    """One training step of a workload."""

    def make_step(self, name, contender):
        if contender.framework == "jax":
            from benchmarks import jax_training

            return jax_training.make_step(name, contender.channels_last)

        fw = importlib.import_module(contender.framework)
        fw.manual_seed(0)
        model, optimizer, inputs, labels = WORKLOADS[name].build(fw)
        set_initial_values(fw, model)
        device = "cuda" if contender.cuda else "cpu"
        model, inputs, labels = (each.to(device) for each in (model, inputs, labels))
        fw.backends.cudnn.allow_tf32, fw.backends.cudnn.benchmark = False, contender.cuda
        if contender.channels_last:
            layout = getattr(fw, WORKLOADS[name].memory_format)
            model, inputs = model.to(memory_format=layout), inputs.to(memory_format=layout)
        if contender.fused:
            group = optimizer.param_groups[0] | {"params": list(model.parameters()), "fused": True}
            optimizer = type(optimizer)([group], fused=True)

        def forward():
            return fw.nn.functional.cross_entropy(model(inputs), labels)

        if contender.autocast:
            forward = fw.autocast(device, fw.bfloat16)(forward)
        # torch.compile takes the backward pass along, but would break its graph at `backward()`.
        if contender.compiled and contender.is_peer:
            forward = fw.compile(forward, mode="reduce-overhead" if contender.cuda else None)

        def step():
            optimizer.zero_grad()
            loss = forward()
            loss.backward()
            optimizer.step()
            return loss

        return fw.compile(step) if contender.compiled and not contender.is_peer else step


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
