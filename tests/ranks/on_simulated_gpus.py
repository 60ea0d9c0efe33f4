"""Each rank trains on a simulated GPU, with a mock of NCCL that moves the data by MPI."""

import ctypes
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import rushlight as rl
from rushlight import distributed, nn
from rushlight.testing import assert_close
from rushlight.utils.data import DataLoader, TensorDataset


def with_nccl(cupy, MPI):
    def memory(address, count, of):
        cupy.drain()
        raw = (ctypes.c_char * (count * np.dtype(of).itemsize)).from_address(cupy.on_host(address))
        return np.frombuffer(raw, of)

    class NcclCommunicator:
        def __init__(self, ndev, commId, rank):
            self.comm = MPI.COMM_WORLD.Dup()

        def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
            self.comm.Allreduce(MPI.IN_PLACE, memory(recvbuf, count, datatype), op)

        def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
            self.comm.Bcast(memory(recvbuff, count, datatype), root)

        def allGather(self, sendbuf, recvbuf, count, datatype, stream):
            own = memory(sendbuf, count, datatype).copy()
            self.comm.Allgather(own, memory(recvbuf, count * self.comm.size, datatype))

    nccl = SimpleNamespace(available=True, NcclCommunicator=NcclCommunicator, get_unique_id=bytes)
    vars(nccl).update({f"NCCL_{x.upper()}": x for x in ("uint8", "float32", "float64")})
    vars(nccl).update(NCCL_SUM=MPI.SUM, NCCL_MIN=MPI.MIN)
    cupy.Stream.wait_event = lambda self, event: None  # the simulator has one queue
    streams = dict.fromkeys(["Stream", "get_current_stream"], lambda **_: cupy.Stream.null)
    sys.modules["cupy.cuda"] = SimpleNamespace(nccl=nccl, runtime=cupy.runtime, **streams)


def weights(device, parallel, **options):
    rl.manual_seed(0)
    model, x = nn.Linear(3, 1).to(device), rl.randn(12, 3)
    data = DataLoader(TensorDataset(x, x[:, :1]), 4)
    rl.fit(
        nn.parallel.DistributedDataParallel(model, **options) if options else model,
        data,
        optimizer=rl.optim.SGD(model.parameters(), lr=0.1),
        loss=nn.functional.mse_loss,
        valid=data,
        parallel=parallel,
        progress=False,
    )
    return [each.detach().cpu() for each in model.parameters()]


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    from cuda import machine, simulated_cupy
    from mpi4py import MPI

    distributed.init_process_group("nccl")
    with machine.present():
        with_nccl(simulated_cupy, MPI)
        device, alone = f"cuda:{os.environ['LOCAL_RANK']}", weights("cpu", False)
        assert_close(weights(device, "split"), alone)
        assert_close(weights(device, "split", top_k=1.0), alone)
        layer, x = nn.Linear(3, 1).cuda(), rl.randn(4, 3)
        nn.DataParallel(layer)(x).sum().backward()
        assert_close(layer.weight.grad.cpu(), x.sum(0, keepdim=True))
