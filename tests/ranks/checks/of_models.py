"""What each rank checks of `DistributedDataParallel`, against one process on the joined batch."""

import contextlib
import copy
import ctypes
import os
import pickle
from unittest import TestCase, mock

import rushlight as rl
from rushlight import distributed as dist
from rushlight import nn
from rushlight.distributed._channel import Channel
from rushlight.nn.parallel import DistributedDataParallel as DDP
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import checkpoint

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
raises = TestCase().assertRaisesRegex


def network(seed=RANK):
    rl.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))


def batch(step, rank=None):
    x = rl.randn(4 * SIZE, 6, generator=rl.Generator().manual_seed(step))
    return x if rank is None else x[4 * rank : 4 * rank + 4]


def sgd(model):
    return rl.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)


def loss_of(model, x):
    return (model(x) - 1).square().mean()


def trained(model, rank=RANK, way="eager", steps=3):
    optimizer, forward = sgd(model), rl.compile(model) if way == "module" else model

    def step(x):
        if way.endswith("streamed"):
            for param, grad in rl.autograd.gradients(loss_of(model, x)):
                optimizer.update(param, grad)
        else:
            optimizer.zero_grad(set_to_none=way != "zeroed")
            loss_of(forward, x).backward()
            optimizer.step()

    step = rl.compile(step, disable=not way.startswith("compiled"))
    for number in range(steps):
        step(batch(number, rank))
    return model


def values(model):
    return [each.detach() for each in (*model.parameters(), *model.buffers())]


def assert_identical(tensors):
    dist.all_gather_object(found := [None] * SIZE, [x.clone().numpy().tobytes() for x in tensors])
    assert all(each == found[0] for each in found)


def check_every_way_of_training():
    alone = values(trained(network(0), None))
    for way in ("eager", "zeroed", "compiled", "module", "streamed", "compiled streamed"):
        model = trained(DDP(network(), bucket_cap_mb=1e-4), way=way)
        assert_close(values(model), alone)
        assert_identical(values(model))


def check_that_buckets_leave_during_backward():
    def note(channel, exchange, array):
        if not seen:  # the first layer's gradient, in the last bucket, is still to come
            seen.append(ctypes.c_float.from_address(last_slot).value)
        return start(channel, exchange, array)

    start = Channel.start
    for compiled in (False, True):
        model, seen = DDP(network(), bucket_cap_mb=1e-4), []
        first = model.module[0].weight
        last_slot = model._reducer()._current_buckets()[-1].slots[first].data_ptr()
        with mock.patch.object(Channel, "start", note):
            rl.compile(lambda m: loss_of(m, batch(0, RANK)).backward(), disable=not compiled)(model)
        assert seen == [0] and first.grad[0, 0] != 0


def check_no_sync():
    model, alone = DDP(network()), network(0)
    for step in range(3):
        with model.no_sync() if step < 2 else contextlib.nullcontext():
            loss_of(model, batch(step, RANK)).backward()
        loss_of(alone, batch(step)).backward()
        if not step:
            loss_of(own := network(0), batch(0, RANK)).backward()
            assert_close([x.grad for x in model.parameters()], [x.grad for x in own.parameters()])
    assert_close([x.grad for x in model.parameters()], [x.grad for x in alone.parameters()])
    if not RANK:  # none of these involves the others
        loss_of(model.module, batch(0)).backward()
        rl.autograd.grad(loss_of(model, batch(0)), list(model.parameters()))
        with rl.no_grad():
            model(batch(0))
    dist.barrier()


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.never, self.even, self.odd = network(1), network(2), network(3)

    def forward(self, x, rank=RANK):
        return checkpoint(self.odd, x) if rank % 2 else self.even(x)


def check_unused_parameters():
    alone = Branches()
    sum(loss_of(lambda x, r=r: alone(x, r), batch(0, r)) / SIZE for r in range(SIZE)).backward()
    sgd(alone).step()
    for way in ("eager", "compiled", "streamed"):
        model = trained(DDP(Branches(), bucket_cap_mb=1e-4), way=way, steps=1)
        assert_close(values(model), values(alone))
        assert_identical(values(model))
        assert model.module.never[0].weight.grad is None


def check_freezing_later():
    model, alone = DDP(network()), network(0)
    for trains in (False, True):
        for each, rank in ((model.module, RANK), (alone, None)):
            each[0].requires_grad_(trains)
            trained(model if each is model.module else alone, rank, steps=1)
    assert_close(values(model), values(alone))


def check_buffers():
    def normed():
        return nn.Sequential(nn.BatchNorm1d(6), network())

    for way in ("eager", "compiled"):
        model = trained(DDP(normed()), way=way)
        assert_identical(values(model))
        assert_close(list(model.buffers()), list(trained(normed(), 0).buffers()))
    own = trained(DDP(normed(), broadcast_buffers=False))
    assert_close(list(own.buffers()), list(trained(normed()).buffers()))
    for options, at_start, later in (
        ({"forward_sync_buffers": False}, 0, RANK),
        ({"forward_sync_buffers": True, "broadcast_buffers": False}, 0, 0),
        ({"broadcast_buffers": None}, 0, 0),
        ({"broadcast_buffers": False}, RANK, RANK),
    ):
        (layer := nn.Linear(2, 2)).register_buffer("mark", rl.tensor(RANK))
        model = DDP(layer, **options)
        assert layer.mark.item() == at_start
        layer.mark.fill_(RANK)
        model(rl.ones(1, 2)).sum().backward()
        assert layer.mark.item() == later


def check_half_precision():
    alone = values(trained(network(0), None))
    for dtype, tolerance in ((rl.float16, 1e-3), (rl.bfloat16, 1e-2)):
        model = trained(DDP(network(), gradient_dtype=dtype), way="compiled")
        assert_close(values(model), alone, atol=tolerance, rtol=0)
        assert not all(map(rl.equal, values(model), alone))
        assert_identical(values(model))


def check_that_top_k_delays_but_loses_nothing():
    alone = network(0)
    loss_of(alone, batch(0)).backward()
    for dtype in (None, rl.float16):
        model, total = DDP(network(), top_k=0.1, gradient_dtype=dtype), 0
        for scale in [float("inf"), 1, *[0] * 24]:  # the overflow must leave no trace
            model.zero_grad()
            (scale * loss_of(model, batch(0, RANK))).backward()
            sent = rl.cat([x.grad.flatten() for x in model.parameters()])
            assert (sent != 0).sum() <= SIZE * 14 and sent.isfinite().all() == (scale < 2)
            total += sent if scale < 2 else 0
        assert_close(total, rl.cat([x.grad.flatten() for x in alone.parameters()]))
    assert_identical(values(trained(DDP(network(), top_k=0.1), way="compiled")))


def check_join():
    model = DDP(network())
    with model.join(divide_by_initial_world_size=False):
        trained(model, steps=1 + 2 * (RANK == 1))
    optimizer = sgd(alone := network(0))
    for x in (batch(0), batch(1, 1), batch(2, 1)):
        optimizer.zero_grad()
        loss_of(alone, x).backward()
        optimizer.step()
    assert_close(values(model), values(alone))
    assert_identical(values(model))
    with raises(RuntimeError, "Rank 0 ran out"), model.join(throw_on_early_termination=True):
        trained(model, steps=RANK)


def check_copies_and_dropped_streams():
    model = DDP(network(), bucket_cap_mb=1e-4)
    next(rl.autograd.gradients(loss_of(model, batch(0, RANK))))
    alone = values(trained(network(0), None))
    for each in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
        assert_close(values(trained(each)), alone)


def check_refusals():
    with raises(RuntimeError, r"rank 0 has weight float32\[2, 2\].*rank 1 has weight .*\[3, 2\]"):
        DDP(nn.Linear(2, 2 + RANK))
    with raises(RuntimeError, "rank 0 has nothing, rank 1 has bias"):
        DDP(nn.Linear(2, 2, bias=RANK > 0))
    with raises(RuntimeError, "top_k=0.5"):
        DDP(network(), top_k=0.5 if RANK else None)
    with raises(ValueError, "top_k=2"):
        DDP(network(), top_k=2)
    with raises(NotImplementedError, "device_mesh"):
        DDP(network(), device_mesh=1)
    with raises(TypeError, "unexpected keyword argument 'broadcast_buffer'"):
        DDP(network(), broadcast_buffer=False)
    with raises(NotImplementedError, "create_graph"):
        loss_of(model := DDP(network()), batch(0)).backward(create_graph=True)
    del model
