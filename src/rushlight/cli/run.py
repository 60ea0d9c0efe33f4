"""Run a script that was written for PyTorch, with rushlight as torch and torchvision."""

import argparse
import os
import subprocess
import sys

from rushlight._as_torch import PATH
from rushlight.cli import options
from rushlight.cli.errors import CommandError
from rushlight.distributed import _launch


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options. All that follows the script is the script's."""
    parser.usage = "%(prog)s [-h] [--ranks N] [-m] SCRIPT [ARGUMENT ...]"
    parser.add_argument(
        "--ranks", type=options.count, metavar="N", help="run N copies as an MPI job on this host"
    )
    parser.add_argument("-m", action="store_true", help="SCRIPT names a module, as in python -m")
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="SCRIPT", help="a Python file and its arguments"
    )


def run(args: argparse.Namespace) -> None:
    """Become the Python or the mpiexec that runs the script, so that nothing stands between."""
    if not args.words:
        raise CommandError("name a script, as in: rushlight run train.py --epochs 1")
    words = [*(["-m"] if args.m else []), *args.words]
    command, environment = [sys.executable, *words], dict(os.environ)
    if args.ranks:
        command, environment = _launch.command(args.ranks, "rushlight.distributed._script", words)
    folders = filter(None, [PATH, os.environ.get("PYTHONPATH")])
    environment["PYTHONPATH"] = os.pathsep.join(folders)
    if os.name == "nt":  # where exec would hand the prompt back while the script runs
        sys.exit(subprocess.call(command, env=environment))
    os.execve(command[0], command, environment)
