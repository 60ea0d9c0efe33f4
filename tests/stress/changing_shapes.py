"""Trains on shapes that keep changing, and prints the resident memory as it goes.

From `tests/`: `python -m stress.changing_shapes SECONDS`. Each line has the seconds so far, the
steps so far, and the megabytes.
"""

import mmap
import random
import sys
import time
from pathlib import Path

import rushlight as rl
from rushlight import nn

REPORTS = 30


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE >> 20


def steps_of(model):
    """Its training step, eager and compiled."""
    optimizer = rl.optim.Adam(model.parameters())

    def step(inputs):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), rl.randint(10, (len(inputs),)))
        loss.backward()
        optimizer.step()
        return loss

    return step, rl.compile(step)


def main(seconds):
    rng = random.Random(0)
    pictures = nn.Sequential(
        *[nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3)],
        *[nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)],
    )
    text = nn.Sequential(
        *[nn.Embedding(100, 32), nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)],
        *[nn.AdaptiveAvgPool2d((1, 10)), nn.Flatten()],
    )
    tasks = [
        (steps_of(pictures), lambda n: rl.randn(n, 3, rng.randint(8, 40), rng.randint(8, 40))),
        (steps_of(text), lambda n: rl.randint(100, (n, rng.randint(2, 150)))),
    ]
    start, count = time.monotonic(), 0
    for report in range(1, REPORTS + 1):
        while (elapsed := time.monotonic() - start) < seconds * report / REPORTS:
            steps, draw = rng.choice(tasks)
            step, inputs = rng.choice(steps), draw(rng.randint(2, 32))
            for _ in range(rng.choice([1, 1, 1, 40 if count % 8 == 0 else 2])):  # some get fused
                assert step(inputs).isfinite()
                count += 1
        print(round(elapsed), count, resident_megabytes(), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
