"""The classifiers, against figures that torchvision 0.28 gave."""

import zlib

import numpy as np
import pytest

import rushlight as rl
from rushlight.vision import models


@pytest.mark.parametrize(
    ("name", "parameters", "checksum"),
    [
        ("mobilenet_v2", 3_504_872, 4264682448),
        ("resnet18", 11_689_512, 351499654),
        ("resnet34", 21_797_672, 3676472689),
        ("resnext50_32x4d", 25_028_904, 139515360),
        ("vgg16_bn", 138_365_992, 2601003124),
    ],
)
def test_state_dicts_have_torchvision_s_keys_and_shapes(name, parameters, checksum, monkeypatch):
    for fill in "normal_", "uniform_":  # untouched weights take neither time nor memory
        monkeypatch.setattr(rl.Tensor, fill, lambda self, *args, **kwargs: self)
    model = models.get_model(name)
    entries = [(key, tuple(value.shape)) for key, value in model.state_dict().items()]
    assert sum(each.numel() for each in model.parameters()) == parameters
    assert zlib.crc32(repr(entries).encode()) == checksum


@pytest.mark.parametrize(
    ("name", "options", "constant", "expected"),
    [
        ("resnet18", {}, 0.5, [2.2132516, 2.2488556, -0.0967958]),
        ("resnet50", {}, 0.5, [-1.1521341, -3.2830770, -1.6946213]),
        ("mobilenet_v2", {"width_mult": 0.35}, 1, [4.0659294, -2.8464904, -2.3780701]),
    ],
)
@rl.no_grad()
def test_outputs_are_torchvision_s(name, options, constant, expected):
    model, rng = getattr(models, name)(num_classes=3, **options).eval(), np.random.default_rng(0)
    for each in model.parameters():
        if each.ndim == 1:
            each.fill_(constant)
        else:
            each.copy_(rl.tensor(rng.random(each.shape, np.float32) - 0.5))
            each *= (18 / each[0].numel()) ** 0.5
    scores = model(rl.tensor(rng.random((1, 3, 32, 32), np.float32)))
    assert scores[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_initial_weights():
    rl.manual_seed(0)
    block = models.resnet18(zero_init_residual=True).layer2[0]
    assert block.conv1.weight.std().item() == pytest.approx((2 / (128 * 9)) ** 0.5, rel=0.02)
    assert (block.bn1.weight.min().item(), block.bn2.weight.max().item()) == (1, 0)
    linear = models.mobilenet_v2().classifier[1]
    assert linear.weight.std().item() == pytest.approx(0.01, rel=0.02)
    assert not linear.bias.any()


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="resnet18"):
        models.get_model("resnet19")
