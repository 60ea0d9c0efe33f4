"""Time contenders in interleaved rounds, each in a process that is frozen between its turns."""

import statistics
import sys
import tempfile
from contextlib import ExitStack

from benchmarks.process import Process, ProcessEnded


class Runner:
    """One contender and what it has measured. It has `failed` if its process ended."""

    def __init__(self, contender, process):
        self.contender, self._process = contender, process
        self.failed = False
        self.rounds, self.losses = [], []
        self.first_step = self.peak_bytes = None

    @property
    def seconds(self):
        return statistics.median(self.rounds)

    def warm_up(self):
        if reply := self._call("warm_up"):
            self.first_step, self.losses = reply

    def time_round(self, budget):
        if reply := self._call("time_round", budget):
            seconds, self.peak_bytes = reply
            self.rounds.append(seconds)

    def _call(self, *request):
        try:
            return None if self.failed else self._process.call(*request)
        except ProcessEnded:
            self.failed = True
            return None


def race(job, name, contenders, options):
    """Time the `job` called `name`, and return a `Runner` for each contender."""
    runners = []
    with ExitStack() as stack:
        for contender in contenders:  # one at a time, so that first steps are timed alone too
            print(f"{name}: starting {contender.label}", file=sys.stderr)
            cache = stack.enter_context(tempfile.TemporaryDirectory()) if options.cold else None
            process = Process(job, name, contender, malloc=contender.malloc, cache=cache)
            runners.append(Runner(contender, stack.enter_context(process)))
            runners[-1].warm_up()
        for number in range(options.rounds):
            for runner in runners[:: -1 if number % 2 else 1]:  # a drift then favours nobody
                runner.time_round(options.seconds)
    return runners
