"""The classifiers of `rushlight train`: `(N, channels, size, size)` in, `(N, classes)` out."""

from collections.abc import Callable, Mapping
from functools import partial
from pickle import UnpicklingError
from typing import Any

from rushlight import nn
from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.cli.errors import CommandError
from rushlight.nn import functional as F
from rushlight.vision.models import get_model
from rushlight.vision.models._weights import IMAGENET_MEAN, IMAGENET_STD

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


def resnet(
    name: str, channels: int, size: int, classes: int, weights: str | None = None
) -> nn.Module:
    """Build a residual network. It takes any size, and `build` gives grey three channels."""
    try:
        return get_model(name, num_classes=classes, weights=weights)
    except (KeyError, RuntimeError, UnpicklingError, ValueError) as error:
        raise CommandError(f"--weights: {error.args[0].splitlines()[0]}") from None


RESNETS = {name: partial(resnet, name) for name in ("resnet18", "resnet50")}
MODELS: dict[str, Callable[..., nn.Module]] = {
    "cnn": TwoBranchCNN,
    "mlp": mlp,
    "pyramid": pyramid,
    **RESNETS,
}


def scaling(model: str) -> dict[str, list[float]]:
    """What replaces the data's own mean and deviation: published weights expect ImageNet's."""
    published = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD} if model in RESNETS else {}
    return {name: [255 * value for value in values] for name, values in published.items()}


def build(card: Mapping[str, Any], weights: str | None = None) -> nn.Module:
    """The model that a checkpoint describes, new or from `weights`. It takes pixels up to 255."""
    sizes = card["channels"], card["size"], len(card["classes"])
    model = MODELS[card["model"]](*sizes, *([weights] if weights else []))
    mean, std = (rl.tensor(card[name]).float().view(-1, 1, 1) for name in ("mean", "std"))

    # A hook, so that the keys of the state dict stay those of the bare model.
    @model.register_forward_pre_hook
    def standardise(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        nonlocal mean, std
        mean, std = mean.to(inputs[0].device), std.to(inputs[0].device)
        return (inputs[0].float() - mean) / std

    return model
