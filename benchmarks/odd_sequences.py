"""Networks without convolutions and with awkward sizes, built like those in `workloads.py`."""

import numpy as np

from benchmarks.workloads import images, tokens


def encoder(fw):
    """A 3-layer, 168-wide encoder with dropout that classifies 13 padded texts of up to 91 ids."""
    nn, width, length, vocab = fw.nn, 168, 91, 3001

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.token, self.position = nn.Embedding(vocab, width), nn.Embedding(length, width)
            layer = nn.TransformerEncoderLayer(width, 6, 600, dropout=0.1, batch_first=True)
            self.body = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
            self.head = nn.Linear(width, 7)

        def forward(self, ids):
            padding = ids == 0
            x = self.token(ids) + self.position(fw.arange(length, device=ids.device))
            x = self.body(x, src_key_padding_mask=padding).masked_fill(padding[..., None], 0)
            return self.head(x.sum(1) / (~padding).sum(1, keepdim=True))

    rng = np.random.default_rng(0)
    ids = rng.integers(1, vocab, (13, length))
    ids[np.arange(length) > rng.integers(30, length, (13, 1))] = 0
    model = Encoder()
    optimizer = fw.optim.AdamW(model.parameters(), lr=1e-5)
    return model, optimizer, fw.tensor(ids), fw.tensor(rng.integers(0, 7, 13))


def llama(fw):
    """A 3-layer decoder from plain ops on 7 x 150 tokens: RMSNorm, rotary, SwiGLU, 6:2 heads."""
    nn, F = fw.nn, fw.nn.functional
    heads, groups, size, hidden, length, vocab = 6, 2, 40, 650, 150, 1003
    width = heads * size
    angles = np.outer(np.arange(length), 1e4 ** -(np.arange(0, size, 2) / size))
    cos, sin = (fw.tensor(np.tile(f(angles), 2).astype(np.float32)) for f in (np.cos, np.sin))
    future = fw.ones(length, length, dtype=fw.bool).triu(1)

    def rotate(x):
        first, second = x.chunk(2, -1)
        return x * cos + fw.cat((-second, first), -1) * sin

    def linear(cin, cout):
        return nn.Linear(cin, cout, bias=False)

    class RMSNorm(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(fw.ones(width))

        def forward(self, x):
            return self.weight * (x * fw.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm1, self.norm2 = RMSNorm(), RMSNorm()
            self.query, self.out = linear(width, width), linear(width, width)
            self.key, self.value = linear(width, groups * size), linear(width, groups * size)
            self.gate, self.up = linear(width, hidden), linear(width, hidden)
            self.down = linear(hidden, width)

        def attend(self, x):
            q, k, v = (
                project(x).unflatten(-1, (-1, size)).transpose(1, 2)
                for project in (self.query, self.key, self.value)
            )
            k, v = (each.repeat_interleave(heads // groups, 1) for each in (rotate(k), v))
            scores = (rotate(q) @ k.transpose(2, 3) / size**0.5).masked_fill(future, -np.inf)
            return self.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))

        def forward(self, x):
            x = x + self.attend(self.norm1(x))
            y = self.norm2(x)
            return x + self.down(F.silu(self.gate(y)) * self.up(y))

    body = nn.Embedding(vocab, width), Block(), Block(), Block(), RMSNorm()
    model = nn.Sequential(*body, linear(width, vocab), nn.Flatten(0, 1))
    return model, fw.optim.AdamW(model.parameters(), lr=1e-5), *tokens(fw, 7, length, vocab)


def cell(fw):
    """A gated, normalised cell, 190 wide, in a Python loop over 45 steps at batch 27."""
    nn, width, vocab = fw.nn, 190, 83

    class Looped(nn.Module):
        def __init__(self):
            super().__init__()
            self.token, self.head = nn.Embedding(vocab, 70), nn.Linear(width, vocab)
            self.gates, self.update = nn.Linear(70 + width, 2 * width), nn.Linear(70 + width, width)
            self.norm = nn.LayerNorm(width)

        def forward(self, ids):
            state, states = fw.zeros(len(ids), width, device=ids.device), []
            for x in self.token(ids).unbind(1):
                reset, keep = self.gates(fw.cat((x, state), 1)).sigmoid().chunk(2, 1)
                fresh = self.norm(self.update(fw.cat((x, reset * state), 1))).tanh()
                state = keep * state + (1 - keep) * fresh
                states.append(state)
            return self.head(fw.stack(states, 1)).flatten(0, 1)

    model = Looped()
    return model, fw.optim.Adam(model.parameters(), lr=1e-4), *tokens(fw, 27, 45, vocab)


def recommender(fw):
    """Tables of 200,003 users and 70,001 items, 50 wide, with histories of 19, at batch 1,000."""
    nn, width, users, items = fw.nn, 50, 200_003, 70_001

    class Recommender(nn.Module):
        def __init__(self):
            super().__init__()
            self.user, self.item = nn.Embedding(users, width), nn.Embedding(items, width)
            hidden = nn.Linear(4 * width, 300), nn.ReLU(), nn.Linear(300, 90), nn.ReLU()
            self.head = nn.Sequential(*hidden, nn.Linear(90, 5))

        def forward(self, ids):
            user, seen = self.user(ids[:, 0]), self.item(ids[:, 1:])
            item, history = seen[:, 0], seen[:, 1:].mean(1)
            return self.head(fw.cat((user, item, history, user * item), 1))

    rng = np.random.default_rng(0)
    ids = rng.integers(0, [users] + 20 * [items], (1000, 21))
    model = Recommender()
    optimizer = fw.optim.Adam(model.parameters(), lr=1e-4)
    return model, optimizer, fw.tensor(ids), fw.tensor(rng.integers(0, 5, 1000))


def wide(fw):
    """1100-3000-2100-1500-47 with GELU at batch 200: large weights, each used once."""
    nn = fw.nn
    layers = []
    for cin, cout in ((1100, 3000), (3000, 2100), (2100, 1500)):
        layers += [nn.Linear(cin, cout), nn.GELU()]
    model = nn.Sequential(*layers, nn.Linear(1500, 47))
    optimizer = fw.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    return model, optimizer, *images(fw, (200, 1100), classes=47)
