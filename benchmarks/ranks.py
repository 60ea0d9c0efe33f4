"""Data-parallel training on one host: ranks of one thread against one, and against PyTorch's.

Each rank takes a whole batch of the workload. Within a job, steps of all ranks alternate with steps
that rank 0 takes alone, and the best of each counts. PyTorch's ranks use gloo over loopback. The
exit status is 1 if the two frameworks' losses differ.
"""

import argparse
import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.catalogue import WORKLOADS
from benchmarks.process import MALLOC_SETTINGS
from benchmarks.report import losses_agree, print_table
from benchmarks.weights import set_initial_values

CONTENDERS = {
    "compiled": "rushlight, compiled",
    "eager": "rushlight, eager",
    "torch": "PyTorch",
    "tuned": "PyTorch, channels last, fused, malloc",
}
_PEERS = ("torch", "tuned")
_WARM_UP = 2


def make_step(fw, name, contender, rank, together):
    model, optimizer, inputs, labels = WORKLOADS[name].build(fw)
    set_initial_values(fw, model)
    labels = labels.roll(rank)  # so that the ranks' gradients differ
    if contender == "tuned":
        if layout := WORKLOADS[name].memory_format:
            model, inputs = (x.to(memory_format=getattr(fw, layout)) for x in (model, inputs))
        group = optimizer.param_groups[0] | {"params": list(model.parameters()), "fused": True}
        optimizer = type(optimizer)([group], fused=True)
    if together:
        model = fw.nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=contender == "tuned"
        )

    def step():
        optimizer.zero_grad()
        loss = fw.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss

    return fw.compile(step) if contender == "compiled" else step, model


def in_each_rank(name, contender, steps, folder):
    from rushlight import distributed as mpi  # whose import sets RANK and WORLD_SIZE

    fw = importlib.import_module("torch" if contender in _PEERS else "rushlight")
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    fw.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=size)
    if not mpi.is_initialized():
        mpi.init_process_group()
    together, model = make_step(fw, name, contender, rank, together=True)
    alone = None if rank else make_step(fw, name, contender, rank, together=False)[0]
    found = {"alone": [], "together": [], "losses": []}
    for _ in range(_WARM_UP + int(steps)):
        for kind, step in {"alone": alone, "together": together}.items():
            mpi.barrier()  # a rank that waits here is asleep
            start, used = time.perf_counter(), time.process_time()
            loss = step and step().item()
            found[kind].append((time.perf_counter() - start, time.process_time() - used))
        found["losses"].append(loss)
    found["bytes"] = sum(each.nbytes for each in model.parameters())
    if not rank:
        Path(folder, "found.json").write_text(json.dumps(found))
    fw.distributed.destroy_process_group()


def measure(contender, args):
    from rushlight.distributed import _launch

    words, environment = _launch.command(args.ranks, __spec__.name, [])
    if args.mpiexec:
        words[: words.index("-n")] = [args.mpiexec]
    environment |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    environment |= MALLOC_SETTINGS if contender == "tuned" else {}
    with tempfile.TemporaryDirectory() as folder:
        words += [args.name, contender, str(args.steps), folder]
        subprocess.run(words, env=environment, cwd=Path(__file__).parent.parent, check=True)
        return json.loads(Path(folder, "found.json").read_text())


def print_times(title, results, clock, ranks):
    def milliseconds(contender, kind):
        return 1e3 * min(times[clock] for times in results[contender][kind][_WARM_UP:])

    best = min((milliseconds(each, "together") for each in results if each in _PEERS), default=0)
    rows = []
    for each in results:
        one, many = milliseconds(each, "alone"), milliseconds(each, "together")
        ratios = f"{ranks * one / many:.2f}x", f"{best / many:.2f}x" if best else ""
        rows.append((CONTENDERS[each], f"{one:.1f}", f"{many:.1f}", *ratios))
    header = "", "one rank, ms", f"{ranks} ranks, ms", "throughput vs one", "vs PyTorch's DDP"
    print_table(title, header, rows)


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks ranks", description=__doc__)
    add = parser.add_argument
    add("name", nargs="?", default="resnet18", choices=WORKLOADS, help="default: resnet18")
    add("--ranks", type=int, default=2, help="default: 2")
    add("--steps", type=int, default=7, help="timed steps of each kind (default: 7)")
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--mpiexec", metavar="PROGRAM", help="another launcher, such as mpiexec.gforker")
    args = parser.parse_args(arguments)
    if min(args.ranks, args.steps) < 1:
        parser.error("--ranks and --steps must be above 0")
    results = {each: measure(each, args) for each in args.only}

    first = results[next((each for each in results if each in _PEERS), args.only[0])]
    for clock, title in enumerate(("elapsed time", "processor time of rank 0")):
        title = f"{args.name}, {first['bytes'] / 1e6:.1f} MB of gradients: {title}"
        print_times(title, results, clock, args.ranks)
    noisy = WORKLOADS[args.name].is_random
    return all(losses_agree(x["losses"][:5], first["losses"][:5], noisy) for x in results.values())


if __name__ == "__main__":
    in_each_rank(*sys.argv[1:])
