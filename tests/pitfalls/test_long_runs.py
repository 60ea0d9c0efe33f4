"""Workers, checkpoints and graphs in runs that go on for a long time."""

import gc
import io
import random
import sys
import weakref

import numpy as np
import pytest
from pitfalls.checks import both_ways, noise

import rushlight as rl
from rushlight import nn
from rushlight.utils.data import DataLoader, Dataset


class Augmented(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        product = rl.ones(300, 300) @ rl.ones(300, 300)
        draws = random.random(), np.random.rand(), rl.rand((), dtype=rl.float64).item()
        return product.mean(), rl.tensor(draws, dtype=rl.float64)


def test_workers_compute_after_a_fork_and_never_repeat_a_draw():
    Augmented()[0]  # the parent's pool is running when it forks
    loader = DataLoader(Augmented(), num_workers=2, timeout=600)
    means, draws = zip(*loader, *loader, strict=True)
    assert rl.cat(means).tolist() == [300] * 12
    assert all(len(set(column)) == 12 for column in rl.cat(draws).T.tolist())


@both_ways
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(wrap):
    def run(steps, checkpoint=None):
        model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.3))
        optimizer = rl.optim.AdamW(model.parameters(), amsgrad=True)
        schedule = rl.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=12)
        parts = model, optimizer, schedule
        if checkpoint:
            *states, generator = rl.load(io.BytesIO(checkpoint))
            rl.set_rng_state(generator)
            for part, state in zip(parts, states, strict=True):
                part.load_state_dict(state)

        @wrap
        def step():
            optimizer.zero_grad()
            model(rl.randn(5, 4)).sigmoid().sum().backward()
            optimizer.step()
            schedule.step()

        for _ in range(steps):
            step()
        rl.save([*[part.state_dict() for part in parts], rl.get_rng_state()], file := io.BytesIO())
        return file.getvalue(), [each.tolist() for each in model.state_dict().values()]

    start, _ = run(1)
    assert run(5, run(3, start)[0])[1] == run(8, start)[1]


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])
def test_no_part_of_a_checkpoint_loads(tmp_path, name):
    path = tmp_path / name
    rl.save(nn.Linear(20, 20).state_dict(), path)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(Exception, match=name):
            rl.load(path)


@both_ways
def test_a_kept_loss_does_not_keep_its_batch(wrap):
    model = nn.Sequential(nn.Linear(6, 6), nn.Sigmoid(), nn.Linear(6, 1))
    forward, batch = wrap(lambda x: model(x).exp().sum()), noise(4, 6)
    alive = weakref.ref(batch)
    gc.disable()
    try:
        loss = forward(rl.from_numpy(batch))
        del batch
        assert alive() is not None
        loss.backward()
        assert alive() is None
    finally:
        gc.enable()


def test_a_graph_deeper_than_the_stack_is_walked_and_freed():
    depth = 20 * sys.getrecursionlimit()
    total = x = rl.ones(1, requires_grad=True)
    for _ in range(depth):
        total = total + x
    total.backward(retain_graph=True)
    del total
    assert x.grad.item() == depth + 1
