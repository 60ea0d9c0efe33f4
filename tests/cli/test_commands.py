"""`rushlight train`, `predict` and `info`, as a user calls them."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rushlight as rl
from rushlight.cli import main
from rushlight.cli.models import MODELS
from rushlight.train import History, StopOnNaN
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


@pytest.fixture(autouse=True)
def plot(monkeypatch):
    """Plots are slow, so they are left out. This gives the real method."""
    real = History.plot
    monkeypatch.setattr(History, "plot", lambda self, path: None)
    return real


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

    for number, image in enumerate(images[:20]):
        Image.fromarray(image).save(f"{number}.png")
        Image.fromarray(255 - image).resize((90, 90)).convert("RGB").save(f"{number}.jpg")
    for kind in ("png", "jpg"):  # as in MNIST, and as ink on paper
        assert main(["predict", "runs/cnn-1.pt", *(f"{n}.{kind}" for n in range(20))]) == 0
        named = [int(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
        assert (named == labels[:20]).mean() >= 0.9


def test_curves_are_plotted_now_or_later(capsys, monkeypatch, plot):
    monkeypatch.setattr(History, "plot", plot)
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "matplotlib.figure", None)
        assert quick() == 0
    advice = "To draw the curves after that: rushlight train --resume runs/mlp-1.pt"
    printed = capsys.readouterr().out
    assert "Install the plot extra" in printed and advice in printed
    assert main(advice.split()[-3:]) == 0
    with Image.open("runs/mlp-1-curves.png") as curves:
        assert curves.width > curves.height


def test_ctrl_c_and_resume(capsys, monkeypatch):
    with monkeypatch.context() as impatient:
        press = lambda self, run: run.step == 7 and signal.raise_signal(signal.SIGINT)  # noqa: E731
        impatient.setattr(StopOnNaN, "on_step_end", press)
        assert quick() == 130
    assert "rushlight train --resume runs/mlp-1.pt" in capsys.readouterr().err
    assert quick() == 0 and weights("runs/mlp-1.pt") != weights("runs/mlp-2.pt")
    Path("digits").rename("moved")
    assert quick("--resume runs/mlp-1.pt --data moved") == 0
    assert weights("runs/mlp-1.pt") == weights("runs/mlp-2.pt")


def test_a_constant_schedule_can_be_lengthened():
    assert quick("--schedule constant --epochs 1") == quick("--schedule constant") == 0
    assert main(["train", "--resume", "runs/mlp-1.pt", "--epochs", "2"]) == 0
    assert weights("runs/mlp-1.pt") == weights("runs/mlp-2.pt")


def test_what_cannot_be_resumed_or_read(capsys):
    assert quick() == 0
    rl.save({"weight": rl.ones(1)}, "foreign.pt")
    Path("cut.pt").write_bytes(Path("runs/mlp-1.pt").read_bytes()[:999])
    for command, message in [
        ("train --resume runs/mlp-1.pt --lr 0.5", "started with --lr 0.001"),
        ("train --resume runs/mlp-1.pt --epochs 3", "--schedule constant can be made longer"),
        ("train --resume runs/mlp-1.pt --out other", "stays in"),
        (f"train --resume runs/mlp-1.pt --data {SAMPLE}", "other images"),
        ("train --resume cut.pt", "cannot read cut.pt"),
        ("predict foreign.pt a.png", "not a checkpoint of"),
        ("predict nowhere.pt a.png", "nowhere.pt"),
    ]:
        assert main(command.split()) == 1
        assert message in capsys.readouterr().err


def paint(folder, count, colours=("red", "blue")):
    """Class folders of noisy pictures in several sizes and formats, with a stray file in each."""
    rng = np.random.default_rng(count)
    for colour in colours:
        Path(folder, colour).mkdir(parents=True)
        Path(folder, colour, "notes.txt").write_text("not a picture")
        for number in range(count):
            size = 12 + number, 20
            noise = Image.fromarray(rng.integers(0, 256, (*size[::-1], 3), np.uint8))
            picture = Image.blend(Image.new("RGB", size, colour), noise, 0.5)
            picture.save(Path(folder, colour, f"{number}.{('png', 'JPG', 'bmp')[number % 3]}"))


def test_from_a_folder_of_pictures_to_predictions(capsys):
    paint("all", 10), paint("new", 1), Path("all/empty").mkdir()
    assert main(["train", "--data", "all", "--size", "8", "--epochs", "8"]) == 0
    out, err = capsys.readouterr()
    assert "pyramid on 16 images" in out and "(4 of 4)" in out and "Leaving out" in err
    shutil.rmtree("all")
    pictures = ["new/red/0.png", "new/red/notes.txt", "new/blue/0.png"]
    assert main(["predict", "runs/pyramid-1.pt", *pictures, "--top", "5"]) == 1
    out, err = capsys.readouterr()
    assert [x.split()[1::2] for x in out.splitlines()] == [["red", "blue"], ["blue", "red"]]
    assert "notes.txt is not a picture" in err


def test_starting_from_pretrained_weights(capsys):
    paint("all", 5), rl.manual_seed(7)
    rl.save(start := rl.vision.models.resnet18().state_dict(), "start.pth")
    options = "--data all --size 8 --epochs 1 --optimizer sgd --lr 1e-12 --schedule constant"
    assert main(f"train --weights start.pth {options}".split()) == 0
    assert main(f"train --weights start.pth --model resnet50 {options}".split()) == 1
    assert "start.pth does not fit" in capsys.readouterr().err
    Path("start.pth").unlink()
    assert main(["train", "--resume", "runs/resnet18-1.pt", "--epochs", "2"]) == 0
    assert main(["predict", "runs/resnet18-1.pt", "all/red/0.png"]) == 0
    saved = rl.load("runs/resnet18-1.pt")
    assert saved["mean"] == pytest.approx([123.675, 116.28, 103.53])
    assert saved["state_dict"]["fc.weight"].shape == (2, 512)
    rl.testing.assert_close(saved["state_dict"]["conv1.weight"], start["conv1.weight"])


def test_pictures_that_are_split_already(capsys):
    paint("all/train", 4), paint("all/val", 3, ["red"])
    assert quick("--data all --size 8 --epochs 20 --lr 0.01") == 0
    out = capsys.readouterr().out
    assert "on 8 images" in out and "(3 of 3)" in out
    paint("all/val", 1, ["green"])
    assert quick("--data all") == 1
    assert "['green'], which train lacks" in capsys.readouterr().err


def test_bad_pictures_are_explained(capsys):
    paint("one", 3, ["red"]), paint("few", 1), paint("cut", 3)
    Path("cut/red/0.png").write_bytes(Path("cut/red/0.png").read_bytes()[:99])
    for folder, message in [("one", "two or more"), ("few", "too few"), ("cut", "red/0.png")]:
        assert quick(f"--data {folder}") == 1
        assert message in capsys.readouterr().err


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
        ("--weights some/name", "--weights needs --model resnet18"),
        ("--model resnet18 --weights absent.pt", "absent.pt does not exist"),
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
