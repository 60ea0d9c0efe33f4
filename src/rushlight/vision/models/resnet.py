"""Residual networks (He et al., 2015), and their grouped and wide variants."""

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import nn
from rushlight._engine.api import Tensor
from rushlight.vision.models._initial import initialise
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import WeightsEnum, torchvision_weights

__all__ = [
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNeXt101_64X4D_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "resnext101_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]

Norm = Callable[[int], nn.Module] | None


def conv3x3(
    in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """A padded 3 x 3 convolution without bias."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1 x 1 convolution without bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class BasicBlock(nn.Module):
    """Two 3 x 3 convolutions and a shortcut."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Norm = None,
    ) -> None:
        super().__init__()
        if (groups, base_width) != (1, 64):
            raise ValueError("BasicBlock: other groups or widths need a Bottleneck.")
        if dilation > 1:
            raise NotImplementedError("BasicBlock: dilation needs a Bottleneck.")
        norm = norm_layer or nn.BatchNorm2d
        self.conv1, self.bn1 = conv3x3(inplanes, planes, stride), norm(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """A 3 x 3 convolution, which takes the stride, between two of 1 x 1, and a shortcut."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Norm = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2d
        width, outputs = planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inplanes, width), norm(width)
        self.conv2, self.bn2 = conv3x3(width, width, stride, groups, dilation), norm(width)
        self.conv3, self.bn3 = conv1x1(width, outputs), norm(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Module):
    """Four stages of `layers` blocks each. `(N, 3, H, W)` in, `(N, num_classes)` out."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Norm = None,
    ) -> None:
        super().__init__()
        dilate = (
            [False] * 3 if replace_stride_with_dilation is None else replace_stride_with_dilation
        )
        if len(dilate) != 3:
            raise ValueError(f"ResNet: replace_stride_with_dilation needs 3 values, not {dilate}.")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = self._norm_layer(64)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = self._make_layer(block, 64, layers[0])
        self.layer2 = self._make_layer(block, 128, layers[1], 2, dilate[0])
        self.layer3 = self._make_layer(block, 256, layers[2], 2, dilate[1])
        self.layer4 = self._make_layer(block, 512, layers[3], 2, dilate[2])
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(self.inplanes, num_classes)
        initialise(self, small_linear=False)
        for each in self.modules() if zero_init_residual else ():
            if isinstance(each, BasicBlock | Bottleneck):
                last: Any = each.bn3 if isinstance(each, Bottleneck) else each.bn2
                if last.weight is not None:
                    nn.init.zeros_(last.weight)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        inputs, outputs, norm = self.inplanes, planes * block.expansion, self._norm_layer
        widths, earlier_dilation = (self.groups, self.base_width), self.dilation
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        shortcut = None
        if stride != 1 or inputs != outputs:
            shortcut = nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
        self.inplanes = outputs
        return nn.Sequential(
            block(inputs, planes, stride, shortcut, *widths, earlier_dilation, norm),
            *(
                block(outputs, planes, 1, None, *widths, self.dilation, norm)
                for _ in range(1, blocks)
            ),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


_DEPTHS = {
    18: (BasicBlock, (2, 2, 2, 2)),
    34: (BasicBlock, (3, 4, 6, 3)),
    50: (Bottleneck, (3, 4, 6, 3)),
    101: (Bottleneck, (3, 4, 23, 3)),
    152: (Bottleneck, (3, 8, 36, 3)),
}


def _builder(weights: type[WeightsEnum], depth: int, **widths: int) -> Callable[..., ResNet]:
    block, layers = _DEPTHS[depth]
    name = weights.__name__.removesuffix("_Weights").lower()
    summary = f"A residual network of {depth} layers."
    return builder(name, summary, ResNet, "fc", weights, block=block, layers=layers, **widths)


ResNet18_Weights = torchvision_weights("ResNet18", versions=1)
ResNet34_Weights = torchvision_weights("ResNet34", versions=1)
ResNet50_Weights = torchvision_weights("ResNet50", versions=2)
ResNet101_Weights = torchvision_weights("ResNet101", versions=2)
ResNet152_Weights = torchvision_weights("ResNet152", versions=2)
ResNeXt50_32X4D_Weights = torchvision_weights("ResNeXt50_32X4D", versions=2)
ResNeXt101_32X8D_Weights = torchvision_weights("ResNeXt101_32X8D", versions=2)
ResNeXt101_64X4D_Weights = torchvision_weights("ResNeXt101_64X4D", versions=1)
Wide_ResNet50_2_Weights = torchvision_weights("Wide_ResNet50_2", versions=2)
Wide_ResNet101_2_Weights = torchvision_weights("Wide_ResNet101_2", versions=2)

resnet18 = _builder(ResNet18_Weights, 18)
resnet34 = _builder(ResNet34_Weights, 34)
resnet50 = _builder(ResNet50_Weights, 50)
resnet101 = _builder(ResNet101_Weights, 101)
resnet152 = _builder(ResNet152_Weights, 152)
resnext50_32x4d = _builder(ResNeXt50_32X4D_Weights, 50, groups=32, width_per_group=4)
resnext101_32x8d = _builder(ResNeXt101_32X8D_Weights, 101, groups=32, width_per_group=8)
resnext101_64x4d = _builder(ResNeXt101_64X4D_Weights, 101, groups=64, width_per_group=4)
wide_resnet50_2 = _builder(Wide_ResNet50_2_Weights, 50, width_per_group=128)
wide_resnet101_2 = _builder(Wide_ResNet101_2_Weights, 101, width_per_group=128)
