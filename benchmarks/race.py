"""Time contenders in interleaved rounds, each in a process that is frozen between its turns."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.catalogue import MALLOC_SETTINGS


class Runner:
    """One contender's process and what it has measured. It has `failed` if the process ended."""

    def __init__(self, name, contender, cache):
        self.contender = contender
        self.failed = False
        self.rounds, self.losses = [], []
        self.first_step = self.peak_bytes = None
        environment = {k: v for k, v in os.environ.items() if k not in MALLOC_SETTINGS}
        if contender.malloc:
            environment |= MALLOC_SETTINGS
        if cache:
            environment |= {"XDG_CACHE_HOME": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker", name, json.dumps(contender)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=Path(__file__).parent.parent,
            env=environment,
            process_group=0,  # so that signals reach the compilers that it starts, too
        )

    @property
    def seconds(self):
        return statistics.median(self.rounds)

    def warm_up(self):
        if reply := self._reply():
            self.first_step, self.losses = reply

    def time_round(self, budget):
        self._signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # `_reply` notices
            self._process.stdin.write(f"{budget}\n".encode())
        if reply := self._reply():
            seconds, self.peak_bytes = reply
            self.rounds.append(seconds)

    def close(self):
        with self._process:
            self._signal(signal.SIGKILL)

    def _reply(self):
        line = self._process.stdout.readline()
        self._signal(signal.SIGSTOP)  # its spinning threads would slow the next contender
        self.failed = not line
        return None if self.failed else json.loads(line)

    def _signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)


def race(name, contenders, rounds, budget, cold):
    """Run one workload, and return a `Runner` for each contender."""
    runners = []
    with ExitStack() as stack:
        for contender in contenders:  # one at a time, so that first steps are timed alone too
            print(f"{name}: starting {contender.label}", file=sys.stderr)
            cache = stack.enter_context(tempfile.TemporaryDirectory()) if cold else None
            runners.append(Runner(name, contender, cache))
            stack.callback(runners[-1].close)
            runners[-1].warm_up()
        for number in range(rounds):
            for runner in runners[:: -1 if number % 2 else 1]:  # a drift then favours nobody
                if not runner.failed:
                    runner.time_round(budget)
    return runners
