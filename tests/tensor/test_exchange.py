"""Values on their way in from and out to Python, NumPy, DLPack, pickle and matplotlib."""

import collections
import copy
import gc
import os
import pickle

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import rushlight as rl

DTYPES = ["bool", "uint8", "int16", "int64", "float16", "bfloat16", "float32", "float64"]


def described(x):
    return str(x.dtype).split(".")[1], tuple(x.shape), x.tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda fw: fw.tensor([fw.tensor([1.0]), fw.tensor([2.0])]),
        lambda fw: fw.tensor([np.float64(1), 2]),
        lambda fw: fw.tensor(collections.deque([[1.5], [2]])),
        lambda fw: fw.tensor([2**53 + 1, True]),
        lambda fw: fw.tensor(np.ones(2, "uint32"), dtype=fw.int64),
        lambda fw: fw.tensor([0.1], dtype=float),
        lambda fw: fw.ones(2, dtype=bool).to(int),
        lambda fw: fw.arange(0, 2.5, dtype=fw.int64),
        lambda fw: fw.Tensor(),
        lambda fw: fw.Tensor([1, 2]),
        lambda fw: fw.Tensor(2, 3).zero_(),
        lambda fw: fw.Tensor(fw.Size([2, 3])).zero_(),
        lambda fw: fw.Tensor(np.ones(2)),
        lambda fw: fw.LongTensor([1.7]),
        lambda fw: fw.ByteTensor(size=(2,)).zero_(),
        lambda fw: fw.ones(1).double().new([[1, 2]]),
        lambda fw: fw.ones(1).type(fw.IntTensor),
        lambda fw: fw.ones(1).type("torch.DoubleTensor"),
        lambda fw: fw.ones(1).type(fw.ones(1).long().type()),
        lambda fw: fw.ones(3) * np.float64(2) + np.arange(3.0),
        lambda fw: fw.arange(6).view(2, 3)[np.int8(1), np.array([2, 0], "uint16")],
    ],
)
def test_tensors_are_made_as_in_pytorch(make):
    assert described(make(rl)) == described(make(torch))


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: rl.tensor([rl.ones(2), rl.ones(2)]), ValueError),
        (lambda: rl.tensor(2**63), ValueError),
        (lambda: rl.tensor([300], dtype=rl.uint8), RuntimeError),
        (lambda: rl.tensor([None]), RuntimeError),
        (lambda: rl.tensor("1"), TypeError),
        (lambda: rl.tensor(1, dtype=np.float32), TypeError),
        (lambda: rl.Tensor(1.5), TypeError),
        (lambda: rl.FloatTensor(rl.ones(1).long()), TypeError),
        (lambda: rl.ones(1).type("Float"), ValueError),
        (lambda: rl.set_default_device("cuda"), RuntimeError),
    ],
)
def test_bad_data_is_refused(make, error):
    with pytest.raises(error):
        make()


def test_tensor_types_recognise_their_tensors():
    assert isinstance(rl.ones(1), rl.FloatTensor)
    assert not isinstance(rl.ones(1), rl.LongTensor)
    assert not isinstance(1.0, rl.FloatTensor)
    assert rl.ones(1).half().type() == "rushlight.HalfTensor"
    try:
        rl.set_default_tensor_type(rl.DoubleTensor)
        assert rl.Tensor([1]).dtype is rl.float64
    finally:
        rl.set_default_dtype(rl.float32)


def test_numpy_shares_memory_both_ways():
    array = np.zeros((2, 3), "float32")
    x = rl.from_numpy(array.T)
    x[2, 0] = 1
    x.numpy()[0, 1] = 2
    assert array.tolist() == [[0, 0, 1], [2, 0, 0]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("as_capsule", [False, True])
@pytest.mark.parametrize(("source", "sink"), [(rl, torch), (torch, rl)])
def test_dlpack_shares_memory(source, sink, as_capsule, dtype):
    x = source.zeros(2, 3, dtype=getattr(source, dtype)).T[1:]
    y = sink.from_dlpack(source.to_dlpack(x) if as_capsule else x)
    y[0, 1] = 1
    assert described(x) == described(y)
    del x
    gc.collect()
    assert y.tolist() == [[0, 1], [0, 0]]


def test_a_capsule_serves_once():
    capsule = rl.to_dlpack(rl.ones(2))
    rl.from_dlpack(capsule)
    with pytest.raises(RuntimeError, match="not been used"):
        rl.from_dlpack(capsule)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_type_strides_and_attributes(twin_of):
    x = rl.nn.Parameter(rl.randn(2, 3).bfloat16().T)
    x.note = "kept"
    twin = twin_of(x)
    assert (type(twin), twin.stride(), twin.note) == (rl.nn.Parameter, (1, 3), "kept")
    assert twin.requires_grad
    assert described(twin) == described(x)
    assert twin.data_ptr() != x.data_ptr()


def test_bytes_written_as_one_type_are_read_as_another_in_compiled_code():
    def halve_by_exponent(x):
        doubled = x * 2
        doubled.view(rl.int32).sub_(1 << 23)
        return doubled + 0

    assert rl.compile(halve_by_exponent)(rl.tensor([1.0, 3.0])).tolist() == [1, 3]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_writes_to_shared_memory():
    x = rl.zeros(3)
    view = x[1:]
    assert not x.is_shared()
    x.share_memory_()
    if not (child := os.fork()):
        view.numpy()[:] = 7
        os._exit(0)
    os.waitpid(child, 0)
    assert view.is_shared()
    assert x.tolist() == [0, 7, 7]


def test_matplotlib_draws_tensors():
    x, axes = rl.linspace(0, 1, 5), Figure().subplots()
    (line,) = axes.plot(x, x**2)
    axes.plot([each.sum() for each in x])
    axes.scatter(x, x, c=x)
    axes.bar(rl.arange(5), x)
    counts = axes.hist(x, bins=2)[0]
    image = axes.imshow(rl.eye(3))
    axes.figure.draw_without_rendering()
    assert line.get_xydata()[:, 1].tolist() == (x**2).tolist()
    assert counts.tolist() == [2, 3]
    assert image.get_array().tolist() == rl.eye(3).tolist()


def test_set_counts_its_offset_from_the_source_tensor():
    for lib in (torch, rl):
        source = lib.arange(4.0)[1:]
        assert lib.zeros(1).set_(source, 1, (2,), (1,)).tolist() == [2, 3]
        with pytest.raises(TypeError):
            lib.zeros(1).set_(source, 1)
