"""The `rushlight` command."""

import argparse
import sys
from collections.abc import Sequence

from rushlight._version import __version__
from rushlight.cli import info, predict, run, train
from rushlight.cli.errors import CommandError
from rushlight.distributed._environment import has_company
from rushlight.distributed._job import end_job
from rushlight.vision.idx import IdxError

_COMMANDS = {"train": train, "predict": predict, "run": run, "info": info}


def new_parser() -> argparse.ArgumentParser:
    """The parser of all commands."""
    parser = argparse.ArgumentParser(prog="rushlight", description="Train neural networks.")
    parser.add_argument("--version", action="version", version=f"rushlight {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_options(commands.add_parser(name, help=summary, description=summary))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status."""
    args = new_parser().parse_args(argv)
    status = _run(args)
    if status and has_company():
        end_job(status)
    return status


def _run(args: argparse.Namespace) -> int:
    try:
        _COMMANDS[args.command].run(args)
    except (CommandError, IdxError, ImportError, OSError) as error:
        print(f"rushlight {args.command}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"rushlight {args.command}: interrupted", file=sys.stderr)
        return 130
    return 0
