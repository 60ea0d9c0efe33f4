"""Time rushlight beside PyTorch and JAX, and print Markdown tables.

`python -m benchmarks sweep --help` describes the sweep of single operations. The exit status is 1
if a contender fails or its results differ from PyTorch's.
"""

import argparse
import sys
from functools import partial

from benchmarks import inference, jobs, machine, ranks, reliability
from benchmarks.by_hand import softmax_by_hand
from benchmarks.catalogue import PEER_FAMILIES, RUSHLIGHT, WORKLOADS, on_gpu, peers
from benchmarks.chart import write_chart
from benchmarks.epoch import epoch
from benchmarks.generate import generate
from benchmarks.imported import onnx_minilm
from benchmarks.race import race
from benchmarks.report import Outcome, print_summary
from benchmarks.sweep import sweep
from benchmarks.sweep_cases import CASES, SHAPES
from benchmarks.worker import Training

# Each prints a table, and returns whether the results were right.
MEASUREMENTS = {
    "epoch": epoch,
    "generate": generate,
    **{f"infer_{case}": partial(inference.infer, case=case) for case in inference.CASES},
    "onnx_minilm": onnx_minilm,
    "softmax_by_hand": softmax_by_hand,
    "matmul": machine.matmul,
    "peak_share": machine.peak_share,
    "import": machine.imports,
}


def positive(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"got {text}, but it must be above 0")
        return kind(text)

    return number


def new_parser(command, description, rounds):
    parser = argparse.ArgumentParser(prog=command, description=description)
    add = parser.add_argument
    add("--rounds", type=positive(int), default=rounds, help=f"turns for each (default: {rounds})")
    add("--chart", metavar="FILE.svg", help="write a bar chart of the speed-ups")
    return parser


def parse_arguments(arguments):
    known = [*WORKLOADS, *MEASUREMENTS]
    parser = new_parser("python -m benchmarks", __doc__, rounds=7)
    add = parser.add_argument
    add("names", nargs="*", default=known, help=f"any of {', '.join(known)} (default: all)")
    add("--seconds", type=positive(float), default=0.5, help="length of a turn (default: 0.5)")
    add("--only", choices=("rushlight", "peers"), help="leave out the other side")
    add("--peers", nargs="+", choices=PEER_FAMILIES, default=PEER_FAMILIES, help="torch is eager")
    add("--every-variant", action="store_true", help="vary fused and malloc independently")
    add("--cold", action="store_true", help="give each contender an empty kernel cache (Linux)")
    add("--autocast", action="store_true", help="train under bfloat16 autocast")
    add("--cuda", action="store_true", help="train on a GPU, beside PyTorch and without TF32")
    args = parser.parse_args(arguments)
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"got {', '.join(unknown)}, but the names are {', '.join(known)}")
    if args.cuda and not set(args.names) <= set(WORKLOADS):
        parser.error("--cuda needs the names of training workloads")
    if args.chart and (args.only or not set(args.names) & set(WORKLOADS)):
        parser.error("--chart needs a training workload, and both sides")
    return args


def run_workload(name, args):
    contenders = [] if args.only == "peers" else list(RUSHLIGHT)
    in_float32 = list(contenders)
    if args.only != "rushlight":
        contenders += peers(WORKLOADS[name], args.peers, args.every_variant)
    if args.autocast:
        contenders = [c._replace(autocast=True) for c in contenders if c.framework != "jax"]
        contenders += in_float32
    if args.cuda:
        contenders = on_gpu(contenders, WORKLOADS[name])
    outcome = Outcome(name, race(Training, name, contenders, args), WORKLOADS[name].is_random)
    outcome.print()
    return outcome


def main(arguments):
    args = parse_arguments(arguments)
    outcomes = [run_workload(name, args) for name in args.names if name in WORKLOADS]
    if len(outcomes) > 1:
        print_summary(outcomes)
    passed = [outcome.ok for outcome in outcomes]
    # Last, because a child's peak memory counts what this process held when it started the child.
    for name, measure in MEASUREMENTS.items():
        if name in args.names and args.only != "peers":
            passed.append(measure(args))
    if args.chart and (speedups := {o.name: o.speedups for o in outcomes if o.speedups}):
        write_chart(args.chart, speedups, "speed-up over the fastest peer")
    return all(passed)


def main_of_sweep(arguments):
    parser = new_parser("python -m benchmarks sweep", "Time single operations.", rounds=2)
    add = parser.add_argument
    add("names", nargs="*", help=f"parts of any of {', '.join(CASES)} (default: all)")
    add("--sizes", nargs="+", choices=SHAPES, default=list(SHAPES), help="1e2, 1e5, 1e7 elements")
    add("--worst", type=positive(int), metavar="N", help="list only the worst N of each table")
    add("--plain-malloc", action="store_true", help="let glibc release PyTorch's freed pages")
    args = parser.parse_args(arguments)
    if unknown := [part for part in args.names if not any(part in name for name in CASES)]:
        parser.error(f"got {', '.join(unknown)}, but the names are {', '.join(CASES)}")
    names = [name for name in CASES if any(part in name for part in args.names or [""])]
    speedups, passed = sweep(names, args)
    if args.chart and speedups:
        write_chart(args.chart, speedups, "speed-up over PyTorch, geometric mean")
    return passed


if __name__ == "__main__":
    commands = {
        "sweep": main_of_sweep,
        "ranks": ranks.main,
        "jobs": jobs.main,
        "reliability": reliability.main,
    }
    command = commands.get("".join(sys.argv[1:2]))
    raise SystemExit(0 if (command(sys.argv[2:]) if command else main(sys.argv[1:])) else 1)
