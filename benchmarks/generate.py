"""Token-by-token generation from a small GPT whose key-value cache grows by `cat`."""

import importlib
import statistics
import tempfile
import time
from contextlib import ExitStack

from benchmarks.catalogue import RUSHLIGHT, Contender
from benchmarks.process import Process
from benchmarks.report import print_table
from benchmarks.weights import set_initial_values

LAYERS, WIDTH, HEADS, VOCAB, PROMPT, TOKENS = 4, 256, 4, 512, 8, 248
FIRST_FEW = 8  # tokens that may need new kernels


def decoder(fw):
    nn, F = fw.nn, fw.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(WIDTH)
            self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            up, down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
            self.feed = nn.Sequential(nn.LayerNorm(WIDTH), up, nn.GELU(), down)

        def forward(self, x, past):
            b, t, _ = x.shape
            parts = self.qkv(self.norm(x)).split(WIDTH, 2)
            q, k, v = (part.view(b, t, HEADS, -1).transpose(1, 2) for part in parts)
            if past:
                k, v = fw.cat((past[0], k), 2), fw.cat((past[1], v), 2)
            y = F.scaled_dot_product_attention(q, k, v, is_causal=not past)
            x = x + self.out(y.transpose(1, 2).reshape(b, t, WIDTH))
            return x + self.feed(x), (k, v)

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.token = nn.Embedding(VOCAB, WIDTH)
            self.position = nn.Embedding(PROMPT + TOKENS, WIDTH)
            self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
            self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCAB))

        def forward(self, ids, cache):
            start = cache[0][0].shape[2] if cache[0] else 0
            x = self.token(ids) + self.position(fw.arange(start, start + ids.shape[1]))
            grown = []
            for block, past in zip(self.blocks, cache, strict=True):
                x, present = block(x, past)
                grown.append(present)
            return self.head(x[:, -1]).argmax(-1, keepdim=True), grown

    return Decoder().eval()


class Generation:
    """One contender's side."""

    def __init__(self, framework, compiled):
        self.fw = importlib.import_module(framework)
        model = decoder(self.fw)
        set_initial_values(self.fw, model)
        self.model = self.fw.compile(model) if compiled else model

    def generate(self):
        """The tokens of one pass, and the seconds that each took."""
        ids, cache = self.fw.arange(PROMPT)[None], [None] * LAYERS
        tokens, times = [], []
        with self.fw.no_grad():
            for _ in range(TOKENS):
                start = time.perf_counter()
                ids, cache = self.model(ids, cache)
                tokens.append(ids.item())
                times.append(time.perf_counter() - start)
        return tokens, times


def generate(options):
    """Print the time for a token on the first pass, where each length is new, and on others."""
    contenders = [*RUSHLIGHT, Contender("torch", False, malloc=True)]
    if "torch.compile" in options.peers:
        contenders.append(Contender("torch", True, malloc=True))
    with ExitStack() as stack:
        processes = []
        for each in contenders:
            cache = stack.enter_context(tempfile.TemporaryDirectory()) if options.cold else None
            process = Process(Generation, *each[:2], malloc=each.malloc, cache=cache)
            processes.append(stack.enter_context(process))
        passes = [[each.call("generate") for each in processes] for _ in range(1 + options.rounds)]
    by_contender = list(zip(*passes, strict=True))
    means = [[statistics.mean(t[FIRST_FEW:]) for _, t in runs] for runs in by_contender]
    timings = [(first, later[0], statistics.median(later)) for first, *later in means]
    peer = [min(column) for column in zip(*timings[len(RUSHLIGHT) :], strict=True)]
    expected = by_contender[len(RUSHLIGHT)][0][0]
    rows = [
        (
            contender.label,
            f"{sum(runs[0][1][:FIRST_FEW]):.2f}",
            *(f"{s * 1e3:.3f} ({best / s:.2f}x)" for s, best in zip(timing, peer, strict=True)),
            f"{max(runs[0][1][FIRST_FEW:]) * 1e3:.1f}",
            "match" if all(tokens == expected for tokens, _ in runs) else "DIFFER",
        )
        for contender, runs, timing in zip(contenders, by_contender, timings, strict=True)
    ]
    header = (
        "contender",
        f"first {FIRST_FEW} tokens, s",
        "first pass",
        "second pass",
        "later passes",
    )
    print_table("generate, ms a token", (*header, "slowest in first pass", "tokens"), rows)
    return all(row[-1] == "match" for row in rows)
