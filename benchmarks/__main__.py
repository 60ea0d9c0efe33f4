"""Time training steps of rushlight beside PyTorch and JAX, and print Markdown tables.

The exit status is 1 if a contender fails or its losses differ from PyTorch's.
"""

import argparse

from benchmarks.catalogue import PEER_FAMILIES, RUSHLIGHT, WORKLOADS, peers
from benchmarks.machine import MEASUREMENTS
from benchmarks.race import race
from benchmarks.report import Outcome, print_summary


def parse_arguments():
    known = [*WORKLOADS, *MEASUREMENTS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=known, help=f"any of {', '.join(known)} (default: all)")
    add("--rounds", type=int, default=7, help="turns that each contender gets (default: 7)")
    add("--seconds", type=float, default=0.5, help="length of a turn (default: 0.5)")
    add("--only", choices=("rushlight", "peers"), help="leave out the other side")
    add("--peers", nargs="+", choices=PEER_FAMILIES, default=PEER_FAMILIES, help="torch is eager")
    add("--every-variant", action="store_true", help="vary fused and malloc independently")
    add("--cold", action="store_true", help="give each contender an empty kernel cache (Linux)")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"got {', '.join(unknown)}, but the names are {', '.join(known)}")
    if args.rounds < 1 or not args.seconds > 0:
        parser.error(f"got {args.rounds} rounds of {args.seconds} s, but both must be above 0")
    return args


def main():
    args = parse_arguments()
    outcomes = []
    for name in filter(WORKLOADS.__contains__, args.names):
        contenders = [] if args.only == "peers" else list(RUSHLIGHT)
        if args.only != "rushlight":
            contenders += peers(WORKLOADS[name], args.peers, args.every_variant)
        outcomes.append(Outcome(name, race(name, contenders, args.rounds, args.seconds, args.cold)))
        outcomes[-1].print()
    if len(outcomes) > 1:
        print_summary(outcomes)
    # Last, because a child's peak memory counts what this process held when it started the child.
    for name, measure in MEASUREMENTS.items():
        if name in args.names and args.only != "peers":
            measure(args.rounds)
    return 0 if all(outcome.ok for outcome in outcomes) else 1


if __name__ == "__main__":
    raise SystemExit(main())
