"""Train a small GPT to continue text, one character at a time.

    python examples/char_gpt.py [TEXT_FILE] [--steps N] [--width N] [--depth N] [--checkpoint FILE]

Without a file it reads Python's language reference, which comes with Python. With a checkpoint,
Ctrl-C saves the run, and the same command goes on from that step.

Expected, with the defaults: the validation loss falls from about 4.6, a blind guess, to about
1.4 nats a character. The program ends with a sample of what the model writes.
"""

import argparse
import math
from pathlib import Path

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import nn, optim, train

CONTEXT, HEADS, BATCH, EPOCHS = 64, 4, 32, 5


class Block(nn.Module):
    """Causal attention, then a perceptron, each added to its input. (N, T, width) in and out."""

    def __init__(self, width):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        # Each is (N, HEADS, T, width / HEADS).
        query, key, value = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class GPT(nn.Module):
    """(N, T) characters in, and (N, T, alphabet) scores out, for the character after each."""

    def __init__(self, alphabet, width, depth):
        super().__init__()
        self.characters = nn.Embedding(alphabet, width)
        self.positions = nn.Parameter(0.02 * rl.randn(CONTEXT, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)), nn.LayerNorm(width))
        nn.init.normal_(self.characters.weight, std=0.02)

    def forward(self, ids):
        x = self.blocks(self.characters(ids) + self.positions[: ids.shape[1]])
        return F.linear(x, self.characters.weight)  # the embedding serves as the output layer too

    @rl.no_grad()
    def sample(self, prompt, length, temperature=0.8):
        ids = prompt[None]
        for _ in range(length):
            chances = (self(ids[:, -CONTEXT:])[:, -1] / temperature).softmax(-1)
            ids = rl.cat([ids, rl.multinomial(chances, 1)], dim=1)
        return ids[0, len(prompt) :].tolist()


class Excerpts:
    """`count` batches of random excerpts, each paired with itself one character later."""

    def __init__(self, ids, count):
        self.ids, self.count = ids, count

    def __len__(self):
        return self.count

    def __iter__(self):
        for _ in range(self.count):
            starts = rl.randint(len(self.ids) - CONTEXT, (BATCH, 1))
            excerpts = self.ids[starts + rl.arange(CONTEXT + 1)]
            yield excerpts[:, :-1], excerpts[:, 1:]


def next_character_loss(scores, targets):
    return F.cross_entropy(scores.flatten(0, 1), targets.flatten())


def python_reference():
    from pydoc_data.topics import topics

    # Topics quote each other, and a repeated paragraph would leak into the validation text.
    return "\n\n".join(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path)
    args = parser.parse_args(argv)
    text = args.text.read_text(encoding="utf-8") if args.text else python_reference()
    if len(text) < 20 * CONTEXT:
        parser.error(f"the text has {len(text)} characters, but needs at least {20 * CONTEXT}")
    alphabet = sorted(set(text))
    numbers = {character: number for number, character in enumerate(alphabet)}
    ids, cut = rl.tensor([numbers[character] for character in text]), len(text) * 9 // 10

    rl.manual_seed(0)
    model, steps = GPT(len(alphabet), args.width, args.depth), math.ceil(args.steps / EPOCHS)
    optimizer = optim.AdamW(model.parameters(), weight_decay=0.1)
    cycle = optim.lr_scheduler.OneCycleLR(optimizer, 0.004, steps * EPOCHS, pct_start=0.1)
    saving = [train.Checkpoint(args.checkpoint)] if args.checkpoint else []
    history = rl.fit(
        model,
        Excerpts(ids[:cut], steps),
        optimizer=optimizer,
        loss=next_character_loss,
        epochs=EPOCHS,
        valid=list(Excerpts(ids[cut:], 8)),
        callbacks=[train.ClipGradients(1.0), train.Schedule(cycle), *saving],
        resume=bool(saving),
    )
    sample = model.eval().sample(ids[:CONTEXT], 300)
    print("".join(alphabet[number] for number in sample))
    return history


if __name__ == "__main__":
    main()
