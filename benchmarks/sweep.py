"""Time single operations in eager mode beside PyTorch, and list them worst first."""

import importlib
import itertools
import math
import statistics
import sys
import time
import traceback
from typing import NamedTuple

import numpy as np

from benchmarks.process import Process
from benchmarks.report import print_table
from benchmarks.sweep_cases import CASES, POOL, RANDOM_CASES, Operands

TURN = 0.004  # seconds, or one call if that takes longer
SLOW = 0.05  # a call that takes longer is timed only once
PATIENCE = 0.3  # for threads to settle
HEALTHY_PROBE = 2e-4  # slower than any processor, and faster than a scheduler's time slice


class Point(NamedTuple):
    name: str
    size: str
    strided: bool
    backward: bool

    @property
    def cells(self):
        layout = "strided" if self.strided else "contiguous"
        return self.name, self.size, layout, "with backward" if self.backward else "forward"


class Result(NamedTuple):
    point: Point
    ours: float
    theirs: float

    @property
    def speedup(self):
        return self.theirs / self.ours

    def __str__(self):
        return ", ".join(self.point.cells)


class Bench:
    """One framework's side of the sweep."""

    def __init__(self, framework):
        self.fw = importlib.import_module(framework)
        values = np.random.default_rng(0).uniform(1e-3, 1, (3, POOL)).astype(np.float32)
        self.pools = [self.fw.tensor(each) for each in values]
        self.probe, self.best_probe = self.pools[0][:200_000].neg, HEALTHY_PROBE

    def prepare(self, *point):
        """Run a point once. Returns samples of its results: none if it fails, None if it is idle.

        A point is idle if it has no gradient to take or no operand to store in another order.
        """
        try:
            return self._prepare(Point(*point))
        except Exception:
            traceback.print_exc()
            return []

    def _prepare(self, point):
        case = CASES[point.name]
        operands = Operands(self.fw, self.pools, point.size, point.strided, point.backward)
        out = case(operands)
        if (point.strided and not operands.has_main) or (point.backward and not out.requires_grad):
            return None
        if not point.backward:
            self.call = lambda: case(operands)
            return [sample(out)]
        grad, leaves = self.fw.autograd.grad, operands.leaves
        if out.numel() <= POOL:
            seed = operands.floats(2, *out.shape).to(out.dtype)
        else:
            seed = self.fw.ones(out.shape, dtype=out.dtype)
        found = grad(out, leaves, seed)
        self.call = lambda: grad(case(operands), leaves, seed)
        if any(map(is_broadcast, found)):
            self.call = lambda: [x.contiguous() for x in grad(case(operands), leaves, seed)]
        return [sample(each) for each in found]

    def time(self):
        """The seconds of one call: the best mean of a few runs of calls."""
        self._settle()
        best = mean_seconds(self.call, 1)
        if best < TURN:
            count = math.ceil(TURN / 4 / min(best, mean_seconds(self.call, 1)))
            best = min(mean_seconds(self.call, count) for _ in range(4))
        return best

    def _settle(self):
        """Wait until the threads have a core each: after a thaw, two may spin on the same one."""
        deadline = time.perf_counter() + PATIENCE
        while True:
            seconds = mean_seconds(self.probe, 4)
            self.best_probe = min(self.best_probe, seconds)
            if seconds < 3 * self.best_probe or time.perf_counter() > deadline:
                return


def is_broadcast(tensor):
    """PyTorch leaves the gradient of a sum to be written by whatever comes next."""
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))


def mean_seconds(call, count):
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def sample(tensor):
    """The norm of some elements, weighted so that their order matters."""
    values = tensor.detach().float().numpy()
    picked = values.flat[:: max(1, values.size // 997) | 1]
    return float(np.linalg.norm(picked * np.linspace(1, 2, picked.size)))


def measure(point, sides, rounds):
    """A `Result`, None if the point is idle, or a word for what went wrong."""
    theirs = sides[1].call("prepare", *point)
    if theirs is None:
        return None
    ours = sides[0].call("prepare", *point)
    if not (ours and theirs):
        return "FAILED"
    if point.name not in RANDOM_CASES and not np.allclose(ours, theirs, rtol=5e-3):
        return "DIFFERS"
    best = [math.inf, math.inf]
    for number, at in itertools.product(range(rounds), range(2)):
        if number == 0 or best[at] < SLOW:
            best[at] = min(best[at], sides[at].call("time"))
    return Result(point, *best)


def sweep(names, options):
    """Print the tables. Returns each operation's mean speed-up, and whether every point ran."""
    both = (False, True)
    points = itertools.starmap(Point, itertools.product(names, options.sizes, both, both))
    results, faults = [], []
    with (
        Process(Bench, "rushlight") as ours,
        Process(Bench, "torch", malloc=not options.plain_malloc) as theirs,
    ):
        for point in points:
            if sys.stderr.isatty():
                print(f"sweep: {point.name:30}", end="\r", file=sys.stderr)
            result = measure(point, (ours, theirs), options.rounds)
            if isinstance(result, str):
                faults.append((*point.cells, result))
            elif result:
                results.append(result)
    results.sort(key=lambda result: result.speedup)
    larger = [result for result in results if result.point.size != "tiny"]
    tiny = [result for result in results if result.point.size == "tiny"]
    print_results(larger, tiny, options.worst)
    if faults:
        print_table("Faults", ("op", "size", "layout", "pass", "fault"), faults)
    return by_name(larger or tiny), not faults


def mean_speedup(results):
    return statistics.geometric_mean(result.speedup for result in results)


def by_name(results):
    names = dict.fromkeys(result.point.name for result in results)
    means = {name: mean_speedup(r for r in results if r.point.name == name) for name in names}
    return {name: {"eager": means[name]} for name in sorted(means, key=means.get)}


def print_results(larger, tiny, worst):
    def rows(results, ratio):
        for r in results[:worst]:
            yield *r.point.cells, f"{r.ours * 1e6:.1f}", f"{r.theirs * 1e6:.1f}", f"{ratio(r):.2f}x"

    header = "op", "size", "layout", "pass", "rushlight, us", "PyTorch, us"
    summary = []
    if larger:
        print_table("Larger sizes", (*header, "speed-up"), rows(larger, lambda r: r.speedup))
        summary += [
            ("larger sizes: geometric mean speed-up", f"{mean_speedup(larger):.2f}x", len(larger)),
            ("larger sizes: worst speed-up", f"{larger[0].speedup:.2f}x", larger[0]),
        ]
    if tiny:
        print_table("Tiny size", (*header, "cost"), rows(tiny, lambda r: 1 / r.speedup))
        summary += [
            ("tiny size: geometric mean cost", f"{1 / mean_speedup(tiny):.2f}x", len(tiny)),
            ("tiny size: worst cost", f"{1 / tiny[0].speedup:.2f}x", tiny[0]),
        ]
    print_table("Sweep", ("measure", "ratio", "points"), summary)
