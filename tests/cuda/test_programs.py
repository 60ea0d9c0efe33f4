"""Programs on a GPU: graphs that are replayed with new data, and checks that stop them."""

import copy

import pytest
from cuda import simulated_cupy
from cuda.machine import IS_REAL

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import nn

both_ways = pytest.mark.parametrize(
    "wrap", [lambda step: step, rl.compile], ids=["eager", "compiled"]
)


def trainer(model, optimizer):
    def step(x, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def test_a_graph_follows_new_batches_rates_and_random_numbers():
    rl.manual_seed(0)
    here = nn.Sequential(nn.Linear(7, 16), nn.LayerNorm(16), nn.Dropout(), nn.Linear(16, 5))
    data, labels = rl.randn(99, 7), rl.randint(5, (99,))

    def train(device):
        rl.manual_seed(1)
        model = copy.deepcopy(here).to(device)
        optimizer = rl.optim.AdamW(model.parameters(), 0.01)
        step, losses = rl.compile(trainer(model, optimizer)), []
        x, y = data.to(device), labels.to(device)
        for start in range(0, 54, 3):  # most of these batches lie at odd addresses
            optimizer.param_groups[0]["lr"] *= 0.9
            losses.append(step(x[start : start + 8], y[start : start + 8]))
            if start == 36:
                rl.cuda.empty_cache()
        return rl.stack(losses).cpu(), model.cpu().state_dict()

    before = simulated_cupy.counts["graphs"]
    rl.testing.assert_close(train("cuda"), train("cpu"), rtol=1e-4, atol=1e-4)
    assert IS_REAL or simulated_cupy.counts["graphs"] > before + 4


def test_results_of_earlier_replays_keep_their_values():
    weight = rl.eye(4, device="cuda")

    @rl.compile
    def power(x):
        for _ in range(9):
            x = x @ weight
        return x

    results = [power(rl.full((4, 4), float(value), device="cuda")) for value in range(8)]
    assert [each.mean().item() for each in results] == list(range(8))


@both_ways
def test_a_bad_label_stops_the_step_and_leaves_the_gpu_usable(wrap):
    model = nn.Linear(4, 3).cuda()
    step = wrap(trainer(model, rl.optim.Adam(model.parameters())))
    x, labels = rl.randn(600, 4, device="cuda"), rl.randint(3, (600,), device="cuda")
    for _ in range(6):
        step(x, labels)
    before = copy.deepcopy(model.state_dict())
    labels[555] = 41
    with pytest.raises(IndexError, match="41"):
        step(x, labels)
    rl.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    step(x, labels % 3)
    assert not rl.equal(model.weight, before["weight"])


def test_writes_before_a_failed_check_happen_and_later_results_refuse_to_be_read():
    x, results = rl.zeros(4, device="cuda"), []

    @rl.compile
    def fail(index):
        x.add_(1)
        results.append(x[index].sort().values.exp())
        x.add_(1)

    with pytest.raises(IndexError, match="9"):
        fail(rl.full((99,), 9, device="cuda"))
    assert x.tolist() == [1] * 4
    with pytest.raises(RuntimeError, match="no value"):
        results[0].cpu()


@both_ways
@pytest.mark.parametrize("layer", [nn.GRU, nn.LSTM])
def test_recurrent_layers_match_the_cpu_on_every_replay(wrap, layer):
    here = layer(5, 6, bidirectional=True)
    there = copy.deepcopy(here).cuda()

    @wrap
    def run(model, x):
        out = model(x)[0]
        return out, *rl.autograd.grad(out.square().sum(), list(model.parameters()))

    for _ in range(5):
        x = rl.randn(7, 3, 5)
        rl.testing.assert_close(run(there, x.cuda()), run(here, x), check_device=False)


def kinds_of_steps(function, *shapes):
    compiled = rl.compile(function)
    compiled(*[rl.ones(shape, device="cuda") for shape in shapes])
    return [type(step).__name__ for step in compiled._replayer.history[0].program.steps]


def test_norms_and_softmax_take_one_launch():
    assert kinds_of_steps(lambda x: x.softmax(-1), (6, 70, 40)) == ["RowByRow"]
    assert kinds_of_steps(
        lambda x, y: F.gelu(F.layer_norm(x + y, (40,))), (6, 70, 40), (70, 40)
    ) == ["RowByRow"]


@pytest.mark.skipif(IS_REAL, reason="it counts the simulator's launches")
def test_an_optimizer_updates_many_parameters_in_a_few_launches():
    parameters = [nn.Parameter(rl.ones(4 * size, device="cuda")) for size in range(1, 17)]
    for each in parameters:
        each.grad = rl.ones_like(each)
    step = rl.compile(rl.optim.Adam(parameters, 0.5).step)
    step()
    rl.cuda.synchronize()
    before = simulated_cupy.counts["launches"]
    step()
    rl.cuda.synchronize()
    assert simulated_cupy.counts["launches"] - before == 4
    assert rl.cat(parameters).abs().max().item() < 1e-6


def test_the_profiler_names_a_gpus_work():
    x = rl.ones(8, 8, device="cuda")
    with rl.profiler.profile() as profile:
        (x @ x).softmax(1).cummax(0)
    assert {"matmul", "softmax"} <= {event.name for event in profile.events()}


@pytest.mark.filterwarnings("error")
def test_the_profiler_can_watch_the_gpu_alone():
    here, there = rl.ones(8), rl.ones(8, device="cuda")
    with rl.profiler.profile(activities=[rl.profiler.ProfilerActivity.CUDA]) as profile:
        here.sin(), there.exp()
    (event,) = profile.events()
    assert event.name == "exp" and event.device_time_total > 0
    assert "CUDA total" in profile.key_averages().table(sort_by="self_cuda_time_total")


def test_the_gradient_scaler_skips_a_step_that_overflows():
    model = nn.Linear(4, 4).cuda()
    optimizer, scaler = rl.optim.SGD(model.parameters(), 1), rl.GradScaler(init_scale=2.0**17)
    changed = []
    for _ in range(4):
        before = model.weight.clone()
        optimizer.zero_grad()
        with rl.autocast("cuda"):
            loss = model(rl.ones(1, 4, device="cuda")).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        changed.append(not rl.equal(before, model.weight))
    assert changed == [False, False, True, True]


def test_a_product_after_a_failed_check_leaves_its_target_alone():
    x, out = rl.ones(4, 4, device="cuda"), rl.zeros(4, 4, device="cuda")
    multiply = rl.compile(lambda index: rl.mm(x[index], x, out=out))
    with pytest.raises(IndexError, match="9"):
        multiply(rl.full((4,), 9, device="cuda"))
    assert not out.cpu().any()


def test_a_backward_pass_repeats_no_check():
    model = nn.Sequential(nn.Embedding(9, 4), nn.Flatten(), nn.Linear(12, 5)).cuda()
    step = rl.compile(trainer(model, rl.optim.SGD(model.parameters(), 0.1)))
    tokens, labels = rl.randint(9, (6, 3), device="cuda"), rl.randint(5, (6,), device="cuda")
    step(tokens, labels)
    steps = step._replayer.history[0].program.steps
    assert sum(len(each.checks) for each in steps) == 2
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(IndexError, match="embedding"):
        step(tokens + 9, labels)
    rl.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    "second",
    [
        lambda x, index: x[:2][index[:2]],
        lambda x, index: x[index],
        lambda x, index: x[index[1:]],
        lambda x, index: x[index[::2]],
        lambda x, index: x[index.mul_(2)[:2]],
    ],
)
def test_other_indices_or_bounds_are_checked_again(second):
    x, index = rl.ones(4, device="cuda"), rl.tensor([1, 3, 8], device="cuda")
    with pytest.raises(IndexError):
        rl.compile(lambda: (x[index[:2]], second(x, index)))()
