"""What each rank checks of the collectives."""

import os
from datetime import timedelta
from unittest import TestCase

import rushlight as rl
from rushlight import distributed as dist
from rushlight.distributed import ReduceOp

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
RANKS = range(SIZE)
raises = TestCase().assertRaisesRegex


def of(rank, dtype=rl.float32):
    return rl.tensor([[rank + 1, 2, 3 - rank], [rank % 2, 1, 0]]).to(dtype)


def check_the_environment_and_the_group():
    assert os.environ["LOCAL_RANK"] == str(RANK)
    assert rl.get_num_threads() <= max(1, os.cpu_count() // SIZE)
    with raises(ValueError, "init_process_group"):
        dist.get_rank()
    with raises(RuntimeError, f"of 9 ranks, but to MPI it is rank {RANK} of {SIZE}"):
        dist.init_process_group(world_size=9)
    with raises(ValueError, "backend='ucc'"):
        dist.init_process_group("ucc")
    dist.init_process_group("nccl")
    dist.destroy_process_group()
    assert not dist.is_initialized()
    dist.init_process_group("gloo", rank=RANK, world_size=SIZE)
    assert (dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (RANK, SIZE, "gloo")
    assert dist.group.WORLD.size() == SIZE


def check_reductions():
    ways = {ReduceOp.SUM: rl.sum, ReduceOp.PRODUCT: rl.prod, ReduceOp.MIN: rl.amin}
    ways |= {ReduceOp.MAX: rl.amax}
    for op, reference in ways.items():
        for dtype in (rl.float32, rl.float16, rl.bfloat16, rl.int64, rl.bool):
            dist.all_reduce(x := of(RANK, dtype), op)
            expected = reference(rl.stack([of(each, dtype).float() for each in RANKS]), 0)
            assert x.tolist() == expected.to(dtype).tolist(), (op, dtype)
    dist.all_reduce(mean := rl.tensor(float(RANK), requires_grad=True), ReduceOp.AVG)
    dist.all_reduce(bits := rl.tensor(1 << RANK), ReduceOp.BOR)
    dist.all_reduce(rl.empty(0))
    assert (mean.item(), bits.item()) == ((SIZE - 1) / 2, 2**SIZE - 1)
    dist.reduce(x := of(RANK), dst=1)
    assert x.equal(sum(map(of, RANKS)) if RANK == 1 else of(RANK))
    dist.reduce_scatter_tensor(part := rl.zeros(2), rl.arange(2.0 * SIZE))
    assert part.tolist() == [SIZE * 2 * RANK, SIZE * (2 * RANK + 1)]


def check_that_layouts_may_differ():
    x = of(RANK).T.contiguous().T if RANK else of(RANK)
    dist.all_reduce(x)
    assert x.equal(sum(map(of, RANKS)))
    dist.broadcast((x := of(RANK))[:, 0], src=1)
    assert x[:, 0].equal(of(1)[:, 0]) and x[:, 1:].equal(of(RANK)[:, 1:])


def check_gathering_and_scattering():
    everyones = rl.stack(list(map(of, RANKS)))
    dist.all_gather(parts := [rl.zeros(2, 3) for _ in RANKS], of(RANK))
    dist.all_gather_into_tensor(whole := rl.zeros(SIZE, 2, 3), of(RANK))
    assert rl.stack(parts).equal(everyones) and whole.equal(everyones)
    dist.gather(of(RANK), parts := [rl.zeros(2, 3) for _ in RANKS] if RANK == 1 else None, dst=1)
    assert RANK != 1 or rl.stack(parts).equal(everyones)
    dist.scatter(x := rl.zeros(2, 3), parts, src=1)
    assert x.equal(of(RANK))


def check_objects():
    dist.all_gather_object(found := [None] * SIZE, {"x": of(RANK)})
    assert all(each["x"].equal(of(rank)) for rank, each in enumerate(found))
    dist.broadcast_object_list(words := [RANK, "a" * RANK], src=1)
    dist.gather_object(RANK, ranks := None if RANK else [None] * SIZE)
    dist.scatter_object_list(own := [None], ranks)
    assert (words, own) == ([1, "a"], [RANK])


def check_async_op():
    x, y, z = of(RANK), of(RANK), of(RANK)
    first, second = dist.all_reduce(x, async_op=True), dist.broadcast(y, 1, async_op=True)
    assert second.wait() and first.is_completed()
    dist.all_reduce(z, async_op=True)
    dist.barrier()
    assert x.equal(sum(map(of, RANKS))) and y.equal(of(1)) and z.equal(x)


def check_subgroups():
    members = [SIZE - 1] if SIZE == 2 else [1, 3]
    group = dist.new_group(members)
    dist.all_reduce(x := of(RANK), group=group)
    dist.broadcast(y := of(RANK), members[-1], group)
    if RANK in members:
        assert x.equal(sum(map(of, members))) and y.equal(of(members[-1]))
        assert dist.get_rank(group) == members.index(RANK)
    else:
        assert x.equal(of(RANK)) and dist.get_rank(group) == -1


def check_that_compiled_collectives_keep_their_place():
    def step(x):
        big = (x * 2).exp()
        dist.all_reduce(big)  # nobody reads it
        dist.broadcast(small := of(RANK) + 1, 1)  # it could run first
        work = dist.all_reduce(total := x + RANK, async_op=True)
        other = x.sin()
        work.wait()
        return total.sum() + small.sum() + other.sum()

    compiled, x = rl.compile(step), rl.zeros(512, 512)
    for turn in range(4):  # an eager rank meets a compiled one
        value = (compiled if (turn + RANK) % 2 or turn > 1 else step)(x)
        assert value.item() == 512 * 512 * sum(RANKS) + (of(1) + 1).sum().item()
    assert compiled._replayer.compilations == 1


def check_that_ranks_out_of_step_are_told():
    with raises(dist.DistError, r"rank 0 is in all_reduce \(2 x float32, SUM\); rank 1 .*\(3 x"):
        dist.all_reduce(rl.ones(3 if RANK else 2))
    with raises(dist.DistError, "rank 0 is in barrier.*rank 1 is in all_gather_object"):
        dist.all_gather_object([None] * SIZE, 0) if RANK else dist.barrier()
    dist.barrier(timeout=timedelta(minutes=5))


def check_bad_arguments():
    with raises(TypeError, "needs a Tensor"):
        dist.all_reduce(1.0)
    with raises(TypeError, "has no ReduceOp.AVG"):
        dist.all_reduce(rl.tensor(1), ReduceOp.AVG)
    with raises(ValueError, "src=7"):
        dist.broadcast(of(0), 7)
    for collective in (dist.gather, dist.scatter, dist.gather_object):
        with raises(ValueError, f"only rank {(RANK + 1) % SIZE} takes a list"):
            collective(of(0), [of(0)] * SIZE, (RANK + 1) % SIZE)
    with raises(ValueError, f"list of {SIZE} tensors"):
        dist.all_gather([of(0)], of(0))
    with raises(ValueError, "must be alike"):
        dist.all_gather([rl.ones(1)] * SIZE, of(0))
