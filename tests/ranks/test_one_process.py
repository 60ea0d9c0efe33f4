"""What needs no job: the sampler, `DataParallel`, launchers' variables and missing parts."""

import copy
import itertools
import os
import sys
from unittest import mock

import pytest
import torch

import rushlight as rl
from rushlight import nn
from rushlight.cli import main
from rushlight.distributed import _environment, _job
from rushlight.testing import assert_close
from rushlight.utils.data import DistributedSampler


def test_the_sampler_shares_as_pytorchs_does():
    for size, ranks, drop_last in itertools.product((0, 1, 2, 7, 8), (1, 3, 4), (False, True)):
        for rank in range(ranks):
            arguments = range(size), ranks, rank, False, 0, drop_last
            ours = DistributedSampler(*arguments)
            theirs = torch.utils.data.DistributedSampler(*arguments)
            assert (list(ours), len(ours)) == (list(theirs), len(theirs))
    with pytest.raises(ValueError, match="rank=2"):
        DistributedSampler(range(4), 2, 2)


def test_shuffled_shares_cover_the_data_and_follow_the_epoch():
    samplers, orders = [DistributedSampler(range(12), 3, rank, seed=1) for rank in range(3)], []
    for epoch in (0, 1, 0):
        for each in samplers:
            each.set_epoch(epoch)
        orders.append([key for each in samplers for key in each])
        assert sorted(orders[-1]) == list(range(12))
    assert orders[0] == orders[2] != orders[1]


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3)
        self.second.weight = self.first.weight
        self.sizes = []

    def forward(self, x, *, scale):
        self.sizes.append(len(x))
        self.norm(x)
        return {"y": (self.second(self.first(x)) * scale, None)}


@pytest.mark.parametrize(("samples", "sizes"), [(8, [3, 3, 2]), (4, [2, 2])])
def test_data_parallel_splits_a_batch_over_devices(samples, sizes):
    model, x = Tied(), rl.randn(samples, 3)
    alone, first = copy.deepcopy(model), copy.deepcopy(model)
    outputs = [nn.DataParallel(model, ["cpu"] * 3)(x, scale=2)["y"][0], alone(x, scale=2)["y"][0]]
    sum(each.square().sum() for each in outputs).backward()
    first(x[: sizes[0]], scale=2)
    assert model.sizes == sizes
    assert_close(*outputs)
    assert_close(model.first.weight.grad, alone.first.weight.grad)
    assert_close(list(model.buffers()), list(first.buffers()))


@pytest.mark.skipif(rl.cuda.is_available(), reason="needs no GPU")
def test_data_parallel_without_a_gpu_calls_the_module():
    wrapped, x = nn.DataParallel(layer := nn.Linear(3, 2), device_ids=[0, 1]), rl.ones(4, 3)
    assert wrapped(x).equal(layer(x)) and list(wrapped.state_dict())[-1] == "module.bias"


OPEN_MPI = {f"OMPI_COMM_WORLD_{x}": y for x, y in {"RANK": "5", "SIZE": "8"}.items()}
OPEN_MPI |= {"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}
SLURM = {"PMIX_RANK": "5", "SLURM_STEP_NUM_TASKS": "8", "SLURM_LOCALID": "1"}


@pytest.mark.parametrize(
    ("variables", "own_cores", "threads"),
    [(OPEN_MPI, 16, 4), (OPEN_MPI, 8, 4), (OPEN_MPI, 2, 2), (SLURM, 4, 4)],
)
def test_other_launchers_variables_and_bindings(monkeypatch, variables, own_cores, threads):
    def affinity(pid):
        return range(16 if pid else own_cores)

    monkeypatch.setattr(os, "sched_getaffinity", affinity, raising=False)
    monkeypatch.setattr(_environment.threads, "default_size", lambda: own_cores)
    with mock.patch.dict(os.environ, variables, clear=True):
        assert _environment.adopt() and _environment.has_company()
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "OMP_NUM_THREADS"
        assert [int(os.environ[name]) for name in names] == [5, 8, 1, threads]
        with mock.patch("os.getpid", lambda: -1):  # a rank's child
            assert not _environment.adopt() and not _environment.has_company()


def test_without_mpi_the_error_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ImportError, match=r"pip install 'mpi4py.*' mpich"):
        _job.mpi()
    assert main(["run", "--ranks", "2", "script.py"]) == 1
    assert "Install the mpi extra" in capsys.readouterr().err


def test_a_device_that_is_not_there_is_refused_before_anything_is_written(tmp_path, capsys):
    assert main(["train", "--device", "cuda:99", "--out", str(tmp_path)]) == 1
    assert "--device cuda:99" in capsys.readouterr().err and not any(tmp_path.iterdir())
