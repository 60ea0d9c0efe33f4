"""The digit classifiers of `rushlight train`: `(N, 1, 28, 28)` images in, `(N, 10)` logits out."""

from collections.abc import Callable

from rushlight import nn
from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn import functional as F

SIDE = 28
CLASSES = 10


class TwoBranchCNN(nn.Module):
    """One convolution, then two side by side, then a linear layer over every pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 32, 3, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(32)
        self.left = nn.Conv2d(32, 16, 3, padding=1)
        self.right = nn.Conv2d(32, 16, 3, padding=1)
        self.norm2 = nn.BatchNorm2d(32)
        self.head = nn.Linear(32 * SIDE * SIDE, CLASSES)

    def forward(self, images: Tensor) -> Tensor:
        stem = F.max_pool2d(self.norm1(F.relu(self.stem(images))), 3, stride=1, padding=1)
        joined = F.relu(rl.cat((self.left(stem), self.right(stem)), dim=1))  # (N, 32, 28, 28)
        return self.head(F.avg_pool2d(self.norm2(joined), 3, stride=1, padding=1).flatten(1))


def mlp() -> nn.Module:
    """Build a perceptron with one hidden layer of 50 units."""
    return nn.Sequential(
        nn.Flatten(), nn.Linear(SIDE * SIDE, 50), nn.ReLU(), nn.Linear(50, CLASSES)
    )


MODELS: dict[str, Callable[[], nn.Module]] = {"cnn": TwoBranchCNN, "mlp": mlp}
