"""The examples that train a whole model do what they say."""

import json
import re
import runpy
from pathlib import Path

import onnxruntime
import pytest
from PIL import Image

import rushlight as rl
from rushlight.vision import idx, models

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_pytorch_guide(capsys):
    runpy.run_path(str(EXAMPLES / "pytorch_guide.py"), run_name="__main__")
    out = capsys.readouterr().out
    trained, reloaded = map(float, re.findall(r"([\d.]+)%", out))
    assert trained == reloaded > 90
    assert "2.00 and -3.00" in out and "9, padded again to (4, 3, 8)" in out


def test_char_gpt_learns_a_sentence(tmp_path, capsys):
    (tmp_path / "text").write_text("the quick brown fox jumps over a lazy dog. " * 100)
    example = runpy.run_path(str(EXAMPLES / "char_gpt.py"))
    sizes = ["--steps=300", "--width=32", "--depth=1"]
    arguments = [str(tmp_path / "text"), *sizes, f"--checkpoint={tmp_path / 'run.pt'}"]
    history = example["main"](arguments)
    assert example["main"](arguments).rows == history.rows  # with their times: nothing ran again
    assert history["valid_loss"][-1] < 0.2  # too low for a model that sees only one character
    assert "quick brown fox jumps" in capsys.readouterr().out
    assert len(example["python_reference"]()) > 100_000


def test_the_network_for_clothes_learns_digits(tmp_path):
    (tmp_path / "FashionMNIST").mkdir()
    (tmp_path / "FashionMNIST/raw").symlink_to(idx.SAMPLE)
    history = runpy.run_path(str(EXAMPLES / "fashion_mnist.py"))["main"]([str(tmp_path)])
    assert history["valid_accuracy"][-1] > 0.96


@pytest.mark.thorough
def test_a_fine_tuned_resnet_scores_the_same_in_onnxruntime(tmp_path):
    steps = {"input_size": [3, 32, 32], "crop_pct": 1, "interpolation": "bicubic"}
    config = {"pretrained_cfg": steps | {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    rl.save(models.resnet18().state_dict(), tmp_path / "model.safetensors")
    for folder in ("train/red", "train/blue", "val/red", "val/blue"):
        (tmp_path / folder).mkdir(parents=True)
        for n in range(4):
            Image.new("RGB", (40, 40 + n), Path(folder).name).save(tmp_path / folder / f"{n}.jpg")

    main = runpy.run_path(str(EXAMPLES / "finetune_resnet.py"))["main"]
    history = main([str(tmp_path), f"--weights={tmp_path}", f"--out={tmp_path / 'm.onnx'}"])
    assert history["loss"][-1] < history["loss"][0]
    model, images = models.resnet18(num_classes=2).eval(), rl.randn(3, 3, 32, 32)
    model.load_state_dict(rl.load(tmp_path / "m.pt")["state_dict"])
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    [scores] = session.run(None, {"images": images.numpy()})
    assert rl.allclose(rl.tensor(scores), model(images), atol=1e-4)
