"""Time what happens on a crowded machine, when idle, and after Ctrl-C."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from benchmarks.catalogue import RUSHLIGHT, WORKLOADS, Contender
from benchmarks.process import Process
from benchmarks.report import print_table
from benchmarks.worker import Training

CONTENDERS = [*RUSHLIGHT, Contender("torch", compiled=False, fused=True, malloc=True)]
CROWD = 2 * os.cpu_count()


class Trainee(Training):
    def step_time(self, seconds):
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            self.step().item()
            count += 1
        return elapsed / count

    def idle(self, seconds):
        """The processor time that the process takes while it sleeps, straight after a step."""
        self.step().item()
        start = time.process_time()
        time.sleep(seconds)
        return time.process_time() - start


def trainee(stack, name, contender):
    process = stack.enter_context(Process(Trainee, name, contender, malloc=contender.malloc))
    process.call("warm_up")
    return process


@contextmanager
def spinners():
    with ExitStack() as stack:
        for _ in range(CROWD):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(spinner.kill)
        yield


def crowded(args):
    """Step times beside busy processes, and with as many copies of the training at once."""

    def step_time(process):
        return process.call("step_time", args.seconds)

    rows = []
    for contender in CONTENDERS:
        with ExitStack() as stack, ThreadPoolExecutor(CROWD) as pool:
            copies = [trainee(stack, args.workload, contender) for _ in range(CROWD)]
            alone = step_time(copies[0])
            with spinners():
                beside = step_time(copies[0])
            together = statistics.mean(pool.map(step_time, copies))
        cells = [f"{1e3 * each:.3g} ({each / alone:.1f}x)" for each in (beside, together)]
        rows.append((contender.label, f"{1e3 * alone:.3g}", *cells))
    header = "contender", "alone, ms", f"beside {CROWD} busy processes", f"{CROWD} copies at once"
    print_table(f"{args.workload}, crowded", header, rows)
    return True


def idle(args):
    rows = []
    for contender in CONTENDERS:
        with ExitStack() as stack:
            used = trainee(stack, args.workload, contender).call("idle", args.seconds)
        rows.append((contender.label, f"{1e3 * used:.2f}"))
    print_table("idle", ("contender", f"processor ms in {args.seconds:g} s"), rows)
    return True


def long_calls():
    """Work that would take many seconds on a few cores."""
    import rushlight as rl

    square, points = rl.ones(16384, 16384), rl.ones(200_000, 1)
    images, filters = rl.ones(64, 256, 64, 64), rl.ones(256, 256, 9, 9)
    queries = rl.ones(1, 8, 16384, 128)
    model = rl.nn.Sequential(*[rl.nn.Linear(2048, 2048)] * 40)
    optimizer = rl.optim.Adam(model.parameters())

    @rl.compile
    def step():
        optimizer.zero_grad()
        model(square[:4096, :2048]).mean().backward()
        optimizer.step()

    functional = rl.nn.functional
    return {
        "matmul, 16384 square": lambda: square @ square,
        "matmul, left side transposed": lambda: square.T @ square,
        "convolution, 9 x 9": lambda: functional.conv2d(images, filters),
        "attention over 16384 tokens": lambda: functional.scaled_dot_product_attention(
            *[queries] * 3
        ),
        "compiled sum of 4e10 sines": rl.compile(lambda: (points - points.T).sin().sum()),
        "compiled training step of 4 TFLOP": step,
    }


def answer_time(function, delay):
    """From a SIGINT, sent `delay` seconds into calling `function`, to the exception."""
    start = time.perf_counter()
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        while True:
            function()
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay


def ctrl_c(args):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    calls = long_calls()
    for contender in RUSHLIGHT:
        job = Training(args.workload, contender)
        job.warm_up()
        calls[f"{args.workload}, {contender.label}"] = job.step
    worst = {name: max(answer_time(calls[name], x) for x in (0.3, 0.8, 1.51)) for name in calls}
    print_table("Ctrl-C", ("work", "worst of 3, ms"), [(x, round(1e3 * worst[x])) for x in worst])
    return max(worst.values()) < 1


def main(arguments):
    parts = {each.__name__: each for each in (crowded, idle, ctrl_c)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks reliability", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=list(parts))
    add("--workload", choices=WORKLOADS, default="cnn")
    add("--seconds", type=float, default=2, help="length of each measurement (default: 2)")
    args = parser.parse_args(arguments)
    passed = [parts[name](args) for name in args.only]
    return all(passed)
