"""Moving tensors, choosing devices, and what users are told when that goes wrong."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
from cuda import simulated_cupy
from cuda.machine import simulated_only

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import nn
from rushlight._engine.core import extras

GPU = rl.device("cuda:0")


def close(found, expected, **tolerances):
    assert found.device == GPU
    rl.testing.assert_close(found.cpu(), expected, **tolerances)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.permute(2, 0, 3, 1),
        lambda x: x[1:, ::2, :, 1],
        lambda x: x[0, 0].expand(3, 4, 5),
        lambda x: x[:0],
        lambda x: x[1, 2, 3, 4],
        lambda x: F.conv2d(x, rl.ones(6, 3, 1, 1)),
    ],
)
def test_a_move_keeps_values_and_strides_as_a_clone_does(view):
    x = view(rl.randn(2, 3, 4, 5))
    there = x.cuda()
    assert (there.device, there.is_cuda, there.stride()) == (GPU, True, x.clone().stride())
    assert rl.equal(there.cpu(), x) and there.tolist() == x.tolist()
    assert there.cuda() is there and there.to("cuda:0") is there
    close(there.contiguous().view(-1), x.reshape(-1))


@pytest.mark.parametrize("wrap", [lambda function: function, rl.compile])
def test_gradients_return_to_the_device_of_their_tensor(wrap):
    x, scale = rl.randn(3, requires_grad=True), rl.tensor(2.0, requires_grad=True)
    wrap(lambda: (((x + 1).cuda() * scale).square().cpu() * 3).sum().backward())()
    rl.testing.assert_close(x.grad, 24 * (x.detach() + 1))
    rl.testing.assert_close(scale.grad, 12 * (x.detach() + 1).square().sum())


def test_transforms_see_through_a_move():
    x = rl.randn(4, 3)
    rl.testing.assert_close(rl.vmap(rl.func.grad(lambda row: row.cuda().sin().sum()))(x), x.cos())
    close(rl.func.jacrev(rl.sin)(x[0].cuda()), x[0].cos().diag())
    drawn = rl.vmap(lambda row: F.dropout(row), randomness="different")(rl.ones(2, 64).cuda())
    assert not rl.equal(*drawn)


@pytest.mark.parametrize(
    "mix",
    [
        lambda here, there: here + there,
        lambda here, there: there @ here,
        lambda here, there: rl.cat([there, here]),
        lambda here, there: here.add_(there),
        lambda here, there: here[0].add_(there[0]),
        lambda here, there: here[there.long()],
        lambda here, there: rl.neg(there, out=here),
        lambda here, there: rl.compile(rl.mul)(here, there),
        lambda here, there: setattr(there.requires_grad_(), "grad", here),
    ],
)
def test_mixed_devices_are_refused_by_name(mix):
    here, there = rl.zeros(3), rl.zeros(3, device="cuda")
    for _ in range(2):  # the second time, there is a plan
        with pytest.raises(RuntimeError, match=r"cpu.*cuda:0|cuda:0.*cpu"):
            mix(here, there)


def test_what_pytorch_lets_cross_does():
    x, there = rl.arange(4.0), rl.arange(4.0, device="cuda")
    close(there * rl.tensor(2.0), x * 2)
    close(there[rl.tensor([3, 0])], x[[3, 0]])
    close(there[x > 1], x[2:])
    close(rl.empty(2, 4, device="cuda").copy_(x.double()), x.expand(2, 4))
    assert rl.equal(rl.empty(4).copy_(there), x)
    there[1:3] = rl.tensor([7.0, 8.0])
    assert there.tolist() == [0, 7, 8, 3]


@pytest.mark.parametrize(
    "make",
    [
        lambda **where: rl.ones(2, 3, **where),
        lambda **where: rl.eye(3, **where),
        lambda **where: rl.arange(1, 9, 2, **where),
        lambda **where: rl.linspace(0, 1, 5, **where),
        lambda **where: rl.tensor([[1, 2]], **where),
        lambda **where: rl.as_tensor(np.ones(3), **where),
        lambda **where: rl.rand(5, 7, **where),
        lambda **where: rl.randn(33, **where),
        lambda **where: rl.randint(9, (20,), **where),
        lambda **where: rl.randperm(9, **where),
        lambda **where: rl.normal(1.0, 2.0, (4,), **where),
        lambda **where: rl.full((9,), 0.5, **where).bernoulli(),
        lambda **where: rl.empty(9, **where).exponential_(),
        lambda **where: rl.ones(2, 9, **where).multinomial(3),
        lambda **where: F.dropout(rl.ones(50, **where)),
        lambda **where: nn.Linear(3, 4, **where).weight.detach(),
        lambda **where: rl.distributions.Beta(rl.ones(3, **where), 2.0).sample(),
        lambda **where: rl.distributions.Normal(rl.ones(3, **where), 2.0).rsample((2,)),
        lambda **where: rl.distributions.Categorical(rl.ones(3, **where)).sample((9,)),
    ],
)
def test_new_tensors_are_the_same_on_every_device(make):
    def seeded(**where):
        rl.manual_seed(3)
        return make(**where)

    close(seeded(device="cuda"), seeded())
    with rl.device("cuda"):
        by_default, named = seeded(), seeded(device="cpu")
    close(by_default, named)


def test_the_default_device_leaves_existing_tensors_and_loaders_alone():
    x = rl.arange(6.0).view(3, 2)
    rl.set_default_device("cuda")
    try:
        assert rl.get_default_device() == rl.zeros(1).device == GPU
        results = [x.flip(0), x.tril(), rl.ones_like(x), x.new_tensor([1]), rl.FloatTensor(2)]
        results += next(iter(rl.utils.data.DataLoader([(1, 2.0)] * 4, 2, shuffle=True)))
    finally:
        rl.set_default_device(None)
    assert not any(each.is_cuda for each in [*results, rl.zeros(1)])


def test_a_module_moves_with_its_gradients_buffers_and_lazy_layers():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.LazyLinear(2))
    model[0](rl.randn(5, 3)).sum().backward()
    optimizer = rl.optim.Adam(model.parameters())
    model.cuda()(rl.randn(5, 3, device="cuda")).sum().backward()
    optimizer.step()
    assert all(each.is_cuda for each in model.state_dict().values())
    assert not any(each.is_cuda or each.grad.is_cuda for each in model.cpu().parameters())


def test_an_early_move_reaches_what_configure_makes():
    class Scale(nn.LazyModule):
        def configure(self, x):
            self.weight, self.shift = nn.Parameter(rl.ones(x.shape)), nn.Buffer(rl.ones(x.shape))

        def forward(self, x):
            return x * self.weight + self.shift

    assert Scale().cuda()(rl.ones(2, device="cuda")).tolist() == [2, 2]


def test_copies_and_files_keep_the_device_and_what_is_shared():
    x = rl.arange(6.0, device="cuda")
    rl.save([x, x[2:]], file := io.BytesIO())

    def load(**options):
        return rl.load(io.BytesIO(file.getvalue()), **options)

    for whole, part in (load(), copy.deepcopy([x, x[2:]])):
        part.zero_()
        close(whole, rl.tensor([0.0, 1, 0, 0, 0, 0]))
    close(pickle.loads(pickle.dumps(x)), rl.arange(6.0))
    assert rl.equal(load(map_location="cpu")[1], rl.arange(2.0, 6))
    close(x.clone().resize_(9)[:6], rl.arange(6.0))


@pytest.mark.parametrize(
    ("name", "is_zip", "mmap"),
    [("a.pt", True, True), ("a.pt", False, False), ("a.safetensors", True, True)],
)
def test_every_format_loads_onto_the_gpu(tmp_path, name, is_zip, mmap):
    x, path = rl.arange(6.0, device="cuda"), tmp_path / name
    rl.save({"x": x}, path, _use_new_zipfile_serialization=is_zip)
    for where in ("cuda", lambda storage, _: storage.cuda(0)):
        close(rl.load(path, where, mmap=mmap)["x"], rl.arange(6.0))


def test_values_are_read_but_not_shared_with_numpy():
    x = rl.tensor([1.5], device="cuda")
    assert (x.item(), repr(x), x.type()) == (
        1.5,
        "tensor([1.5000], device='cuda:0')",
        "rushlight.cuda.FloatTensor",
    )
    assert x.numpy(force=True) == 1.5 and rl.ones(1).type(rl.cuda.LongTensor).is_cuda
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        x.numpy()


@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16])
def test_dlpack_shares_memory(dtype):
    x = rl.zeros(2, 3, dtype=dtype, device="cuda").t()
    twin = rl.from_dlpack(x)
    rl.compile(lambda: twin[1].add_(2))()
    assert x.__dlpack_device__() == (2, 0) and twin.stride() == x.stride()
    close(x, rl.tensor([[0, 0], [2, 2], [0, 0]], dtype=dtype))


def test_an_upload_from_pinned_memory_survives_its_source():
    (batch,) = next(iter(rl.utils.data.DataLoader([(1.0,), (2.0,)], 2, pin_memory=True)))
    assert batch.is_pinned() and not rl.ones(1).is_pinned()
    waited = batch.cuda()
    batch += 1
    started = batch.to("cuda", non_blocking=True)
    del batch
    assert (waited.tolist(), started.tolist()) == ([1, 2], [2, 3])


def test_memory_is_counted_and_running_out_leaves_the_gpu_usable():
    rl.cuda.reset_peak_memory_stats()
    before = rl.cuda.memory_allocated()
    x = rl.empty(1 << 18, device="cuda")
    assert rl.cuda.memory_reserved() >= rl.cuda.memory_allocated() == before + (1 << 20)
    del x
    assert rl.cuda.max_memory_allocated() > rl.cuda.memory_allocated() == before
    with pytest.raises(rl.cuda.OutOfMemoryError, match="4,398,046,511,104 bytes on cuda:0"):
        rl.empty(1 << 40, device="cuda")
    rl.cuda.empty_cache()
    assert rl.ones(3, device="cuda").sum().item() == 3


def test_events_time_the_work_between_them():
    start, end = (rl.cuda.Event(enable_timing=True) for _ in range(2))
    with pytest.raises(ValueError, match="record"):
        start.elapsed_time(end)
    start.record()
    rl.ones(1000, device="cuda")
    end.record()
    assert start.elapsed_time(end) > 0 and end.query()


def test_the_gpu_is_described():
    assert rl.accelerator.current_accelerator() == rl.device("cuda")
    assert rl.cuda.get_device_capability() >= (7, 5) and rl.cuda.get_device_name()
    assert rl.cuda.get_device_properties(0).total_memory == rl.cuda.mem_get_info()[1]
    with pytest.raises(RuntimeError, match=r"'cuda:99' is not available: this machine has"):
        rl.zeros(1, device="cuda:99")


@simulated_only
def test_two_gpus_keep_apart():
    first = rl.ones(3, device="cuda")
    with rl.cuda.device(1):
        second = rl.compile(lambda: (first * 2).cuda() + rl.ones(3, device="cuda"))()
    assert (second.device.index, rl.cuda.current_device(), second.tolist()) == (1, 0, [3] * 3)
    with pytest.raises(RuntimeError, match=r"cuda:1.*cuda:0"):
        first + second


@simulated_only
def test_work_without_checks_waits_for_nothing():
    x, before = rl.ones(8, 8, device="cuda"), simulated_cupy.counts["waits"]
    rl.ones(8).cuda().add(x @ x).softmax(1)
    assert simulated_cupy.counts["waits"] == before


def test_autocast_follows_the_rules_for_a_gpu():
    x, here = rl.randn(4, 8, device="cuda"), rl.randn(4, 8)
    with rl.autocast("cuda"):
        y = x @ x.t()
        kept = [y, y.relu(), y * 2]
        raised = [
            y.softmax(1),
            y.sum(),
            y.exp(),
            y**2,
            F.layer_norm(y, (4,)),
            y.norm(),
            y.cumsum(0),
        ]
        raised += [F.mse_loss(y, y), here @ here.t()]
    assert {each.dtype for each in kept} == {rl.float16}
    assert [each.dtype for each in raised] == [rl.float32] * len(raised)
    with rl.autocast("cpu"):
        assert (x @ x.t()).dtype is rl.float32


_WITHOUT = """
import sys, types
class Refusal(RuntimeError): pass
def refuse(): raise Refusal("cudaErrorInsufficientDriver")
runtime = types.SimpleNamespace(CUDARuntimeError=Refusal, getDeviceCount=refuse)
sys.modules["cupy"] = {}
import rushlight as rl
assert not rl.cuda.is_available()
rl.ones(1).cuda()
"""


@pytest.mark.parametrize(
    ("cupy", "advice"),
    [
        ("None", extras.advice("cuda") + "\n"),
        (
            "types.SimpleNamespace(cuda=types.SimpleNamespace(runtime=runtime), __spec__=1)",
            "driver",
        ),
    ],
)
def test_a_missing_extra_or_driver_is_named(cupy, advice):
    done = subprocess.run(
        [sys.executable, "-c", _WITHOUT.format(cupy)], capture_output=True, text=True
    )
    assert advice in done.stderr.splitlines(keepends=True)[-1] and "UnavailableError" in done.stderr


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_told_that_it_cannot_use_the_gpu():
    rows = list(rl.ones(2, 3, device="cuda"))
    with pytest.raises(RuntimeError, match="forked after CUDA had started"):
        next(iter(rl.utils.data.DataLoader(rows, 2, num_workers=1, multiprocessing_context="fork")))


def test_subnormal_numbers_are_sorted():
    x = rl.randperm(80).sub(40) * 2.0**-140
    assert x.cuda().argsort().tolist() == x.double().argsort().tolist()
