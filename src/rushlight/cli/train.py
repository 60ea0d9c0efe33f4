"""Train an image classifier, print its test accuracy and save a checkpoint."""

import argparse
import math
import os
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rushlight import cuda, optim
from rushlight._engine import api as rl
from rushlight.cli import options
from rushlight.cli.checkpoints import Keeper, check_destination, claim_path, read_checkpoint
from rushlight.cli.errors import CommandError
from rushlight.cli.images import PICTURE_SIZE, PRETRAINED_SIZE, Images, load_images
from rushlight.cli.models import MODELS, RESNETS, build, scaling
from rushlight.distributed._environment import has_company
from rushlight.distributed._groups import whole_job
from rushlight.nn import functional as F
from rushlight.train import Callback, History, Schedule, StopOnNaN, accuracy, fit
from rushlight.utils.data import DataLoader
from rushlight.vision.idx import SAMPLE

# Each optimizer with the learning rate that it gets by default.
OPTIMIZERS: dict[str, tuple[Callable[..., optim.Optimizer], float]] = {
    "adam": (optim.Adam, 0.001),
    "momentum": (partial(optim.SGD, momentum=0.9), 0.01),
    "sgd": (optim.SGD, 0.1),
}
_ENOUGH_STEPS = 300
Card = dict[str, Any]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options. One that is left out is None, for `--resume` to fill in."""

    def option(name: str, text: str, default: object, **settings: Any) -> None:
        parser.add_argument(name, help=f"{text} (default: {default})", **settings)

    rates = ", ".join(f"{lr} for {name}" for name, (_, lr) in OPTIMIZERS.items())
    sample = "the 5,000 + 1,000 MNIST digits in the package"
    sides = f"{PICTURE_SIZE}, or {PRETRAINED_SIZE} with --weights"
    count: dict[str, Any] = {"type": options.count, "metavar": "N"}
    option(
        "--model",
        "the network",
        "cnn; pyramid for pictures; resnet18 with --weights",
        choices=MODELS,
    )
    option("--weights", "a ResNet's name on Hugging Face, or path", "none", metavar="SOURCE")
    option("--data", "folder of IDX files or of class folders", sample, type=Path, metavar="DIR")
    option("--size", "side to scale pictures to", sides, type=options.side, metavar="N")
    option("--epochs", "passes over the data", "4, or more for little data", **count)
    option("--batch-size", "images in a step", "64, or fewer for little data", **count)
    option("--lr", "learning rate, or its cycle's peak", rates, type=options.rate, metavar="RATE")
    option("--optimizer", "the update rule; sgd is plain SGD", "adam", choices=OPTIMIZERS)
    option("--schedule", "how the rate moves", "one-cycle", choices=("one-cycle", "constant"))
    option("--seed", "fixes the weights and the shuffles", 0, type=options.seed, metavar="N")
    option("--device", "cpu, cuda or cuda:N", "cpu", metavar="DEVICE")
    option("--out", "a folder, or a new .pt file", "runs", type=Path, metavar="PATH")
    parser.add_argument("--resume", type=Path, metavar="CHECKPOINT", help="go on with a saved run")


def run(args: argparse.Namespace) -> None:
    """Train, test, save and plot."""
    device = _device(args.device or "cpu")
    args.leads = not has_company() or whole_job().rank == 0
    card, images = _resumed(args) if args.resume else _fresh(args)
    if not args.leads:  # rank 0 does all the printing and saving
        _fit(card, images, device, None, resume=False)
        return
    path = args.resume or claim_path(args.out, card["model"])
    source = card["data"] or "the MNIST sample"
    doing = "Resuming" if args.resume else "Training"
    print(
        f"{doing} {card['model']} on {len(images.train.labels):,} images from {source}", flush=True
    )
    resume = f"rushlight train --resume {shlex.quote(str(path))}"
    try:
        history = _fit(card, images, device, path, resume=bool(args.resume))
    except KeyboardInterrupt:
        if path.stat().st_size:
            print(f"Saved {path}. To go on: {resume}", file=sys.stderr)
        raise
    finally:
        if not path.stat().st_size:
            path.unlink()
    if history.stopped:
        if not history.rows and not args.resume:
            path.unlink()
        raise CommandError(f"{history.stopped}. Try a --lr below {card['recipe']['lr']}.")

    share, total = history["valid_accuracy"][-1], len(images.test.labels)
    print(f"Test accuracy: {share:.2%} ({round(share * total):,} of {total:,})")
    print(f"Saved {path}")
    try:
        history.plot(curves := path.with_name(f"{path.stem}-curves.png"))
        print(f"Saved {curves}")
    except ImportError as error:
        print(f"{error}\nTo draw the curves after that: {resume}")


def _device(name: str) -> rl.device:
    """Ranks on one host that ask for "cuda" get a GPU each."""
    try:
        if name == "cuda" and has_company():
            name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        if rl.device(name).type == "cuda":
            cuda.set_device(name)  # or every rank would also take memory on the first GPU
        return rl.empty(0, device=name).device
    except RuntimeError as error:
        raise CommandError(f"--device {name}: {error}") from None


def _fresh(args: argparse.Namespace) -> tuple[Card, Images]:
    args.out = args.out or Path("runs")
    if args.leads:
        check_destination(args.out)
    if args.weights and args.model not in (None, *RESNETS):
        raise CommandError(f"--weights needs --model {' or '.join(RESNETS)}, not {args.model}.")
    usual_size = PRETRAINED_SIZE if args.weights else PICTURE_SIZE
    images = load_images(args.data or SAMPLE, args.size, usual_size)
    samples = len(images.train.labels)
    # Little data must still give enough steps for the weights, and BatchNorm's means, to settle.
    batch_size = args.batch_size or min(64, max(4, samples // 10))
    enough = math.ceil(_ENOUGH_STEPS / max(1, samples // batch_size))
    optimizer = args.optimizer or "adam"
    recipe = {
        "epochs": args.epochs or min(50, max(4, enough)),
        "batch_size": batch_size,
        "lr": args.lr or OPTIMIZERS[optimizer][1],
        "optimizer": optimizer,
        "schedule": args.schedule or "one-cycle",
        "seed": args.seed or 0,
        "weights": args.weights,
    }
    model = args.model or ("resnet18" if args.weights else "cnn" if images.from_idx else "pyramid")
    data = args.data and str(args.data.resolve())
    return _card(model, data, recipe, images), images


def _card(model: str, data: str | None, recipe: dict[str, Any], images: Images) -> Card:
    return {"model": model, "data": data, "recipe": recipe, **images.card(), **scaling(model)}


def _resumed(args: argparse.Namespace) -> tuple[Card, Images]:
    path, saved = args.resume, read_checkpoint(args.resume)
    if not {"run", "data", "checksum", "recipe"} <= saved.keys():
        raise CommandError(f"{path} holds a model, but not a run that can be resumed.")
    recipe = {"weights": None} | saved["recipe"]
    if recipe["schedule"] == "constant":  # a cycle has its length built in
        recipe["epochs"] = max(recipe["epochs"], args.epochs or 0)
    for name, value in (recipe | {"model": saved["model"], "size": saved["size"]}).items():
        if getattr(args, name) not in (None, value):
            hint = " Only a run with --schedule constant can be made longer." * (name == "epochs")
            raise CommandError(
                f"{path} was started with --{name.replace('_', '-')} {value}, "
                f"and cannot go on with {getattr(args, name)}.{hint}"
            )
    if args.out and args.out.resolve() not in (path.resolve(), path.resolve().parent):
        raise CommandError(f"a resumed run stays in {path}. Leave out --out, or resume a copy.")
    data = str(args.data.resolve()) if args.data else saved["data"]
    images = load_images(Path(data or SAMPLE), saved["size"])
    card = _card(saved["model"], data, recipe, images)
    if card["checksum"] != saved["checksum"]:
        raise CommandError(f"{data} has other images than those that {path} was trained on.")
    return card, images


def _fit(card: Card, images: Images, device: rl.device, path: Path | None, resume: bool) -> History:
    recipe = argparse.Namespace(**card["recipe"])
    rl.manual_seed(recipe.seed)
    # A resumed run has its own weights, and the other ranks get rank 0's.
    weights = recipe.weights if path and not resume else None
    model, train = build(card, weights).to(device), images.train.dataset()
    # A short last batch would be the noisiest step of all, and the one that the model is left with.
    batches = DataLoader(train, min(recipe.batch_size, len(train)), shuffle=True, drop_last=True)
    optimizer = OPTIMIZERS[recipe.optimizer][0](model.parameters(), lr=recipe.lr)
    callbacks: list[Callback] = [StopOnNaN(), *([Keeper(path, card)] if path else [])]
    if recipe.schedule == "one-cycle":
        steps = recipe.epochs * len(batches)
        cycle = optim.lr_scheduler.OneCycleLR(optimizer, recipe.lr, steps, cycle_momentum=False)
        callbacks.append(Schedule(cycle))
    return fit(
        model,
        batches,
        optimizer=optimizer,
        loss=F.cross_entropy,
        epochs=recipe.epochs,
        valid=DataLoader(images.test.dataset(), recipe.batch_size),
        metrics=[accuracy],
        callbacks=callbacks,
        resume=resume,
    )
