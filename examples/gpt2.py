"""Load GPT-2's published weights, continue a prompt, and fine-tune on a text of your own.

    pip install ".[hub]" 'tokenizers>=1'
    python examples/gpt2.py "The lighthouse keeper" [--model NAME_OR_FOLDER] [--temperature T]
    python examples/gpt2.py "The for statement" --train TEXT_FILE [--steps N] [--out FOLDER]

The default model, distilbert/distilgpt2, is a download of 353 MB. `--out` gets the fine-tuned
model in the form that it came in, so `--model` and the transformers library can both read it.
"""

import argparse
import json
import shutil
from pathlib import Path

from tokenizers import Tokenizer

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import nn, optim, pretrained, train

BATCH, EXCERPT = 4, 128
# Settings that the weights' shapes would not give away, and the values that are built here.
PLAIN_GPT2 = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


class Attention(nn.Module):
    """Causal self-attention. (N, T, width) in and out."""

    def __init__(self, config):
        super().__init__()
        width, self.heads, self.dropout = config["n_embd"], config["n_head"], config["attn_pdrop"]
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, cache, start):
        parts = self.c_attn(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, keys_and_values = parts[0], parts[1:]  # (N, heads, T, width / heads), and two such
        end, mask = start + x.shape[1], None
        if cache is not None:
            cache[..., start:end, :] = keys_and_values
            keys_and_values = cache[..., :end, :]
        if start and x.shape[1] > 1:  # `is_causal` would line the first query up with the first key
            mask = rl.ones(x.shape[1], end, dtype=rl.bool, device=x.device).tril(start)
        attended = F.scaled_dot_product_attention(
            query, *keys_and_values, mask, self.dropout * self.training, is_causal=not start
        )
        return self.c_proj(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Attention, then a perceptron, each added to its input. Names are those of the weights."""

    def __init__(self, config):
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.ln_1, self.attn = nn.LayerNorm(width, eps), Attention(config)
        self.ln_2, self.drop = nn.LayerNorm(width, eps), nn.Dropout(config["resid_pdrop"])
        self.mlp = nn.Sequential()
        self.mlp.c_fc = nn.Linear(width, 4 * width)
        self.mlp.act = nn.GELU("tanh")
        self.mlp.c_proj = nn.Linear(4 * width, width)

    def forward(self, x, cache, start):
        x = x + self.drop(self.attn(self.ln_1(x), cache, start))
        return x + self.drop(self.mlp(self.ln_2(x)))


class GPT2(nn.Module):
    """(N, T) tokens in, and (N, T, vocabulary) scores out, for the token after each.

    With a `cache` that holds the keys and values of `start` earlier tokens, only new ones go in.
    """

    def __init__(self, config):
        super().__init__()
        self.config, width = config, config["n_embd"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(config["n_positions"], width)
        self.drop = nn.Dropout(config["embd_pdrop"])
        self.h = nn.ModuleList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, config["layer_norm_epsilon"])

    def forward(self, ids, cache=None, start=0):
        x = self.drop(self.wte(ids) + self.wpe.weight[start : start + ids.shape[1]])
        for number, block in enumerate(self.h):
            x = block(x, None if cache is None else cache[number], start)
        return F.linear(self.ln_f(x), self.wte.weight)  # the embedding is the output layer too

    def new_cache(self, batch, length):
        """Room for each block's keys and values: (2, N, heads, length, width / heads)."""
        heads, width = self.config["n_head"], self.config["n_embd"]
        return [self.wte.weight.new_zeros(2, batch, heads, length, width // heads) for _ in self.h]


def with_matrices_turned(weights):
    """GPT-2's files hold a linear layer as (inputs, outputs), and `nn.Linear` the other way."""
    return {key: x.t() if ".c_" in key else x for key, x in weights.items()}


def load(source):
    config = pretrained.load_config(source)
    for setting, value in PLAIN_GPT2.items():
        if config.get(setting, value) != value:
            raise ValueError(f"{source} has {setting}={config[setting]!r}, but needs {value!r}.")
    weights = {
        key.removeprefix("transformer."): value
        for key, value in pretrained.load_weights(source).items()
        if not key.endswith((".attn.bias", ".masked_bias", "lm_head.weight"))  # masks, and a tie
    }
    model = GPT2(config)
    model.load_state_dict(with_matrices_turned(weights))
    return model.eval()


def save(model, folder):
    folder.mkdir(parents=True, exist_ok=True)
    rl.save(with_matrices_turned(model.state_dict()), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(model.config, indent=2))


@rl.no_grad()
def generate(model, prompt, count, temperature=0.8, top=40):
    """Yield up to `count` tokens that follow `prompt`: the likeliest, if `temperature` is 0."""
    step, cache = rl.compile(model), model.new_cache(1, len(prompt) + count)
    ids, start = rl.tensor([prompt]), 0
    for _ in range(count):
        scores, choices = step(ids, cache, start)[0, -1].topk(top)
        chosen = rl.multinomial((scores / temperature).softmax(0), 1).item() if temperature else 0
        token = choices[chosen].item()
        if token == model.config["eos_token_id"]:
            return
        yield token
        ids, start = rl.tensor([[token]]), start + ids.shape[1]


def fine_tune(model, tokens, steps, lr):
    """Train on random excerpts of the first nine tenths of `tokens`, and score the rest."""
    excerpts, cut = rl.tensor(tokens).unfold(0, EXCERPT + 1, 1), len(tokens) * 9 // 10
    batches = excerpts[rl.randint(cut - EXCERPT, (steps, BATCH))]
    held_out = excerpts[cut::EXCERPT][: 4 * BATCH].split(BATCH)
    return rl.fit(
        model,
        [(batch[:, :-1], batch[:, 1:]) for batch in batches],
        optimizer=optim.AdamW(model.parameters(), lr),
        loss=lambda scores, targets: F.cross_entropy(scores.flatten(0, 1), targets.flatten()),
        valid=[(batch[:, :-1], batch[:, 1:]) for batch in held_out],
        callbacks=[train.ClipGradients(1.0)],
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=60)
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--train", type=Path, metavar="TEXT_FILE")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--lr", type=float, default=1e-4)
    parser.add_argument("--out", type=Path, metavar="FOLDER")
    args = parser.parse_args(argv)
    if args.out and args.out.exists():
        parser.error(f"{args.out} exists already; give --out a new folder")
    if args.temperature < 0 or min(args.tokens, args.steps) < 1:
        parser.error("--tokens and --steps must be positive, and --temperature 0 or more")
    model, vocabulary = load(args.model), pretrained.find_file(args.model, "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(vocabulary)).compile()
    prompt = tokenizer.encode(args.prompt).ids or [model.config["bos_token_id"]]
    if len(prompt) + args.tokens > (most := model.config["n_positions"]):
        parser.error(f"the prompt's {len(prompt)} tokens and {args.tokens} more exceed {most}")

    rl.manual_seed(args.seed)
    if args.train:
        tokens = tokenizer.encode(args.train.read_text(encoding="utf-8-sig")).ids
        if len(tokens) < (least := 10 * (EXCERPT + 1)):
            parser.error(f"the text has {len(tokens)} tokens, but needs at least {least}")
        fine_tune(model, tokens, args.steps, args.lr)
    if args.out:
        save(model, args.out)
        shutil.copyfile(vocabulary, args.out / "tokenizer.json")
    written = list(generate(model.eval(), prompt, args.tokens, args.temperature))
    print(tokenizer.decode(prompt + written))


if __name__ == "__main__":
    main()
