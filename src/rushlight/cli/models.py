"""The classifiers of `rushlight train`: `(N, channels, size, size)` in, `(N, classes)` out."""

from collections.abc import Callable, Mapping
from typing import Any

from rushlight import nn
from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn import functional as F

SIDE = 28
CLASSES = 10


class TwoBranchCNN(nn.Module):
    """One convolution, then two side by side, then a linear layer over every pixel."""

    def __init__(self, channels: int = 1, size: int = SIDE, classes: int = CLASSES) -> None:
        super().__init__()
        self.stem = nn.Conv2d(channels, 32, 3, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(32)
        self.left = nn.Conv2d(32, 16, 3, padding=1)
        self.right = nn.Conv2d(32, 16, 3, padding=1)
        self.norm2 = nn.BatchNorm2d(32)
        self.head = nn.Linear(32 * size * size, classes)

    def forward(self, images: Tensor) -> Tensor:
        stem = F.max_pool2d(self.norm1(F.relu(self.stem(images))), 3, stride=1, padding=1)
        joined = F.relu(rl.cat((self.left(stem), self.right(stem)), dim=1))  # (N, 32, size, size)
        return self.head(F.avg_pool2d(self.norm2(joined), 3, stride=1, padding=1).flatten(1))


def mlp(channels: int = 1, size: int = SIDE, classes: int = CLASSES) -> nn.Module:
    """Build a perceptron with one hidden layer of 50 units."""
    return nn.Sequential(
        nn.Flatten(), nn.Linear(channels * size * size, 50), nn.ReLU(), nn.Linear(50, classes)
    )


def pyramid(channels: int = 1, size: int = SIDE, classes: int = CLASSES) -> nn.Module:
    """Build a network that halves the picture, after a convolution each time, down to 3 x 3."""
    layers: list[nn.Module] = []
    width = 32
    while size > 3:
        convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)]
        channels, width, size = width, min(2 * width, 128), size // 2
    head = nn.Linear(channels * size * size, classes)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), head)


MODELS: dict[str, Callable[..., nn.Module]] = {"cnn": TwoBranchCNN, "mlp": mlp, "pyramid": pyramid}


def build(card: Mapping[str, Any]) -> nn.Module:
    """The model that a checkpoint describes, with new weights. It takes pixels from 0 to 255."""
    model = MODELS[card["model"]](card["channels"], card["size"], len(card["classes"]))
    mean, std = float(card["mean"]), float(card["std"])
    # A hook, so that the keys of the state dict stay those of the bare model.
    model.register_forward_pre_hook(lambda _, inputs: (inputs[0].float() - mean) / std)
    return model
