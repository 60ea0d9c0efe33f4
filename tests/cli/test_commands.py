"""`rushlight train` and `rushlight info`, as a user calls them."""

import subprocess
import sys

import numpy as np
import pytest

import rushlight as rl
from rushlight.cli import main
from rushlight.cli.models import MODELS
from rushlight.vision.idx import SAMPLE, read_split, write_idx

IMAGES, LABELS = "train-images.idx3-ubyte", "train-labels.idx1-ubyte.gz"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Work in an empty folder with a tiny data set, in every spelling of the names, in `digits`."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "digits"
    folder.mkdir()
    images, labels = read_split(SAMPLE, train=False)
    write_idx(folder / IMAGES, images[:40])
    write_idx(folder / LABELS, labels[:40])
    write_idx(folder / "t10k-images-idx3-ubyte.gz", images[40:50])
    write_idx(folder / "t10k-labels-idx1-ubyte", labels[40:50])
    return tmp_path


def quick(options=""):
    return main(f"train --model mlp --data digits --epochs 2 --batch-size 8 {options}".split())


def weights(path):
    return [tensor.tolist() for tensor in rl.load(path)["state_dict"].values()]


def test_defaults_learn_the_sample(capsys):
    assert main(["train"]) == 0
    checkpoint = rl.load("runs/cnn-1.pt")
    assert checkpoint["accuracy"] >= 0.96
    assert f"Test accuracy: {checkpoint['accuracy']:.2%}" in capsys.readouterr().out

    model = MODELS[checkpoint["model"]]().eval()
    model.load_state_dict(checkpoint["state_dict"])
    images, labels = read_split(SAMPLE, train=False)
    inputs = (rl.tensor(images[:64, None]) - checkpoint["mean"]) / checkpoint["std"]
    assert (model(inputs).argmax(1).numpy() == labels[:64]).mean() > 0.9


@pytest.mark.parametrize("on_terminal", [False, True])
def test_only_a_terminal_gets_a_progress_bar(capsys, monkeypatch, on_terminal):
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: on_terminal)
    assert quick() == 0
    out, err = capsys.readouterr()
    assert "\nEpoch 2/2: loss " in out and "\r" not in out
    assert bool(err) == on_terminal


def test_runs_repeat_and_do_not_overwrite():
    assert quick() == quick() == 0
    assert weights("runs/mlp-1.pt") == weights("runs/mlp-2.pt")


@pytest.mark.parametrize(
    "option",
    [
        "--seed 1",
        "--lr 0.01",
        "--epochs 1",
        "--batch-size 500",
        "--optimizer sgd --lr 0.001",
        "--optimizer momentum --lr 0.001",
        "--schedule constant",
    ],
)
def test_option_has_an_effect(option):
    assert quick() == quick(f"{option} --out new/other.pt") == 0
    assert weights("runs/mlp-1.pt") != weights("new/other.pt")


@pytest.mark.parametrize(
    "options, message",
    [
        ("--data nowhere", "nowhere is not a folder"),
        ("--data .", "needs IDX files, or pictures"),
        ("--out taken.pt", "exists already"),
        ("--out taken.pt/runs", "not a writable folder"),
        ("--optimizer sgd --lr 1e30", "the loss became"),
    ],
)
def test_failure_is_explained(workspace, capsys, options, message):
    (workspace / "taken.pt").write_text("earlier")
    assert quick(options) == 1
    assert message in capsys.readouterr().err
    assert (workspace / "taken.pt").read_text() == "earlier"
    assert not list(workspace.glob("runs/*"))


@pytest.mark.parametrize(
    "name, content, message",
    [
        (LABELS, np.arange(40), "image 10 has the label 10"),
        (LABELS, np.zeros(39), "40 images, but"),
        (IMAGES, np.zeros((40, 784)), "3-dimensional"),
        (IMAGES, np.zeros((0, 28, 28)), "non-empty"),
        (IMAGES, np.zeros((40, 32, 32)), "32 x 32 pixels"),
    ],
)
def test_bad_data_is_explained(workspace, capsys, name, content, message):
    write_idx(workspace / "digits" / name, content.astype(np.uint8))
    assert quick() == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--epochs 0", "--batch-size 1.5", "--lr nan", "--seed -1"])
def test_bad_number_is_a_usage_error(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        quick(option)
    assert "but needs" in capsys.readouterr().err


def test_info():
    command = [sys.executable, "-m", "rushlight", "info"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout.lower()
    for fact in (rl.__version__, "target", "threads", "cache", "devices"):
        assert fact in report
