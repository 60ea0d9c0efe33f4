"""An object in a process of its own, which is frozen between the calls that are made on it."""

import json
import os
import pkgutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# Stops glibc from handing pages back to the system, which can double PyTorch's speed.
MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_MAX_": "0"}


class ProcessEnded(Exception):
    """The process has gone, and has said why on stderr."""


class Process:
    """Holds a `kind(*arguments)`. Arguments and results travel as JSON.

    `cache` is a folder for compiled kernels, in place of the usual one.
    """

    def __init__(self, kind, *arguments, malloc=False, cache=None):
        environment = {k: v for k, v in os.environ.items() if k not in MALLOC_SETTINGS}
        if malloc:
            environment |= MALLOC_SETTINGS
        if cache:
            places = "XDG_CACHE_HOME", "RUSHLIGHT_CACHE", "TORCHINDUCTOR_CACHE_DIR"
            environment |= dict.fromkeys(places, cache)
        path = f"{kind.__module__}:{kind.__name__}"
        self._child = subprocess.Popen(
            [sys.executable, "-m", __name__, path, json.dumps(arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=Path(__file__).parent.parent,
            env=environment,
            process_group=0,  # so that signals reach the compilers that it starts, too
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._child:
            self._signal(signal.SIGKILL)

    def call(self, method, *arguments):
        self._signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # there will be no reply either
            self._child.stdin.write(f"{json.dumps([method, arguments])}\n".encode())
        line = self._child.stdout.readline()
        self._signal(signal.SIGSTOP)  # its spinning threads would slow the next contender
        if not line:
            raise ProcessEnded(f"the process ended during {method}{arguments}")
        return json.loads(line)

    def _signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)


def serve(path, arguments):
    # Replies get the real stdout to themselves; whatever a framework prints goes to stderr.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    held = None
    for line in sys.stdin:
        held = held or pkgutil.resolve_name(path)(*arguments)  # late, so that it starts alone
        method, values = json.loads(line)
        print(json.dumps(getattr(held, method)(*values)), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))
