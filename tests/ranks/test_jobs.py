"""How jobs start and end: scripts written for PyTorch, failures, and the command line."""

import os
import re
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest
from ranks.jobs import RUSHLIGHT, launch, mpiexec, processes_with, run_ranks, started

import rushlight as rl
from rushlight.cli import main
from rushlight.testing import assert_close

MPIEXEC = [*mpiexec(2), sys.executable]


@pytest.fixture
def script(tmp_path):
    def write(code):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        return tmp_path / "script.py"

    return write


def assert_all_gone(job):
    for _ in range(600):
        if not processes_with(job.mark):
            return
        time.sleep(0.05)
    pytest.fail(f"still running: {processes_with(job.mark)}")


def test_a_script_for_torchrun(script):
    code = """
        import os, sys
        rank, size = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])
        import torch, torch.distributed as dist
        from torch.utils.data.distributed import DistributedSampler

        if __name__ == "__main__":
            dist.init_process_group("nccl", init_method="env://")
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
            data = torch.arange(4.0)[:, None]
            sampler = DistributedSampler(data, shuffle=False)
            for x in torch.utils.data.DataLoader(
                data, 2, sampler=sampler, num_workers=1, multiprocessing_context="spawn"
            ):
                model(x).sum().backward()
            if rank:
                print(size, sys.argv[1:], model.module.weight.grad.item())
            dist.destroy_process_group()
    """
    assert launch(*run_ranks(2), script(code), ":", "-n") == (0, "2 [':', '-n'] 3.0\n")


FAILING = """
    import os, re, sys, rushlight
    from rushlight import distributed as dist

    def fail():
        os.environ["RANK"] == "1" and exec(sys.argv[1])

    if sys.argv[2] == "early":
        fail()
    dist.init_process_group()
    try:
        fail()
        model = rushlight.nn.Linear(1, 1)
        dist.all_reduce(model.weight)
    finally:
        dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("launcher", "code", "when", "cause"),
    [
        (MPIEXEC, "1 / 0", "early", "Rank 1 failed.*ZeroDivisionError"),
        (MPIEXEC, "1 / 0", "late", "Rank 1 failed.*ZeroDivisionError"),
        (MPIEXEC, "os.kill(os.getpid(), 9)", "late", "Killed"),
        (MPIEXEC, "sys.exit(0)", "late", "rank 0 is in all_reduce.*rank 1 has exited"),
        (run_ranks(2), "sys.exit('no data')", "early", "no data.*Rank 1 exited with status 1"),
    ],
)
def test_a_rank_that_fails_ends_the_job(script, launcher, code, when, cause):
    with started(*launcher, script(FAILING), code, when) as job:
        output = job.communicate(timeout=120)[0]
    assert job.returncode and re.search(cause, output, re.DOTALL), output
    assert_all_gone(job)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_job_keeps_no_file_in_shared_memory_and_gives_up_on_a_stuck_rank(script):
    code = """
        import datetime, time, rushlight.distributed as dist
        dist.init_process_group(timeout=datetime.timedelta(seconds=0.2))
        print(*{line.split(None, 5)[5] for line in open("/proc/self/maps") if "/dev/shm" in line})
        time.sleep(600) if dist.get_rank() else dist.barrier()
    """
    status, output = launch(*run_ranks(2), script(code))
    assert status and "Not all ranks came to barrier" in output
    assert not any(Path(each).exists() for each in re.findall(r"/dev/shm/\w+", output))


SPAWNING = """
    import os, sys, time, pytest, torch, torch.distributed as dist, torch.multiprocessing as mp

    def work(rank, size, results):
        os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
        dist.init_process_group("gloo", rank=rank, world_size=size)
        dist.all_reduce(total := torch.tensor(rank + 1))
        results.put((rank, total.item(), torch.__name__))

    def fail(rank):
        dist.init_process_group("gloo")
        dist.barrier() if rank == 0 else {}["absent"]

    def wait(rank):
        print("waiting", flush=True)
        time.sleep(600)

    if __name__ == "__main__" and sys.argv[1:]:
        mp.spawn(wait, nprocs=2)
    elif __name__ == "__main__":
        results = mp.get_context("spawn").SimpleQueue()
        assert mp.spawn(work, (2, results), nprocs=2, join=False).join()
        print(sorted([results.get(), results.get()]))
        with pytest.raises(mp.ProcessRaisedException, match="KeyError: 'absent'") as caught:
            mp.spawn(fail, nprocs=2)
        assert caught.value.error_index == 1
        with pytest.raises(NotImplementedError, match="share_memory"):
            mp.spawn(work, (torch.nn.Linear(1, 1).share_memory(),))
"""


def test_spawn(script):
    status, output = launch(*RUSHLIGHT, "run", script(SPAWNING))
    assert status == 0 and "[(0, 3, 'rushlight'), (1, 3, 'rushlight')]" in output, output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_spawned_ranks_end_with_their_parent(script, number):
    with started(*RUSHLIGHT, "run", script(SPAWNING), "wait") as job:
        assert "waiting" in job.stdout.readline()
        os.kill(job.pid, number)
        job.communicate(timeout=120)
    assert_all_gone(job)


def test_rushlight_train_is_the_same_run_on_any_number_of_ranks(tmp_path):
    train = ["train", "--model", "mlp", "--optimizer", "sgd", "--schedule", "constant"]
    alone, shared = tmp_path / "alone.pt", tmp_path / "shared.pt"
    assert main([*train, "--epochs", "2", "--out", str(alone), "--device", "cpu"]) == 0
    status, output = launch(*mpiexec(2), *RUSHLIGHT, *train, "--epochs", 1, "--out", shared)
    assert (status, output.count("Test accuracy"), output.count("Epoch")) == (0, 1, 1), output
    resume = ["-m", "rushlight", "train", "--resume", shared, "--epochs", 2]
    assert launch(*run_ranks(3), *resume)[0] == 0
    assert_close(rl.load(shared)["state_dict"], rl.load(alone)["state_dict"], atol=1e-3, rtol=0)
    status, output = launch(*mpiexec(2), *RUSHLIGHT, *train, "--out", shared)
    assert (status, output.count("exists already"), "Traceback" in output) == (1, 1, False)
