"""The programs for the other three ways to train get the results that they state."""

import re
import runpy
from pathlib import Path

import rushlight as rl


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_streamed_gradients():
    rl.manual_seed(0)
    program = example("streamed_gradients")
    assert program["with_operations"]() < 0.1
    assert program["with_layers"](epochs=1) > 0.9


def test_model_gradients(capsys):
    example("model_gradients")["main"]()
    out = capsys.readouterr().out
    losses, accuracies = re.findall(r"loss ([\d.]+)", out), re.findall(r"([\d.]+)%", out)
    assert len(losses) == 4 and len(set(losses)) == 1
    assert float(accuracies[0]) < 20 and float(accuracies[-1]) > 90


def test_custom_layer(capsys):
    history = example("custom_layer")["main"](epochs=3)
    out = capsys.readouterr().out
    assert "products agree: True" in out and "784 inputs, 100 outputs" in out
    assert history["valid_accuracy"][-1] > 0.9
