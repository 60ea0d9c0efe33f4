"""Starts ranks on this host through `mpiexec`."""

from __future__ import annotations

import json
import os
import shutil
import socket
import sys
import sysconfig

from rushlight.distributed._environment import is_rank
from rushlight.distributed._groups import is_available, whole_job
from rushlight.distributed._job import INSTALL

_TASK = "RUSHLIGHT_TASK"  # not on the command line, where mpiexec would read ":" as its own


def command(ranks: int, module: str, task: list[str]) -> tuple[list[str], dict[str, str]]:
    """The words and the environment that run `module` in each rank. There, `join` gives `task`."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=folders)
    if not (mpiexec and is_available()):
        raise ImportError(f"Starting ranks needs mpi4py and mpiexec. {INSTALL}")
    if is_rank():
        raise OSError("this process is a rank already, and cannot start ranks of its own.")
    defaults = {
        # All ranks are on this host, so nothing needs to cross a network.
        "HYDRA_LAUNCHER": "fork",
        "HYDRA_IFACE": socket.if_indextoname(1),
        "UCX_TLS": "self,sm",
        # Scripts read these, although MPI does not.
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
    }
    words = [mpiexec, "-host", f"127.0.0.1:{ranks}", "--bind-to", "none", "-n", str(ranks)]
    environment = {**defaults, **os.environ, _TASK: json.dumps(task)}
    return [*words, sys.executable, "-u", "-m", module], environment


def join() -> list[str]:
    """Join the job before the user's code runs, so that even an early exit is noticed."""
    whole_job()
    return list(json.loads(os.environ.pop(_TASK)))


def exit_status(request: SystemExit) -> int:
    """The status that Python would exit with, after printing what it would print."""
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    print(request.code, file=sys.stderr)
    return 1
