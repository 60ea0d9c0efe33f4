"""Small versions of the benchmark workloads, for three steps beside PyTorch.

Each trains on one batch at a high rate, so that a wrong gradient shows in the next loss.
"""

import numpy as np
import pytest
from models.following import MODES, assert_follows_pytorch, descend, normal

CLASSES = 10


def training(fw, model, optimizer, inputs, labels):
    def step(x, y):
        return [descend(optimizer, fw.nn.functional.cross_entropy(model(x), y))]

    return model, step, lambda _: (inputs, labels)


def on_images(fw, model, *shape):
    rng = np.random.default_rng(0)
    optimizer = fw.optim.SGD(model.parameters(), lr=0.03, momentum=0.9, weight_decay=5e-4)
    return training(fw, model, optimizer, normal(rng, *shape), rng.integers(0, CLASSES, shape[0]))


def on_tokens(fw, model, optimizer):
    ids = np.random.default_rng(0).integers(0, CLASSES, (3, 7))
    return training(fw, model, optimizer(model.parameters(), 1e-2), ids[:, :-1], ids[:, 1:].ravel())


def block(fw, forward, **layers):
    """A module that holds `layers`, and computes `forward(self, x)`."""
    return type("Block", (fw.nn.ModuleDict,), {"forward": forward})(layers)


def conv_norm(nn, cin, cout, size, stride=1, groups=1):
    conv = nn.Conv2d(cin, cout, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout))


def pooled_head(nn, channels):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES)


def mlp(fw):
    nn = fw.nn
    return on_images(fw, nn.Sequential(nn.Linear(49, 20), nn.ReLU(), nn.Linear(20, CLASSES)), 8, 49)


def cnn(fw):
    nn, F = fw.nn, fw.nn.functional

    def forward(self, x):
        x = F.max_pool2d(self.norm1(F.relu(self.stem(x))), 3, 1, 1)
        x = F.relu(fw.cat((self.left(x), self.right(x)), 1))
        return self.head(F.avg_pool2d(self.norm2(x), 3, 1, 1).flatten(1))

    model = block(
        fw,
        forward,
        stem=nn.Conv2d(1, 8, 3, padding=1, bias=False),
        norm1=nn.BatchNorm2d(8),
        left=nn.Conv2d(8, 4, 3, padding=1),
        right=nn.Conv2d(8, 4, 3, padding=1),
        norm2=nn.BatchNorm2d(8),
        head=nn.Linear(8 * 7 * 7, CLASSES),
    )
    return on_images(fw, model, 6, 1, 7, 7)


def resnet(fw):
    nn = fw.nn

    def residual(cin, cout, stride):
        first, second = conv_norm(nn, cin, cout, 3, stride), conv_norm(nn, cout, cout, 3)
        return block(
            fw,
            lambda self, x: fw.relu(self.body(x) + self.skip(x)),
            body=nn.Sequential(first, nn.ReLU(inplace=True), second),
            skip=conv_norm(nn, cin, cout, 1, stride) if stride > 1 else nn.Identity(),
        )

    stem = conv_norm(nn, 3, 32, 3), nn.ReLU(inplace=True)
    model = nn.Sequential(*stem, residual(32, 32, 1), residual(32, 64, 2), *pooled_head(nn, 64))
    return on_images(fw, model, 4, 3, 8, 8)


def mobilenet(fw):
    nn = fw.nn

    def inverted(cin, cout, stride):
        wide = 3 * cin
        body = nn.Sequential(
            conv_norm(nn, cin, wide, 1),
            nn.ReLU6(),
            conv_norm(nn, wide, wide, 3, stride, groups=wide),
            nn.ReLU6(),
            conv_norm(nn, wide, cout, 1),
        )
        return block(fw, lambda self, x: x + self.body(x), body=body) if cin == cout else body

    stem = conv_norm(nn, 3, 8, 3), nn.ReLU6()
    model = nn.Sequential(*stem, inverted(8, 8, 1), inverted(8, 12, 2), *pooled_head(nn, 12))
    return on_images(fw, model, 4, 3, 8, 8)


def gpt(fw):
    nn, F = fw.nn, fw.nn.functional
    width, heads = 16, 2

    def attend(self, x):
        b, t, _ = x.shape
        parts = self.qkv(self.norm(x)).split(width, 2)
        q, k, v = (part.view(b, t, heads, -1).transpose(1, 2) for part in parts)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).reshape(b, t, width))
        return x + self.feed(x)

    def layer():
        feed = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        return block(
            fw,
            attend,
            norm=nn.LayerNorm(width),
            qkv=nn.Linear(width, 3 * width),
            out=nn.Linear(width, width),
            feed=nn.Sequential(nn.LayerNorm(width), *feed),
        )

    def decode(self, ids):
        return self.body(self.token(ids) + self.position(fw.arange(ids.shape[1]))).view(-1, CLASSES)

    model = block(
        fw,
        decode,
        token=nn.Embedding(CLASSES, width),
        position=nn.Embedding(6, width),
        body=nn.Sequential(layer(), layer(), nn.LayerNorm(width), nn.Linear(width, CLASSES)),
    )
    return on_tokens(fw, model, fw.optim.AdamW)


def lstm(fw):
    nn = fw.nn
    model = block(
        fw,
        lambda self, ids: self.head(self.body(self.token(ids))[0]).reshape(-1, CLASSES),
        token=nn.Embedding(CLASSES, 16),
        body=nn.LSTM(16, 16, num_layers=2, batch_first=True),
        head=nn.Linear(16, CLASSES),
    )
    return on_tokens(fw, model, fw.optim.Adam)


@MODES
@pytest.mark.parametrize("build", [mlp, cnn, resnet, mobilenet, gpt, lstm])
def test_losses_follow_pytorch(build, mode):
    assert_follows_pytorch(build, 3, mode)
