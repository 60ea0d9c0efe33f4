"""MobileNetV2 (Sandler et al., 2018)."""

from collections.abc import Callable, Sequence

from rushlight import nn
from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.vision.models._initial import initialise
from rushlight.vision.models._registry import builder
from rushlight.vision.models.resnet import Norm

__all__ = ["MobileNetV2", "mobilenet_v2"]

_STAGES = (  # expansion, channels, blocks, stride
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _unit(
    inputs: int, outputs: int, size: int, norm: Norm, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, (norm or nn.BatchNorm2d)(outputs), nn.ReLU6(inplace=True))


def _rounded(channels: float, step: int) -> int:
    """The nearest multiple of `step`, or the next if that would lose more than a tenth."""
    nearest = max(1, int(channels / step + 0.5)) * step
    return nearest if nearest >= 0.9 * channels else nearest + step


class InvertedResidual(nn.Module):
    """Widen, filter each channel and narrow again, with a shortcut if the shape is kept."""

    def __init__(
        self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: Norm = None
    ) -> None:
        super().__init__()
        if stride not in (1, 2):
            raise ValueError(f"InvertedResidual: stride must be 1 or 2, but is {stride}.")
        width = round(inp * expand_ratio)
        self.stride, self.out_channels = stride, oup
        self.use_res_connect = stride == 1 and inp == oup
        self.conv = nn.Sequential(
            *([] if expand_ratio == 1 else [_unit(inp, width, 1, norm_layer)]),
            _unit(width, width, 3, norm_layer, stride, groups=width),
            *_unit(width, oup, 1, norm_layer)[:2],  # linear: no activation
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Module):
    """`(N, 3, H, W)` in, `(N, num_classes)` out. `width_mult` scales the numbers of channels.

    Each row of `inverted_residual_setting` is a stage: expansion, channels, blocks and stride.
    """

    def __init__(
        self,
        num_classes: int = 1000,
        width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None,
        round_nearest: int = 8,
        block: Callable[..., nn.Module] | None = None,
        norm_layer: Norm = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        stages = _STAGES if inverted_residual_setting is None else inverted_residual_setting
        if {len(stage) for stage in stages} != {4}:
            raise ValueError(f"MobileNetV2: each stage needs 4 numbers, but got {stages}.")
        block, norm = block or InvertedResidual, norm_layer or nn.BatchNorm2d
        inputs = _rounded(32 * width_mult, round_nearest)
        self.last_channel = _rounded(1280 * max(1, width_mult), round_nearest)
        self.features = nn.Sequential(_unit(3, inputs, 3, norm, stride=2))
        for expansion, channels, blocks, first_stride in stages:
            outputs = _rounded(channels * width_mult, round_nearest)
            for at in range(blocks):
                stride = 1 if at else first_stride
                self.features.append(
                    block(inputs, outputs, stride, expand_ratio=expansion, norm_layer=norm)
                )
                inputs = outputs
        self.features.append(_unit(inputs, self.last_channel, 1, norm))
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes)
        )
        initialise(self, small_linear=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(F.adaptive_avg_pool2d(self.features(x), 1).flatten(1))


mobilenet_v2 = builder("mobilenet_v2", "A MobileNetV2.", MobileNetV2, "classifier.1")
