"""What each rank checks of `fit`, against `fit` in one process. It writes in the current folder."""

import contextlib
import io
import os
import signal
from pathlib import Path
from unittest import TestCase

import numpy as np
from of_models import DDP, RANK, SIZE, assert_identical, network, values

import rushlight as rl
from rushlight import distributed as dist
from rushlight import nn, train
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from rushlight.utils.data import DataLoader, DistributedSampler, TensorDataset, random_split

X = rl.randn(25, 6, generator=rl.Generator().manual_seed(0))
Y = X[:, :1].sin()
DATA = TensorDataset(X, Y)


class At(train.Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_end(self, run):
        if run.step == self.step and run.rank == run.world_size - 1:
            self.action(run)


class Seeds(train.Callback):
    def __init__(self, drawn):
        self.drawn = drawn

    def on_step_end(self, run):
        self.drawn.append(rl.initial_seed())


def fit(data, model=None, **options):
    model = model or network(0 if options.get("parallel") is False else RANK)
    options = {
        "optimizer": rl.optim.SGD(model.parameters(), lr=0.1, momentum=0.9),
        "loss": F.mse_loss,
        "epochs": 2,
        "valid": DataLoader(DATA, 12),
        "metrics": [F.l1_loss],
        "progress": False,
    } | options
    rl.manual_seed(0)
    rows = rl.fit(model, data, **options).rows
    return values(model), [{k: v for k, v in row.items() if k != "seconds"} for row in rows]


def assert_alike(together, alone):
    assert_close(together, alone, rtol=1e-5, atol=1e-6)
    assert_identical([*together[0], rl.tensor([list(row.values()) for row in together[1]])])


def shuffled(**options):
    return DataLoader(DATA, 12, shuffle=True, **options)  # the last batch has one sample


def check_that_fit_needs_no_process_group():
    dist.destroy_process_group()
    together = fit(shuffled())
    dist.init_process_group()
    assert_alike(together, fit(shuffled(), parallel=False))


def check_workers_wrappers_and_eager_steps():
    alone = fit(shuffled(), parallel=False)
    assert_alike(fit(shuffled(num_workers=1, multiprocessing_context="fork")), alone)
    assert_alike(fit(shuffled(), DDP(network(), bucket_cap_mb=0), compile=False), alone)


def check_other_iterables():
    batches = list(DataLoader(DATA, 5))
    joined = fit(DataLoader(DATA, 5 * SIZE), parallel=False)
    assert_alike(fit(batches, valid=batches), joined)
    own = batches[RANK::SIZE]
    assert_alike(fit(own, valid=own, parallel="presplit"), joined)
    whole = [(X, Y)]
    alone = fit(whole, parallel=False)
    assert_alike(fit(own := whole * (RANK == 1), valid=own, parallel="presplit"), alone)


def check_a_distributed_sampler():
    data, valid = (DataLoader(DATA, 4, sampler=DistributedSampler(DATA)) for _ in range(2))
    _, rows = fit(data, model := network(), valid=valid)
    exact = train.evaluate(model, [(X, Y)], loss=F.mse_loss)["loss"]
    assert_close(rows[-1]["valid_loss"], exact, rtol=1e-6, atol=0)
    assert data.sampler.epoch == 1


def check_a_line_search_and_a_loss_with_parameters():
    def results(**options):
        model, shift = network(0), nn.Parameter(rl.zeros(()))
        optimizer = rl.optim.LBFGS(
            [*model.parameters(), shift], max_iter=2, line_search_fn="strong_wolfe"
        )
        options |= {"optimizer": optimizer, "loss": lambda x, y: F.mse_loss(x + shift, y)}
        found, rows = fit(DataLoader(DATA, 25), model, epochs=1, **options)
        return [*found, shift.detach()], rows

    assert_alike(results(), results(parallel=False))


def check_that_different_runs_are_refused():
    rl.manual_seed(RANK)
    for data in (DataLoader(random_split(DATA, [20, 5])[0]), [(X[RANK:], Y[RANK:])]):
        with TestCase().assertRaisesRegex(RuntimeError, "rank 1 got other data=.*manual_seed"):
            fit(data)
    optimizer = rl.optim.SGD((model := network()).parameters(), lr=1 + RANK)
    with TestCase().assertRaisesRegex(RuntimeError, "other optimizer=.*parallel=False"):
        fit(shuffled(), model, optimizer=optimizer)


def check_one_writer_and_one_voice():
    callbacks = [train.Checkpoint(f"by-{RANK}.pt"), train.CSVLogger(f"by-{RANK}.csv")]
    callbacks.append(train.BestCheckpoint(f"by-{RANK}.best"))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        fit(shuffled(), callbacks=callbacks, progress=True)
    assert sorted(x.name for x in Path().glob("by-*")) == ["by-0.best", "by-0.csv", "by-0.pt"]
    assert printed.getvalue().count("Epoch") == (0 if RANK else 2)


def check_resuming_exactly_after_ctrl_c_on_one_rank():
    class Noisy(TensorDataset):
        def __getitem__(self, at):
            return X[at] + np.random.rand(), Y[at]

    def noisy(*callbacks, **options):
        np.random.seed(0)
        model = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(), network())
        data = DataLoader(Noisy(X, Y), 11, shuffle=True)
        return fit(data, model, callbacks=[train.Checkpoint("noisy.pt"), *callbacks], **options)

    drawn = []
    straight = noisy(Seeds(drawn))
    with TestCase().assertRaises(KeyboardInterrupt):
        noisy(At(4, lambda run: os.kill(os.getpid(), signal.SIGINT)))
    assert rl.load("noisy.pt")["run"]["step"] == 4
    dist.barrier()
    assert_close(noisy(resume=True), straight, rtol=0, atol=0)
    assert_identical(straight[0])
    dist.all_gather_object(everyones := [None] * SIZE, drawn[0])
    assert len(set(everyones)) == SIZE


def check_resuming_with_another_number_of_ranks():
    straight = fit(shuffled(), parallel=False)
    for before, after in ((False, "split"), ("split", False)):
        path = f"{before}-{0 if before else RANK}.pt"
        stop = At(4, lambda run: run.stop())
        fit(shuffled(), callbacks=[train.Checkpoint(path), stop], parallel=before)
        assert_alike(fit(shuffled(), resume=path, parallel=after), straight)
    batches, stop = list(DataLoader(DATA, 2)), At(1, lambda run: run.stop())
    fit(batches, callbacks=[train.Checkpoint("dealt.pt"), stop])
    steps = []
    count = At(1 + len(batches), lambda run: steps.append(run.batch))
    fit(batches, resume="dealt.pt", parallel=False, epochs=1, callbacks=[count])
    assert steps == [len(batches)]  # the epoch started again
