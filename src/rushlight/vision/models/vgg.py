"""VGG networks (Simonyan and Zisserman, 2014)."""

from collections.abc import Callable
from typing import Any

from rushlight import nn
from rushlight._engine.api import Tensor
from rushlight.vision.models._initial import initialise
from rushlight.vision.models._registry import builder

__all__ = [
    "VGG",
    "vgg11",
    "vgg13",
    "vgg16",
    "vgg19",
    "vgg11_bn",
    "vgg13_bn",
    "vgg16_bn",
    "vgg19_bn",
]

_WIDTHS = 64, 128, 256, 512, 512
_CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class VGG(nn.Module):
    """`features` of 512 channels, then three linear layers."""

    def __init__(
        self,
        features: nn.Module,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features = features
        self.avgpool = nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential(
            *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)),
            *(nn.Linear(4096, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)),
            nn.Linear(4096, num_classes),
        )
        if init_weights:
            initialise(self, small_linear=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def _vgg(*, depth: int, batch_norm: bool, **kwargs: Any) -> VGG:
    features, inputs = nn.Sequential(), 3
    for width, count in zip(_WIDTHS, _CONVOLUTIONS[depth], strict=True):
        for _ in range(count):
            features.append(nn.Conv2d(inputs, width, 3, padding=1))
            if batch_norm:
                features.append(nn.BatchNorm2d(width))
            features.append(nn.ReLU(inplace=True))
            inputs = width
        features.append(nn.MaxPool2d(2, 2))
    return VGG(features, **kwargs)


def _builders(depth: int) -> tuple[Callable[..., VGG], Callable[..., VGG]]:
    summary = f"A VGG network of {depth} layers"
    return (
        builder(f"vgg{depth}", f"{summary}.", _vgg, "classifier.6", depth=depth, batch_norm=False),
        builder(
            f"vgg{depth}_bn",
            f"{summary}, normalised.",
            _vgg,
            "classifier.6",
            depth=depth,
            batch_norm=True,
        ),
    )


vgg11, vgg11_bn = _builders(11)
vgg13, vgg13_bn = _builders(13)
vgg16, vgg16_bn = _builders(16)
vgg19, vgg19_bn = _builders(19)
