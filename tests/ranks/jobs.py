"""Starts jobs whose ranks are all on this host, and checks that they leave nothing behind."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

RUSHLIGHT = [sys.executable, "-m", "rushlight"]
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"


def mpiexec(ranks):
    return [MPIEXEC, "-host", f"127.0.0.1:{ranks}", "-n", str(ranks)]


def run_ranks(ranks):
    return [*RUSHLIGHT, "run", "--ranks", str(ranks)]


def processes_with(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


@contextlib.contextmanager
def started(*words, cwd=None):
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | {
        "HYDRA_LAUNCHER": "fork",
        "HYDRA_IFACE": socket.if_indextoname(1),
        "UCX_TLS": "self,sm",
        "JOB_MARK": (mark := uuid.uuid4().hex),
    }
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(map(str, words), cwd=cwd, env=environment, text=True, **pipes) as job:
        job.mark = mark
        try:
            yield job
        finally:
            job.terminate()


def launch(*words, cwd=None):
    """The exit status, and all that was printed. A job that hangs fails the test."""
    with started(*words, cwd=cwd) as job:
        output = job.communicate(timeout=600)[0]
    return job.returncode, output
