"""Data sets, collation and the loader in one process, compared with PyTorch."""

import array
from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.utils import data

Point = namedtuple("Point", "x y")


def plain(value):
    """A form of a batch that compares equal across frameworks, container types included."""
    if isinstance(value, rl.Tensor | torch.Tensor):
        return str(value.dtype).rpartition(".")[2], tuple(value.shape), value.tolist()
    if isinstance(value, np.ndarray):
        return np.ndarray, value.tolist()
    if isinstance(value, Mapping):
        return type(value), {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    return value


def table(fw):
    return fw.utils.data.TensorDataset(fw.arange(14.0).view(2, 7).t(), fw.arange(7))


def stream(fw):
    class Stream(fw.utils.data.IterableDataset):
        def __iter__(self):
            return iter(np.arange(7))

        def __len__(self):
            return 7

    return Stream()


DATASETS = {
    "tensors": table,
    "subset": lambda fw: fw.utils.data.Subset(table(fw), [6, 0, 3, 3, 1]),
    "negative": lambda fw: fw.utils.data.Subset(table(fw), [-1, 2, -7]),
    "nested": lambda fw: fw.utils.data.Subset(
        fw.utils.data.Subset(table(fw), fw.tensor([5, 4, 3, 2])), np.array([3, 0, 1])
    ),
    "concat": lambda fw: table(fw) + fw.utils.data.Subset(table(fw), []) + table(fw),
    "list": lambda fw: [(np.ones(2) * i, str(i)) for i in range(5)],
    "stream": stream,
    "chain": lambda fw: stream(fw) + stream(fw),
}


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 3},
        {"batch_size": 2, "drop_last": True},
        {"batch_size": None},
        {"batch_size": 2, "collate_fn": tuple},
    ],
)
def test_batches_match_pytorch(name, options):
    ours, theirs = (fw.utils.data.DataLoader(DATASETS[name](fw), **options) for fw in (rl, torch))
    assert len(ours) == len(iter(ours)) == len(theirs)
    assert plain(list(ours)) == plain(list(theirs))


@pytest.mark.parametrize(
    "options", [{"sampler": [4, 1, 1], "batch_size": 2}, {"batch_sampler": [[0], (6, 2)]}]
)
def test_custom_order_matches_pytorch(options):
    ours, theirs = (fw.utils.data.DataLoader(table(fw), **options) for fw in (rl, torch))
    assert plain(list(ours)) == plain(list(theirs))


@pytest.mark.parametrize(
    "sample",
    [
        1,
        1.5,
        True,
        "text",
        np.float32(2),
        np.bool_(True),
        np.ones((2, 3), np.uint8),
        (1, [2.0, "a"]),
        range(2),
        Point(1, np.ones(2)),
        OrderedDict(a=1, b={"c": 2.0}),
        defaultdict(list, a=1),
        MappingProxyType({"a": 1}),
    ],
    ids=repr,
)
def test_collation_matches_pytorch(sample):
    reference = torch.utils.data
    assert plain(data.default_collate([sample] * 3)) == plain(
        reference.default_collate([sample] * 3)
    )
    assert plain(data.default_convert(sample)) == plain(reference.default_convert(sample))


def test_sequence_that_cannot_hold_tensors_becomes_a_list():
    batch = data.default_collate([array.array("i", [1, 2])] * 2)
    assert [field.tolist() for field in batch] == [[1, 1], [2, 2]]


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda d, fw: d.default_collate([[1], [1, 2]]), RuntimeError),
        (lambda d, fw: d.default_collate([np.ones(1), np.ones(2)]), RuntimeError),
        (lambda d, fw: d.default_collate([np.array(["a"])]), TypeError),
        (lambda d, fw: d.default_collate([None]), TypeError),
        (lambda d, fw: d.TensorDataset(fw.ones(2), fw.ones(3)), AssertionError),
        (lambda d, fw: d.ConcatDataset([]), AssertionError),
        (lambda d, fw: d.ConcatDataset([stream(fw)]), AssertionError),
        (lambda d, fw: d.ConcatDataset([[1]])[1], IndexError),
        (lambda d, fw: d.ConcatDataset([[1]])[-2], ValueError),
        (lambda d, fw: d.Dataset()[0], NotImplementedError),
        (lambda d, fw: d.random_split(range(4), [1, 2]), ValueError),
        (lambda d, fw: d.RandomSampler([1], replacement=1), TypeError),
        (lambda d, fw: d.WeightedRandomSampler([[1.0]], 1), ValueError),
        (lambda d, fw: d.DataLoader([], shuffle=True), ValueError),
        (lambda d, fw: d.DataLoader([1], batch_size=0), ValueError),
        (lambda d, fw: d.DataLoader([1], batch_size=None, drop_last=True), ValueError),
        (lambda d, fw: d.DataLoader([1], shuffle=True, sampler=[0]), ValueError),
        (lambda d, fw: d.DataLoader([1], batch_size=2, batch_sampler=[[0]]), ValueError),
        (lambda d, fw: d.DataLoader([1], num_workers=-1), ValueError),
        (lambda d, fw: d.DataLoader([1], prefetch_factor=2), ValueError),
        (lambda d, fw: d.DataLoader([1], persistent_workers=True), ValueError),
        (lambda d, fw: d.DataLoader([1], num_workers=1, multiprocessing_context=1), TypeError),
        (lambda d, fw: d.DataLoader(stream(fw), shuffle=True), ValueError),
        (lambda d, fw: iter(d.DataLoader([1], timeout=1)), AssertionError),
        (lambda d, fw: setattr(d.DataLoader([1]), "batch_size", 2), ValueError),
        (lambda d, fw: list(d.DataLoader(table(fw), sampler=[7])), IndexError),
    ],
)
def test_errors_match_pytorch(call, error):
    for fw in (torch, rl):
        with pytest.raises(error):
            call(fw.utils.data, fw)


def test_tensors_are_gathered_without_reading_rows(monkeypatch):
    monkeypatch.setattr(data.TensorDataset, "__getitem__", None)
    part, _ = data.random_split(table(rl), [4, 3])
    ((_, labels),) = data.DataLoader(part, batch_size=4)
    assert labels.tolist() == part.indices


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("indices", [None, [5, 0, 3, 3, 1], [2, -1, 0], rl.tensor([4, 1, 2])])
def test_gathered_batches_are_those_of_single_reads(indices, drop_last):
    dataset = table(rl) if indices is None else data.Subset(table(rl), indices)

    def epochs(**options):
        rl.manual_seed(0)
        loader = data.DataLoader(dataset, 2, shuffle=True, drop_last=drop_last, **options)
        return [[x.tolist() for x in batch] for _ in range(2) for batch in loader]

    assert epochs() == epochs(collate_fn=lambda samples: data.default_collate(samples))


def test_gathered_rows_keep_their_history():
    x = rl.ones(3, 2, requires_grad=True)
    rows, labels = next(iter(data.DataLoader(data.TensorDataset(x, rl.ones(3)), 2)))
    rows.sum().backward()
    assert x.grad[:, 0].tolist() == [1, 1, 0] and not labels.requires_grad


def test_overridden_getitem_is_called():
    class Shifted(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] + 10

    class Doubled(data.Subset):
        def __getitem__(self, index):
            return super().__getitem__(index) * 2

    (batch,) = data.DataLoader(Doubled(Shifted(rl.arange(3)), [2, 0]), batch_size=2)
    assert batch.tolist() == [24, 20]


def test_getitems_reads_a_whole_batch():
    class Bulk(data.Dataset):
        def __getitems__(self, keys):
            return [sum(keys)] * len(keys)

    (batch,) = data.DataLoader(data.Subset(Bulk(), [3, 4]), batch_size=2)
    assert batch.tolist() == [7, 7]


def test_stray_stop_iteration_does_not_end_the_pass():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(data.DataLoader(range(3), collate_fn=lambda samples: next(iter(()))))
