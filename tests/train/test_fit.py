"""`fit` and its callbacks do what the same loop does when it is written out in PyTorch."""

import csv
import math
import sys
import threading

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight import nn, train
from rushlight.nn import functional as F
from rushlight.optim import lr_scheduler
from rushlight.utils.data import DataLoader, TensorDataset

X = np.random.default_rng(0).standard_normal((10, 4), dtype=np.float32)
Y = np.arange(10) % 3


def batches(fw=rl):
    return [(fw.tensor(X[at : at + 4]), fw.tensor(Y[at : at + 4])) for at in (0, 4, 8)]


def network(fw=rl):
    model = fw.nn.Sequential(fw.nn.BatchNorm1d(4), fw.nn.Tanh(), fw.nn.Linear(4, 3))
    rng = np.random.default_rng(1)
    for param in model.parameters():
        param.data.copy_(fw.tensor(rng.standard_normal(tuple(param.shape), dtype=np.float32)))
    return model


def fit(*callbacks, model=None, data=None, lr=0.1, **options):
    model = model or network()
    defaults = {"loss": F.cross_entropy, "epochs": 2, "progress": False, "callbacks": callbacks}
    defaults["optimizer"] = rl.optim.SGD(model.parameters(), lr=lr)
    return rl.fit(model, batches() if data is None else data, **defaults | options)


def flat(model):
    return np.concatenate([x.numpy().ravel() for x in model.state_dict().values()])


class Scripted(train.Callback):
    """Logs given values, one an epoch, and keeps each epoch's weights."""

    def __init__(self, **columns):
        self.columns, self.weights = columns, []

    def on_epoch_end(self, run):
        run.logs.update({name: values[run.epoch - 1] for name, values in self.columns.items()})
        self.weights.append(flat(run.model))


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("every, clip", [("step", "max_norm"), ("epoch", "max_value")])
def test_equals_pytorchs_loop(compile, every, clip):
    theirs, rows = network(torch), []
    optimizer = torch.optim.SGD(theirs.parameters(), lr=0.1, momentum=0.9)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
    for epoch in (1, 2):
        total, correct, lr = 0, 0, schedule.get_last_lr()[0]
        for x, y in batches(torch):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(output := theirs.train()(x), y)
            loss.backward()
            utils = torch.nn.utils
            limit = utils.clip_grad_norm_ if clip == "max_norm" else utils.clip_grad_value_
            limit(theirs.parameters(), 0.2)
            optimizer.step()
            total, correct = total + loss.item() * len(y), correct + (output.argmax(1) == y).sum()
            if every == "step":
                schedule.step()
        if every == "epoch":
            schedule.step()
        output, y = theirs.eval()(torch.tensor(X)), torch.tensor(Y)
        valid = torch.nn.functional.cross_entropy(output, y), (output.argmax(1) == y).sum() / 10
        rows.append([epoch, total / 10, correct.item() / 10, *(x.item() for x in valid), lr])

    ours = network()
    optimizer = rl.optim.SGD(ours.parameters(), lr=0.1, momentum=0.9)
    history = fit(
        train.Schedule(lr_scheduler.ExponentialLR(optimizer, 0.8), every),
        train.ClipGradients(**{clip: 0.2}),
        model=ours,
        optimizer=optimizer,
        valid=batches(),
        metrics=[train.accuracy],
        compile=compile,
    )
    columns = ["epoch", "loss", "accuracy", "valid_loss", "valid_accuracy", "lr"]
    assert list(history) == [*columns, "seconds"]
    np.testing.assert_allclose([history[name] for name in columns], np.transpose(rows), rtol=1e-5)
    np.testing.assert_allclose(flat(ours), flat(theirs), rtol=1e-5, atol=1e-6)
    found = train.evaluate(ours, batches(), loss=F.cross_entropy, metrics=train.accuracy)
    assert list(found.values()) == pytest.approx(rows[-1][3:5])


class Wrapped(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.inner, self.function = network(), forward

    def forward(self, *args, **kwargs):
        return self.function(self.inner, *args, **kwargs)


def own_loss(model, x, y):
    return F.cross_entropy(model(x), y)


@pytest.mark.parametrize(
    "forward, batch, loss",
    [
        (lambda model, x: model(x), lambda x, y: [x.numpy(), y.numpy()], nn.CrossEntropyLoss()),
        (lambda model, a, b: model(a - b), lambda x, y: (2 * x, x, y), F.cross_entropy),
        (own_loss, lambda x, y: (x, y), None),
        (own_loss, lambda x, y: {"y": y, "x": x}, None),
    ],
)
def test_forms_of_batch(forward, batch, loss):
    data = (batch(x, y) for x, y in batches())
    history = fit(model=Wrapped(forward), data=data, loss=loss, epochs=1)
    assert history["loss"] == pytest.approx(fit(epochs=1)["loss"])


def test_an_optimizer_that_needs_a_closure():
    model, x = nn.Linear(4, 1), rl.tensor(X)
    optimizer = rl.optim.LBFGS(model.parameters())
    history = fit(model=model, data=[(x, x[:, :1])], optimizer=optimizer, loss=F.mse_loss)
    assert history["loss"][1] < 1e-5 < history["loss"][0]


def test_old_gradients_no_grad_and_other_threads_change_nothing():
    model, found = network(), []
    model(rl.tensor(X)).square().sum().backward()
    work = rl.no_grad(lambda: found.append(fit(model=model.eval())["loss"]))
    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert found == [fit()["loss"]]


def test_validation_keeps_a_frozen_layer_frozen():
    class Freeze(train.Callback):
        def on_fit_begin(self, run):
            run.model[0].eval()

    fit(Freeze(), model=(model := network()), valid=batches())
    assert model.training and model[0].num_batches_tracked == 0


def test_order_of_hooks_and_closing_after_an_error():
    calls = []
    hooks = [name for name in vars(train.Callback) if name.startswith(("on_", "close"))]
    members = {name: lambda *_, name=name: calls.append(name.removeprefix("on_")) for name in hooks}
    recorder = type("Recorder", (train.Callback,), members)()
    fit(recorder, data=batches()[:1], epochs=1)
    assert " ".join(calls) == "fit_begin epoch_begin gradients step_end epoch_end fit_end close"
    calls.clear()
    with pytest.raises(IndexError):
        fit(recorder, data=[(rl.tensor(X), rl.tensor(Y + 5))])
    assert calls[-1] == "close" and "fit_end" not in calls


@pytest.mark.parametrize(
    "options, epochs, best",
    [({"mode": "min"}, 5, 3), ({"mode": "max"}, 3, 1), ({"mode": "min", "min_delta": 0.7}, 4, 2)],
)
def test_early_stopping_goes_back_to_the_best(options, epochs, best):
    model, script = network(), Scripted(score=[3, 2, 1.5, math.nan, 1.5, 0])
    stopping = train.EarlyStopping(2, monitor="score", **options)
    for _ in range(2):  # a callback can serve again
        script.weights.clear()
        history = fit(script, stopping, model=model, epochs=6)
        assert len(history.rows) == epochs and f"since epoch {best}" in history.stopped
        assert (flat(model) == script.weights[best - 1]).all()


def test_best_checkpoint(tmp_path):
    model, script = network(), Scripted(valid_accuracy=[0.1, 0.3, 0.2])
    best = train.BestCheckpoint(tmp_path / "best.safetensors", monitor="valid_accuracy")
    fit(best, script, epochs=3)
    model.load_state_dict(rl.load(best.path))
    assert (flat(model) == script.weights[1]).all()


def test_plateau_reads_the_validation_loss():
    optimizer = rl.optim.SGD((model := network()).parameters(), lr=0.1)
    plateau = train.Schedule(lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0))
    script = Scripted(valid_loss=[2, 1, 1, 1])
    history = fit(script, plateau, model=model, optimizer=optimizer, epochs=4)
    assert history["lr"] == [0.1, 0.1, 0.1, 0.05]


def test_nan_stops_the_run_and_spares_the_checkpoint(tmp_path):
    first, (x, y), last = batches()
    saving = train.Checkpoint(tmp_path / "run.pt", every_seconds=1e-9)
    with pytest.warns(UserWarning, match="a weight is NaN"):
        history = fit(saving, train.StopOnNaN(), data=[first, (x * math.nan, y), last])
    assert history.stopped == "the loss became nan in epoch 1"
    assert rl.load(saving.path)["run"]["step"] == 1


def test_text_in_the_csv_stays_text(tmp_path):
    notes = ["=1+1", " -2+3", "@x", "007", 'a,"b"\né', "\tx"]
    script = Scripted(**{"+note": notes, "gain": rl.tensor([-1.5] * 6)})
    history = fit(train.CSVLogger(tmp_path / "log.csv"), script, epochs=6)
    with open(tmp_path / "log.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [row["'+note"] for row in rows] == ["'=1+1", "' -2+3", "'@x", *notes[3:5], "'\tx"]
    assert [(row["loss"], row["gain"]) for row in rows] == [(x, -1.5) for x in history["loss"]]


def test_tensorboard_log(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    history = fit(train.TensorBoardLogger(tmp_path, every_steps=2), Scripted(note="ab"))
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in events.Scalars("step_loss")] == [2, 4, 6]
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(history["loss"])


def test_plot(tmp_path):
    history = fit(Scripted(note="ab"), valid=batches(), metrics={"hits": train.accuracy})
    loss, hits = history.plot(tmp_path / "curves.png").axes
    assert (loss.get_title(), hits.get_title()) == ("loss", "hits")
    assert [list(x.get_ydata()) for x in loss.lines] == [history["loss"], history["valid_loss"]]
    assert (tmp_path / "curves.png").read_bytes()[:4] == history._repr_png_()[:4] == b"\x89PNG"


@pytest.mark.parametrize("in_notebook", [False, True])
def test_progress(capsys, monkeypatch, in_notebook):
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    history = fit(progress=True)
    out, err = capsys.readouterr()
    assert out.splitlines()[1].startswith(f"Epoch 2/2: loss {history['loss'][1]:.4f}, ")
    assert ("0/3" in err) == in_notebook


def test_accuracy():
    scores = rl.tensor([[[2.0, 0.0], [1.0, 3.0]], [[0.0, 1.0], [5.0, 0.0]]])  # (N, C, 2)
    assert train.accuracy(scores, rl.tensor([[0, 1], [1, 1]])).item() == 0.75
    assert train.accuracy(scores, scores.softmax(1)).item() == 1
    for output, target in [(rl.ones(3, 2), rl.ones(3, 1)), (rl.ones(3, 1), rl.ones(3))]:
        with pytest.raises(ValueError, match="accuracy: output"):
            train.accuracy(output, target)


def other_optimizer():
    return rl.optim.SGD(network().parameters())


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: fit(epochs=0), "epochs=0"),
        (lambda: fit(data=[]), "no batches in epoch 1"),
        (lambda: fit(valid=[]), "no batches to evaluate"),
        (lambda: fit(data=iter(batches())), "one epoch uses up"),
        (lambda: fit(data=TensorDataset(rl.tensor(X))), "Pass DataLoader"),
        (lambda: fit(data=DataLoader(TensorDataset(rl.tensor(X)), 4)), "input, ..., target"),
        (lambda: fit(data=batches()[0]), "input, ..., target"),
        (lambda: fit(loss=nn.CrossEntropyLoss), "must be a function"),
        (lambda: fit(loss=nn.CrossEntropyLoss(reduction="none")), "one element"),
        (lambda: fit(metrics=["accuracy"]), "such as train.accuracy"),
        (lambda: fit(metrics={"loss": train.accuracy}), "is taken"),
        (lambda: fit(metrics={"raw": lambda output, y: output}), "raw must give one number"),
        (lambda: fit(metrics=train.accuracy, loss=None), "metrics need"),
        (lambda: fit(optimizer=rl.optim.SGD), "must be one such as"),
        (lambda: fit(optimizer=other_optimizer()), "none of the model's"),
        (lambda: fit(resume=True), "needs one Checkpoint"),
        (lambda: fit(resume="nowhere.pt"), "nowhere.pt"),
        (lambda: fit(lr_scheduler.StepLR(other_optimizer(), 1)), "Pass train.Schedule"),
        (lambda: fit(train.Schedule(lr_scheduler.StepLR(other_optimizer(), 1))), "another"),
        (lambda: fit(train.EarlyStopping(monitor="val_loss")), "not among epoch, loss"),
        (lambda: fit(train.Checkpoint(".")), "is a folder"),
        (lambda: fit(train.Checkpoint("x.pt", extra={"run": 1})), "which the run needs"),
        (lambda: train.EarlyStopping(monitor="f1"), "'min' or 'max'"),
        (lambda: train.ClipGradients(), "one of the two"),
        (lambda: train.History().plot("x.png"), "nothing to plot"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((OSError, TypeError, ValueError), match=message):
        call()
