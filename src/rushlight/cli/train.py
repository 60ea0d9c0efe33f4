"""Train a digit classifier, print its test accuracy and save a checkpoint."""

import argparse
import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rushlight import nn, optim
from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.cli.checkpoints import check_destination, save_checkpoint
from rushlight.cli.digits import load_digits
from rushlight.cli.errors import CommandError
from rushlight.cli.models import MODELS
from rushlight.nn import functional as F
from rushlight.utils.data import DataLoader, TensorDataset
from rushlight.vision.idx import SAMPLE

# Each optimizer with the learning rate that it gets by default.
OPTIMIZERS: dict[str, tuple[Callable[..., optim.Optimizer], float]] = {
    "adam": (optim.Adam, 0.001),
    "momentum": (partial(optim.SGD, momentum=0.9), 0.01),
    "sgd": (optim.SGD, 0.1),
}
RECIPE = ("epochs", "batch_size", "lr", "optimizer", "schedule", "seed")


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""

    def option(name: str, text: str, shown: str = "%(default)s", **settings: Any) -> None:
        parser.add_argument(name, help=f"{text} (default: {shown})", **settings)

    count = _number(int, "a whole number above 0", lambda n: n > 0)
    rate = _number(float, "a number above 0", lambda x: 0 < x < math.inf)
    seed = _number(int, "a whole number from 0 to 2**63 - 1", lambda n: 0 <= n < 1 << 63)
    rates = ", ".join(f"{lr} for {name}" for name, (_, lr) in OPTIMIZERS.items())
    sample = "the 5,000 + 1,000 MNIST digits in the package"
    option("--model", "the network", choices=MODELS, default="cnn")
    option("--data", "folder of IDX files", sample, type=Path, default=SAMPLE, metavar="DIR")
    option("--epochs", "passes over the data", type=count, default=4, metavar="N")
    option("--batch-size", "images in a step", type=count, default=64, metavar="N")
    option("--lr", "learning rate, or the peak of its cycle", rates, type=rate, metavar="RATE")
    option("--optimizer", "the update rule; sgd is plain SGD", choices=OPTIMIZERS, default="adam")
    option(
        "--schedule", "how the rate moves", choices=("one-cycle", "constant"), default="one-cycle"
    )
    option("--seed", "fixes the weights and the shuffles", type=seed, default=0, metavar="N")
    option("--out", "a folder, or a new .pt file", type=Path, default="runs", metavar="PATH")


def run(args: argparse.Namespace) -> None:
    """Train, test and save."""
    check_destination(args.out)
    digits = load_digits(args.data)
    source = "the MNIST sample" if args.data == SAMPLE else args.data
    print(f"Training {args.model} on {len(digits.train):,} images from {source}", flush=True)

    rl.manual_seed(args.seed)
    model = MODELS[args.model]()
    args.lr = args.lr or OPTIMIZERS[args.optimizer][1]
    _fit(model, digits.train, args)
    correct = _count_correct(model, digits.test, args.batch_size)
    accuracy = correct / len(digits.test)
    print(f"Test accuracy: {accuracy:.2%} ({correct:,} of {len(digits.test):,})")

    checkpoint = {
        "model": args.model,
        "state_dict": model.state_dict(),
        "mean": digits.mean,
        "std": digits.std,
        "accuracy": accuracy,
        "recipe": {name: getattr(args, name) for name in RECIPE},
    }
    print(f"Saved {save_checkpoint(checkpoint, args.out, args.model)}")


def _fit(model: nn.Module, data: TensorDataset, args: argparse.Namespace) -> None:
    # A short last batch would be the noisiest step of all, and the one that the model is left with.
    batches = DataLoader(data, min(args.batch_size, len(data)), shuffle=True, drop_last=True)
    optimizer = OPTIMIZERS[args.optimizer][0](model.parameters(), lr=args.lr)
    schedule = None
    if args.schedule == "one-cycle":
        steps = args.epochs * len(batches)
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, args.lr, steps, cycle_momentum=False)

    @rl.compile
    def step(images: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    on_terminal = sys.stdout.isatty() and sys.stderr.isatty()
    for epoch in range(1, args.epochs + 1):
        title, start, total = f"Epoch {epoch}/{args.epochs}", time.perf_counter(), 0.0
        with tqdm(batches, title, leave=False, unit="step", disable=not on_terminal) as progress:
            for done, (images, labels) in enumerate(progress, 1):
                total += step(images, labels).item()
                if not math.isfinite(total):
                    raise CommandError(
                        f"the loss became {total} in epoch {epoch}. Try a --lr below {args.lr}."
                    )
                if schedule is not None:
                    schedule.step()
                progress.set_postfix_str(f"loss {total / done:.4f}", refresh=False)
        seconds = time.perf_counter() - start
        print(f"{title}: loss {total / len(batches):.4f}, {seconds:.1f} s", flush=True)


def _count_correct(model: nn.Module, data: TensorDataset, batch_size: int) -> int:
    model.eval()
    with rl.no_grad():
        return sum(
            int((model(images).argmax(1) == labels).sum().item())
            for images, labels in DataLoader(data, batch_size)
        )


def _number(kind: type, needed: str, valid: Callable[[Any], bool]) -> Callable[[str], Any]:
    """Make an argparse type whose error says what was needed."""

    def parse(text: str) -> Any:
        with suppress(ValueError):
            if valid(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"got {text!r}, but needs {needed}")

    return parse
