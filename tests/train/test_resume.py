"""A run that was stopped, interrupted or killed goes on as if it had been left alone."""

import signal
import subprocess
import sys

import pytest
import torch
from train import resumable
from train.resumable import STEPS, At, Noisy, fit

import rushlight as rl
from rushlight import train
from rushlight.utils.data import DataLoader


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "run.pt"


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("alone") / "run.pt")


def ctrl_c(run=None):
    signal.raise_signal(signal.SIGINT)


def test_a_run_killed_twice_ends_with_the_same_bits(path, left_alone):
    for killed_at, saved_at in [(8, 6), (11, 10)]:  # within an epoch, and between two
        done = subprocess.run([sys.executable, resumable.__file__, path, str(killed_at)])
        assert done.returncode == -signal.SIGKILL
        assert rl.load(path)["run"]["step"] == saved_at
    assert fit(path, seed=1) == left_alone


@pytest.mark.parametrize("loader", resumable.LOADERS)
def test_data_order_and_noise_are_restored(tmp_path, path, loader):
    for step in (2, 4, STEPS, STEPS + 3):
        fit(path, At(step, train.Run.stop), loader=loader, seed=step - 2)
        assert rl.load(path)["run"]["step"] == step
    assert fit(path, loader=loader, seed=9) == fit(tmp_path / "alone.pt", loader=loader)


def test_ctrl_c_within_a_step_waits_for_its_end(path, left_alone):
    class Impatient(train.Callback):
        def on_gradients(self, run):
            if run.step == 6:
                ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        fit(path, Impatient())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert rl.load(path)["run"]["step"] == 7
    assert fit(path, seed=1) == left_alone


def test_ctrl_c_during_validation(path, left_alone):
    class Interrupting(Noisy):
        def __getitem__(self, index):
            if index == 9:
                ctrl_c()
            return super().__getitem__(index)

    with pytest.raises(KeyboardInterrupt):
        fit(path, valid=DataLoader(Interrupting(), 4))
    assert rl.load(path)["run"]["step"] == STEPS
    assert fit(path, seed=1) == left_alone


def test_a_second_ctrl_c_leaves_the_last_sound_checkpoint(path, left_alone):
    with pytest.raises(KeyboardInterrupt):
        fit(path, At(7, lambda run: (ctrl_c(), ctrl_c())))
    assert rl.load(path)["run"]["step"] == STEPS
    assert fit(path, seed=1) == left_alone


def test_a_finished_run_takes_no_more_steps(path, left_alone):
    assert fit(path, every_epochs=2) == left_alone == fit(path, seed=1)


def test_early_stopping_is_resumed(tmp_path, path):
    def stopper():
        return train.EarlyStopping(1, min_delta=100)

    alone = fit(tmp_path / "alone.pt", stopper())
    fit(path, stopper(), At(7, train.Run.stop))
    assert len(alone[1]) == 2
    assert fit(path, stopper(), seed=1) == alone == fit(path, stopper(), seed=2)
    with pytest.warns(UserWarning, match="EarlyStopping callback that this one lacks"):
        assert len(fit(path)[1]) == 3


def test_lazy_layers_are_resumed(tmp_path, path):
    def weights(path, *callbacks, seed=0):
        rl.manual_seed(seed)
        model, data = rl.nn.LazyLinear(2), [(rl.ones(4, 3), rl.ones(4, 2))] * 3
        optimizer, loss = rl.optim.Adam(model.parameters()), rl.nn.MSELoss()
        callbacks = [train.Checkpoint(path), *callbacks]
        rl.fit(model, data, optimizer=optimizer, loss=loss, callbacks=callbacks, resume=True)
        return model.weight.tolist()

    weights(path, At(2, train.Run.stop))
    assert weights(path, seed=1) == weights(tmp_path / "alone.pt")


def test_pytorch_reads_the_checkpoint(path):
    fit(path, At(2, train.Run.stop), extra={"note": "mine"})
    saved = torch.load(path)
    assert saved["note"] == "mine" and saved["state_dict"]["0.weight"].shape == (8, 3)


def test_other_loaders_are_refused(path, monkeypatch):
    fit(path, At(3, train.Run.stop))
    with pytest.raises(ValueError, match="same loaders"):
        fit(path, loader="own generator")
    monkeypatch.setattr(Noisy, "__len__", lambda self: 8)
    with pytest.raises(ValueError, match="3 batches into an epoch"):
        fit(path)


def test_bare_weights_are_refused(tmp_path):
    rl.save({"weight": rl.ones(1)}, tmp_path / "weights.pt")
    with pytest.raises(ValueError, match="Checkpoint did not write it"):
        fit(tmp_path / "weights.pt")


def fit_a_line(path, *callbacks, epochs=2, cycle=6):
    model = rl.nn.Linear(1, 1)
    optimizer = rl.optim.SGD(model.parameters(), momentum=0.9)
    schedule = train.Schedule(rl.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, cycle))
    data, loss = [(rl.ones(2, 1), rl.ones(2, 1))] * 3, rl.nn.MSELoss()
    callbacks = [train.Checkpoint(path), schedule, *callbacks]
    rl.fit(
        model, data, optimizer=optimizer, loss=loss, epochs=epochs, callbacks=callbacks, resume=True
    )


def test_a_run_says_where_it_was_saved_and_where_it_goes_on(path, capsys):
    with pytest.raises(KeyboardInterrupt) as interrupt:
        fit_a_line(path, At(4, ctrl_c))
    assert interrupt.value.__notes__ == [f"The run is saved in {path}, after step 4."]
    assert capsys.readouterr().out.startswith("Epoch 1/2")
    fit_a_line(path)
    assert capsys.readouterr().out.startswith("Resuming in epoch 2, after step 4.\nEpoch 2/2")
    fit_a_line(path)
    assert capsys.readouterr().out == "Nothing to train: the saved run has finished epoch 2.\n"


def test_a_run_that_could_not_be_saved_does_not_claim_to_be(path):
    def spoil(run):
        run.model.weight.data.fill_(float("nan"))
        ctrl_c()

    with pytest.warns(UserWarning, match="NaN"), pytest.raises(KeyboardInterrupt) as interrupt:
        fit_a_line(path, At(4, spoil))
    assert not hasattr(interrupt.value, "__notes__")


@pytest.mark.parametrize("epochs", [1, 3])
def test_a_cycle_of_another_length_is_refused_before_any_step(path, epochs):
    fit_a_line(path, At(2, train.Run.stop))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"a cycle of 6 steps, but this one has {3 * epochs}"):
        fit_a_line(path, epochs=epochs, cycle=3 * epochs)
    assert path.read_bytes() == before
