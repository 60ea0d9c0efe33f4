"""Convolutional networks with awkward sizes, to show that speed is not special to the main six.

They are built like those in `workloads.py`. Each learning rate moves the loss enough to check it,
but not down to zero, where subnormal gradients would distort the times.
"""

from benchmarks.workloads import conv_norm, images


def with_sgd(fw, model, lr, batch):
    return model, fw.optim.SGD(model.parameters(), lr=lr, momentum=0.9), *batch


def vgg(fw):
    """Pairs of 3x3 convolutions, 27 to 150 channels, on 45x37 images at batch 11."""
    nn = fw.nn
    layers, cin = [], 3
    for cout in (27, 70, 150):
        layers += [conv_norm(nn, cin, cout, 3), nn.ReLU(), conv_norm(nn, cout, cout, 3), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
        cin = cout
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(150 * 5 * 4, 13))
    return with_sgd(fw, model, 2e-6, images(fw, (11, 3, 45, 37), classes=13))


def unet(fw):
    """A two-level U-Net with transposed convolutions that labels 92x76 pixels at batch 3."""
    nn = fw.nn

    def twice(cin, cout):
        first, second = nn.Conv2d(cin, cout, 3, padding=1), nn.Conv2d(cout, cout, 3, padding=1)
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    class Level(nn.Module):
        def __init__(self, cin, width, below, below_width):
            super().__init__()
            self.enter, self.leave = twice(cin, width), twice(2 * width, width)
            self.below = nn.Sequential(
                nn.MaxPool2d(2), below, nn.ConvTranspose2d(below_width, width, 2, stride=2)
            )

        def forward(self, x):
            skip = self.enter(x)
            return self.leave(fw.cat((skip, self.below(skip)), 1))

    body = Level(2, 21, Level(21, 42, twice(42, 84), 84), 42)
    model = nn.Sequential(body, nn.Conv2d(21, 5, 1))
    return with_sgd(fw, model, 0.05, images(fw, (3, 2, 92, 76), classes=5, per_pixel=True))


def dilated1d(fw):
    """Six gated residual layers, dilated by 1 to 32, on 3,001 time steps at batch 5."""
    nn, width = fw.nn, 45

    class Gated(nn.Module):
        def __init__(self, dilation):
            super().__init__()
            self.wide = nn.Conv1d(width, 2 * width, 3, padding=dilation, dilation=dilation)
            self.mix = nn.Conv1d(width, width, 1)

        def forward(self, x):
            value, gate = self.wide(x).chunk(2, 1)
            return x + self.mix(fw.tanh(value) * fw.sigmoid(gate))

    layers = [Gated(2**level) for level in range(6)]
    model = nn.Sequential(nn.Conv1d(3, width, 7, padding=3), *layers, nn.Conv1d(width, 11, 1))
    return with_sgd(fw, model, 5e-3, images(fw, (5, 3, 3001), classes=11, per_pixel=True))


def grouped(fw):
    """Six bottleneck blocks with seven groups each, on one 199x167 image."""
    nn = fw.nn

    class Bottleneck(nn.Module):
        def __init__(self, cin, inner, cout, stride):
            super().__init__()
            narrow = conv_norm(nn, cin, inner, 1)
            spatial = conv_norm(nn, inner, inner, 3, stride, groups=7)
            widen = conv_norm(nn, inner, cout, 1)
            self.body = nn.Sequential(narrow, nn.ReLU(), spatial, nn.ReLU(), widen)
            self.skip = nn.Identity() if cin == cout else conv_norm(nn, cin, cout, 1, stride)

        def forward(self, x):
            return fw.relu(self.body(x) + self.skip(x))

    layers, cin = [conv_norm(nn, 3, 40, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 40
    for inner, cout, stride in ((63, 120, 1), (126, 250, 2), (252, 500, 2)):
        layers += [Bottleneck(cin, inner, cout, stride), Bottleneck(cout, inner, cout, 1)]
        cin = cout
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(cin, 37))
    return with_sgd(fw, model, 2e-6, images(fw, (1, 3, 199, 167), classes=37))


def volume3d(fw):
    """Four 3x3x3 convolutions, one of them strided, on 19x33x29 volumes at batch 2."""
    nn = fw.nn
    layers = []
    for cin, cout, stride in ((1, 14, 1), (14, 26, 1), (26, 50, 2), (50, 50, 1)):
        layers += [nn.Conv3d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm3d(cout), nn.ReLU()]
    model = nn.Sequential(*layers, nn.MaxPool3d(3), nn.Flatten(), nn.Linear(50 * 3 * 5 * 5, 3))
    return with_sgd(fw, model, 1e-7, images(fw, (2, 1, 19, 33, 29), classes=3))
