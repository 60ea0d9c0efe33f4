"""The calls that would go to NCCL, made on a mock of CuPy that has the real one's signatures."""

import sys
from types import SimpleNamespace
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

from rushlight.distributed import _steps
from rushlight.distributed._channel import Exchange

CONSTANTS = "SUM PROD MIN MAX INT8 UINT8 INT32 INT64 FLOAT16 BFLOAT16 FLOAT32 FLOAT64"


@pytest.fixture
def calls(monkeypatch):
    calls = []

    class Stream:
        def __init__(self, non_blocking=False):
            self.ptr = "own" if non_blocking else "current"

        def record(self):
            return f"event of {self.ptr}"

        def wait_event(self, event):
            calls.append(f"{self.ptr} waits for {event}")

    class NcclCommunicator:
        def __init__(self, ndev, commId, rank):
            calls.append(("connect", ndev, commId, rank))

        def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
            calls.append(("allReduce", sendbuf, recvbuf, count, datatype, op, stream))

        def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
            calls.append(("broadcast", sendbuff, recvbuff, count, datatype, root, stream))

        def allGather(self, sendbuf, recvbuf, count, datatype, stream):
            calls.append(("allGather", sendbuf, recvbuf, count, datatype, stream))

    constants = {f"NCCL_{name}": name for name in CONSTANTS.split()}
    nccl = SimpleNamespace(available=True, NcclCommunicator=NcclCommunicator, **constants)
    cuda = SimpleNamespace(nccl=nccl, Stream=Stream, get_current_stream=Stream)
    cuda.runtime = SimpleNamespace(getDevice=lambda: 0)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    monkeypatch.setitem(sys.modules, "cupy.cuda", cuda)
    return calls


def on_gpu(of):
    place = {"data": SimpleNamespace(ptr=1000)}
    return SimpleNamespace(dtype=np.dtype(of), size=8, nbytes=8 * np.dtype(of).itemsize, **place)


def second_of_four():
    return mock.Mock(rank=1, size=4, **{"comm.bcast.return_value": b"name"})


@pytest.mark.parametrize(
    ("exchange", "of", "expected"),
    [
        (("all_reduce", "", "SUM"), ml_dtypes.bfloat16, ("allReduce", 1000, 8, "BFLOAT16", "SUM")),
        (("all_reduce", "", "MAX"), bool, ("allReduce", 1000, 8, "UINT8", "MAX")),
        (("broadcast", "", "", 2), np.int16, ("broadcast", 1000, 16, "UINT8", 2)),
        (("all_gather", ""), np.float32, ("allGather", 1008, 8, "UINT8")),
    ],
)
def test_an_exchange_is_ordered_with_the_current_stream(calls, exchange, of, expected):
    channel, array, exchange = second_of_four(), on_gpu(of), Exchange(*exchange)
    name, source, *rest = expected
    queued = ["own waits for event of current", (name, source, 1000, *rest, "own")]
    _steps._start.action(array, channel=channel, exchange=exchange)
    assert calls == [("connect", 4, b"name", 1), *queued]
    _steps._finish.action(array)
    _steps._run.action(array, channel=channel, exchange=exchange)
    assert calls[1:] == [*queued, "current waits for event of own"] * 2
    assert channel.meet_for.call_count == 2


@pytest.mark.parametrize(("of", "op"), [(np.int16, "SUM"), (np.int32, "BOR")])
def test_what_nccl_lacks_is_refused(calls, of, op):
    with pytest.raises(TypeError, match=f"NCCL has no {op}"):
        exchange = Exchange("all_reduce", "all_reduce", op)
        _steps._run.action(on_gpu(of), channel=second_of_four(), exchange=exchange)
    assert not calls
