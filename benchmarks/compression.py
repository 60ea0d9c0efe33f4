"""Test accuracy on MNIST when ranks send compressed gradients. Start it as a job:

rushlight run --ranks 2 -m benchmarks.compression FOLDER_OF_IDX_FILES
"""

import argparse
import statistics
from pathlib import Path

import rushlight as rl
from benchmarks.report import print_table
from rushlight.cli.images import load_images
from rushlight.cli.models import MODELS, build
from rushlight.utils.data import DataLoader

WAYS = {
    "float32": {},
    "float16": {"gradient_dtype": rl.float16},
    "bfloat16": {"gradient_dtype": rl.bfloat16},
    "top 5%": {"top_k": 0.05},
    "top 1%": {"top_k": 0.01},
}


def accuracy(images, card, epochs, options, seed):
    rl.manual_seed(seed)
    model = rl.nn.parallel.DistributedDataParallel(build(card), **options)
    batches = DataLoader(images.train.dataset(), 64, shuffle=True)
    optimizer = rl.optim.Adam(model.parameters())
    cycle = rl.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.001, epochs * len(batches), cycle_momentum=False
    )
    history = rl.fit(
        model,
        batches,
        optimizer=optimizer,
        loss=rl.nn.functional.cross_entropy,
        epochs=epochs,
        valid=DataLoader(images.test.dataset(), 256),
        metrics=[rl.train.accuracy],
        callbacks=[rl.train.Schedule(cycle)],
        progress=False,
    )
    return history["valid_accuracy"][-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", choices=MODELS, default="mlp")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS))
    args = parser.parse_args()
    rl.distributed.init_process_group()
    images = load_images(args.data, None)
    card = images.card() | {"model": args.model}
    rows = []
    for name in args.only:
        runs = [accuracy(images, card, args.epochs, WAYS[name], seed) for seed in range(args.seeds)]
        rows.append((name, f"{statistics.mean(runs):.2%}", f"{min(runs):.2%} to {max(runs):.2%}"))
    if rl.distributed.get_rank() == 0:
        print_table(args.model, ("gradients", "mean test accuracy", "range"), rows)


if __name__ == "__main__":
    main()
