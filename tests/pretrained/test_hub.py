"""Models from the Hugging Face Hub, against figures that timm 1.1 and transformers 5.27 gave.

They are 47 MB to download, once, and 500 MB with `--thorough`.
`HF_HUB_OFFLINE=1` leaves these tests out.
"""

import runpy
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.constants import HF_HUB_OFFLINE
from PIL import Image

import rushlight as rl
from rushlight.vision import models

pytestmark = pytest.mark.skipif(HF_HUB_OFFLINE, reason="needs the Hugging Face Hub")


@pytest.mark.parametrize(
    ("build", "source", "logits"),
    [
        (
            models.resnet18,
            "timm/resnet18.a1_in1k",
            [-8.34917, -10.19292, -8.64578, -4.28262, -9.74845],
        ),
        pytest.param(
            models.resnet50,
            "microsoft/resnet-50",
            [-8.61356, -8.94112, -8.25363, -5.99195, -9.25318],
            marks=pytest.mark.thorough,
        ),
    ],
)
@rl.no_grad()
def test_resnet_logits(build, source, logits):
    x = rl.tensor(np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32))
    found = rl.compile(build(weights=source).eval())(x)
    assert found[0, ::200].tolist() == pytest.approx(logits, abs=1e-3)


@pytest.mark.parametrize(
    ("weights", "resized", "mode"),
    [
        ("timm/resnet18.a1_in1k@main", 235, Image.BICUBIC),
        ("microsoft/resnet-50", 256, Image.BICUBIC),
        (models.ResNet18_Weights.DEFAULT, 256, Image.BILINEAR),
        (models.ResNet50_Weights.DEFAULT, 232, Image.BILINEAR),
    ],
)
def test_preprocessing(weights, resized, mode):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8))
    middle = slice(start := round((resized - 224) / 2), start + 224)
    pixels = np.asarray(picture.resize((resized, resized), mode))[middle, middle] / 255
    expected = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    found = models.preprocessing(weights)(picture)
    np.testing.assert_allclose(found.permute(1, 2, 0).numpy(), expected, atol=1e-5)


@pytest.mark.thorough
def test_gpt2_logits_and_greedy_tokens():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/gpt2.py"))
    model, prompt = example["load"]("distilbert/distilgpt2"), [464, 46371, 28356]
    logits = [-61.91477, -67.30366, -66.47114, -70.42170, -71.88776, -70.60016]
    assert model(rl.tensor([prompt]))[0, -1, ::10000].tolist() == pytest.approx(logits, abs=1e-3)
    written = list(example["generate"](model, prompt, 8, temperature=0))
    assert written == [11, 508, 373, 635, 257, 2888, 286, 262]
