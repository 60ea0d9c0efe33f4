"""A whole epoch of `mlp` on data of MNIST's size, with shuffling and loading."""

import importlib

from benchmarks.catalogue import RUSHLIGHT, Contender
from benchmarks.race import race
from benchmarks.report import milliseconds, print_table
from benchmarks.worker import Job
from benchmarks.workloads import images, mlp

SAMPLES, BATCH = 60_000, 64


class Epoch(Job):
    checked_steps = 2

    def make_step(self, name, contender):
        fw = importlib.import_module(contender.framework)
        model, optimizer, *_ = mlp(fw)
        data = fw.utils.data.TensorDataset(*images(fw, (SAMPLES, 784)))
        loader = fw.utils.data.DataLoader(data, BATCH, shuffle=True)
        loss_of = fw.nn.functional.cross_entropy

        def by_fit():
            history = fw.fit(model, loader, optimizer=optimizer, loss=loss_of, progress=False)
            return fw.tensor(history["loss"][-1])

        def step(inputs, labels):
            optimizer.zero_grad()
            loss = loss_of(model(inputs), labels)
            loss.backward()
            optimizer.step()
            return loss

        run = fw.compile(step) if contender.compiled else step

        def by_hand():
            return fw.tensor(sum(run(*batch).item() for batch in loader) / len(loader))

        return by_fit if contender.by_fit else by_hand


def epoch(options):
    """Print the time of an epoch by hand and by `fit`, beside PyTorch's with its `DataLoader`."""
    by_fit = Contender("rushlight", True, by_fit=True)
    contenders = [*RUSHLIGHT, by_fit, Contender("torch", False, malloc=True)]
    runners = race(Epoch, "epoch", contenders, options)
    if any(each.failed for each in runners):
        return False
    rows = [
        (
            each.contender.label,
            milliseconds(each.seconds),
            f"{runners[-1].seconds / each.seconds:.2f}x",
        )
        for each in runners
    ]
    print_table("epoch", ("contender", "epoch, ms", "vs PyTorch"), rows)
    return True
