"""A small run that uses every kind of state, as a function and as a program that kills itself."""

import os
import random
import signal
import sys

import numpy as np

import rushlight as rl
from rushlight import nn, train
from rushlight.nn import functional as F
from rushlight.utils.data import DataLoader, IterableDataset

EPOCHS, STEPS = 3, 5  # steps in an epoch


class Noisy:
    """Samples with noise from all three global generators."""

    def __len__(self):
        return 4 * STEPS

    def __getitem__(self, index):
        noise = random.random() + np.random.normal() + rl.rand(()).item()
        return np.float32([index / 10, noise, index % 3]), index % 3


class Shuffled(IterableDataset):
    """A stream whose order depends on draws that alternate with those of dropout."""

    def __iter__(self):
        waiting = list(range(4 * STEPS))
        while waiting:
            yield Noisy()[waiting.pop(rl.randint(len(waiting), ()).item())]


LOADERS = {
    "shuffle": lambda: DataLoader(Noisy(), 4, shuffle=True),
    "own generator": lambda: DataLoader(Noisy(), 4, shuffle=True, generator=rl.Generator()),
    "workers": lambda: DataLoader(Noisy(), 4, shuffle=True, num_workers=2),
    "stream": lambda: DataLoader(Shuffled(), 4),
}


class At(train.Callback):
    """Does something after one step, when all other callbacks have run."""

    order = 3

    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_end(self, run):
        if run.step == self.step:
            self.action(run)


class Decay(train.Callback):
    """Changes the optimizer at the start of each epoch, which must not happen twice."""

    def on_epoch_begin(self, run):
        run.optimizer.param_groups[0]["weight_decay"] += 0.01


def fit(path, *callbacks, loader="shuffle", seed=0, valid=None, **saving):
    """Return the weights and the history, without its times."""
    rl.manual_seed(seed), np.random.seed(seed), random.seed(seed)
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 3))
    optimizer = rl.optim.Adam(model.parameters(), weight_decay=0.01)
    cycle = rl.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, EPOCHS * STEPS)
    history = rl.fit(
        model,
        LOADERS[loader](),
        optimizer=optimizer,
        loss=F.cross_entropy,
        epochs=EPOCHS,
        valid=valid or DataLoader(Noisy(), 4),
        metrics=[train.accuracy],
        callbacks=[train.Checkpoint(path, **saving), train.Schedule(cycle), Decay(), *callbacks],
        resume=True,
        progress=False,
    )
    weights = {name: x.numpy().tobytes() for name, x in model.state_dict().items()}
    return weights, [row | {"seconds": None} for row in history.rows]


if __name__ == "__main__":
    kill = At(int(sys.argv[2]), lambda run: os.kill(os.getpid(), signal.SIGKILL))
    fit(sys.argv[1], kill, every_steps=3)
