"""The six training workloads that the speed targets are stated on.

Each takes the framework module, `rushlight` or `torch`, and returns (model, optimizer, inputs,
labels). One step is zero_grad, forward, cross-entropy, backward and optimizer.step, in float32.
"""

import numpy as np

# (channels in, channels out, stride) of each inverted-residual block
MOBILENET_BLOCKS = [
    (16, 24, 1),
    (24, 24, 1),
    (24, 32, 2),
    (32, 32, 1),
    (32, 64, 2),
    (64, 64, 1),
    (64, 96, 1),
]


def images(fw, shape, classes=10, per_pixel=False):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, dtype=np.float32)
    labels = rng.integers(0, classes, (shape[0], *shape[2:]) if per_pixel else shape[0])
    return fw.tensor(x), fw.tensor(labels)


def tokens(fw, batch, length, vocab):
    ids = np.random.default_rng(0).integers(0, vocab, (batch, length + 1))
    return fw.tensor(ids[:, :-1].copy()), fw.tensor(ids[:, 1:].reshape(-1))


def mlp(fw):
    """784-50-10 at batch 64: bound by call overhead."""
    nn = fw.nn
    model = nn.Sequential(nn.Linear(784, 50), nn.ReLU(), nn.Linear(50, 10))
    return model, fw.optim.SGD(model.parameters(), lr=0.001), *images(fw, (64, 784))


def cnn(fw):
    """A two-branch MNIST network at batch 64: bound by memory traffic."""
    nn, F = fw.nn, fw.nn.functional

    class TwoBranch(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2d(1, 32, 3, padding=1, bias=False)
            self.norm1, self.norm2 = nn.BatchNorm2d(32), nn.BatchNorm2d(32)
            self.left = nn.Conv2d(32, 16, 3, padding=1)
            self.right = nn.Conv2d(32, 16, 3, padding=1)
            self.head = nn.Linear(32 * 28 * 28, 10)

        def forward(self, x):
            x = F.max_pool2d(self.norm1(F.relu(self.stem(x))), 3, 1, 1)
            x = F.relu(fw.cat((self.left(x), self.right(x)), 1))
            return self.head(F.avg_pool2d(self.norm2(x), 3, 1, 1).flatten(1))

    model = TwoBranch()
    optimizer = fw.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    return model, optimizer, *images(fw, (64, 1, 28, 28))


def conv_norm(nn, cin, cout, size, stride=1, groups=1):
    conv = nn.Conv2d(cin, cout, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout))


def resnet18(fw):
    """ResNet-18 on 32x32 images at batch 64: bound by 3x3 convolutions."""
    nn = fw.nn

    class Block(nn.Module):
        def __init__(self, cin, cout, stride):
            super().__init__()
            self.body = nn.Sequential(
                conv_norm(nn, cin, cout, 3, stride),
                nn.ReLU(inplace=True),
                conv_norm(nn, cout, cout, 3),
            )
            self.skip = conv_norm(nn, cin, cout, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return fw.relu(self.body(x) + self.skip(x))

    layers, cin = [conv_norm(nn, 3, 64, 3), nn.ReLU(inplace=True)], 64
    for cout in (64, 128, 256, 512):
        layers += [Block(cin, cout, cout // cin), Block(cout, cout, 1)]
        cin = cout
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))
    optimizer = fw.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, weight_decay=5e-4)
    return model, optimizer, *images(fw, (64, 3, 32, 32))


def mobilenet(fw):
    """Seven inverted-residual blocks on 32x32 images at batch 32: depthwise and 1x1 filters."""
    nn = fw.nn

    class Block(nn.Module):
        def __init__(self, cin, cout, stride):
            super().__init__()
            wide = 6 * cin
            self.residual = stride == 1 and cin == cout
            self.body = nn.Sequential(
                conv_norm(nn, cin, wide, 1),
                nn.ReLU6(),
                conv_norm(nn, wide, wide, 3, stride, groups=wide),
                nn.ReLU6(),
                conv_norm(nn, wide, cout, 1),
            )

        def forward(self, x):
            return x + self.body(x) if self.residual else self.body(x)

    model = nn.Sequential(
        conv_norm(nn, 3, 16, 3),
        nn.ReLU6(),
        *(Block(*block) for block in MOBILENET_BLOCKS),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(96, 10),
    )
    optimizer = fw.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    return model, optimizer, *images(fw, (32, 3, 32, 32))


def gpt(fw):
    """A 4-layer, 256-wide, 4-head decoder on 16 x 128 tokens with AdamW: matmul and attention."""
    nn, F = fw.nn, fw.nn.functional
    width, heads, length, vocab = 256, 4, 128, 512

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(width)
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.feed = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(),
                nn.Linear(4 * width, width),
            )

        def forward(self, x):
            b, t, _ = x.shape
            q, k, v = (
                p.view(b, t, heads, -1).transpose(1, 2)
                for p in self.qkv(self.norm(x)).split(width, 2)
            )
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(y.transpose(1, 2).reshape(b, t, width))
            return x + self.feed(x)

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.token, self.position = nn.Embedding(vocab, width), nn.Embedding(length, width)
            self.body = nn.Sequential(
                *(Block() for _ in range(4)), nn.LayerNorm(width), nn.Linear(width, vocab)
            )

        def forward(self, ids):
            x = self.token(ids) + self.position(fw.arange(ids.shape[1], device=ids.device))
            return self.body(x).view(-1, vocab)

    model = Decoder()
    return model, fw.optim.AdamW(model.parameters(), lr=1e-5), *tokens(fw, 16, length, vocab)


def lstm(fw):
    """A 2-layer, 256-wide LSTM language model on 32 x 64 tokens with Adam: many small matmuls."""
    nn = fw.nn

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.token = nn.Embedding(128, 256)
            self.body = nn.LSTM(256, 256, num_layers=2, batch_first=True)
            self.head = nn.Linear(256, 128)

        def forward(self, ids):
            return self.head(self.body(self.token(ids))[0]).reshape(-1, 128)

    model = Recurrent()
    return model, fw.optim.Adam(model.parameters(), lr=1e-5), *tokens(fw, 32, 64, 128)
