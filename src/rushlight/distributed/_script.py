"""What each process of `rushlight run --ranks` runs."""

import os
import runpy
import sys

from rushlight.distributed._job import end_job
from rushlight.distributed._launch import exit_status, join


def _run_script(words: list[str]) -> None:
    """Do as `python *words` does."""
    try:
        if words[0] == "-m":
            sys.argv = words[1:]
            runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv, sys.path[0] = words, os.path.dirname(os.path.realpath(words[0]))
            runpy.run_path(words[0], run_name="__main__")
    except SystemExit as request:
        if status := exit_status(request):
            print(f"Rank {os.environ['RANK']} exited with status {status}.", file=sys.stderr)
            end_job(status)


if __name__ == "__main__":
    _run_script(join())
