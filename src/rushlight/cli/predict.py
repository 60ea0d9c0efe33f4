"""Name the class of each picture, by a checkpoint of `rushlight train`."""

import argparse
import sys
from pathlib import Path

from rushlight._engine import api as rl
from rushlight.cli import options
from rushlight.cli.checkpoints import read_checkpoint
from rushlight.cli.errors import CommandError
from rushlight.cli.images import is_on_white, read_picture
from rushlight.cli.models import build


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    parser.add_argument("pictures", nargs="+", metavar="PICTURE")
    text = "how many of the likeliest classes to name (default: 1)"
    parser.add_argument("--top", type=options.count, default=1, metavar="N", help=text)


def run(args: argparse.Namespace) -> None:
    """Print a line for each picture. One that cannot be read does not hold up the others."""
    card = read_checkpoint(args.checkpoint)
    try:
        model = build(card).eval().requires_grad_(False)
        model.load_state_dict(card["state_dict"])
    except (RuntimeError, TypeError, ValueError) as error:
        raise CommandError(f"{args.checkpoint} does not fit its model: {error}") from None
    unread = 0
    for path in args.pictures:
        try:
            pixels = read_picture(path, card["size"], card["channels"])
        except OSError as error:
            print(f"rushlight predict: {error}", file=sys.stderr)
            unread += 1
            continue
        if card["on_black"] and is_on_white(pixels):  # ink on paper, for a model of MNIST's kind
            pixels = 255 - pixels
        chances = model(rl.tensor(pixels[None]))[0].softmax(0)
        likeliest = chances.argsort(descending=True)[: args.top].tolist()
        named = [f"{card['classes'][label]} ({chances[label].item():.1%})" for label in likeliest]
        print(f"{path}: {', '.join(named)}")
    if unread:
        raise CommandError(f"{unread} of {len(args.pictures)} pictures could not be read.")
