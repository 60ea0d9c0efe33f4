"""`SummaryWriter` writes what PyTorch's does, as TensorBoard reads it."""

import importlib
import io
import sys

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from nn.twins import assert_same, noise
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.plugins.hparams import metadata
from tensorboard.util.tensor_util import make_ndarray

import rushlight
from rushlight.utils.tensorboard import SummaryWriter


def events(folder):
    for path in sorted(folder.rglob("events.*")):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                yield str(path.parent.relative_to(folder)), event, value


def decoded(value):
    content, plugin = make_ndarray(value.tensor), value.metadata.plugin_data.plugin_name
    if plugin == "images":
        content = np.array(Image.open(io.BytesIO(content[2])))
    return value.tag, plugin, content.tolist()


def figure():
    made = Figure((0.3, 0.2))
    made.text(0, 0, "a")
    return made


@pytest.mark.parametrize(
    "call",
    [
        "add_scalar('a/b', x(1).requires_grad_() * 2, lib.tensor(3))",
        "add_scalar('a', 0.1, 2, new_style=True, double_precision=True)",
        "add_scalars('a/b', {'one': x(), 'two': 2}, 5)",
        "add_text('a', 'some *text*', 1)",
        "add_histogram('a', x(4, 5))",
        "add_histogram('a', x(50), 1, bins=11, max_bins=3)",
        "add_image('a', x(3, 4, 5))",
        "add_image('a', (x(4, 5) * 9).abs().byte(), dataformats='HW')",
        "add_images('a', x(11, 2, 3, 1), dataformats='NHWC')",
        "add_figure('a', figure())",
        "add_audio('a', x(1, 20).tanh(), sample_rate=8000)",
        "add_pr_curve('a', x(30) > 0, x(30).cos().abs(), num_thresholds=5)",
    ],
)
def test_events_match(call, tmp_path):
    def logged(lib):
        folder = tmp_path / lib.__name__
        module = importlib.import_module(f"{lib.__name__}.utils.tensorboard")
        with module.SummaryWriter(folder) as writer:
            scope = {"lib": lib, "x": lambda *shape: noise(lib, *shape), "figure": figure}
            eval(f"writer.{call}", {"writer": writer, **scope})
        return [(run, event.step, decoded(value)) for run, event, value in events(folder)]

    expected = logged(torch)
    assert expected
    assert_same(logged(rushlight), expected, rtol=1e-6, atol=0)


def test_hyperparameters(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_hparams({"lr": 0.5, "kind": "a", "unset": None}, {"loss": 2}, run_name="first")
    start, _, loss = (value for run, _, value in events(tmp_path) if run == "first")
    settings = metadata.parse_session_start_info_plugin_data(start.metadata.plugin_data.content)
    assert {name: settings.hparams[name].ListFields()[0][1] for name in settings.hparams} == {
        "lr": 0.5,
        "kind": "a",
    }
    assert decoded(loss) == ("loss", "scalars", 2)


def test_stated_domains_are_refused(tmp_path):
    with SummaryWriter(tmp_path) as writer, pytest.raises(NotImplementedError, match="domain"):
        writer.add_hparams({"lr": 0.5}, {"loss": 2}, {"lr": [0.1, 0.5]}, run_name="first")
    assert not (tmp_path / "first").exists()


def test_the_default_folder_and_logging_after_close(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer = SummaryWriter(comment="-trial")
    writer.close()
    writer.add_scalar("a", 1, walltime=5.0)
    writer.flush()
    ((run, event, _),) = events(tmp_path / "runs")
    writer.close()
    assert run.endswith("-trial") and event.wall_time == 5.0


def test_bad_calls(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        with pytest.raises(ValueError, match="one number"):
            writer.add_scalar("a", rushlight.ones(2))
        with pytest.raises(ValueError, match="dataformats"):
            writer.add_image("a", rushlight.ones(2, 2))
        with pytest.raises(AttributeError, match="on purpose"):
            writer.add_graph(None)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    monkeypatch.delitem(sys.modules, "rushlight.utils.tensorboard")
    with pytest.raises(ImportError, match="Install the tensorboard extra"):
        importlib.import_module("rushlight.utils.tensorboard")


def test_double_precision_needs_no_other_option():
    from rushlight.utils.tensorboard import _summaries

    assert list(_summaries.scalar("a", 0.1, exact=True).value[0].tensor.double_val) == [0.1]
