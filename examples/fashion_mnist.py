"""Tell ten kinds of clothing apart, with a small network and one cycle of the learning rate.

    python examples/fashion_mnist.py [ROOT] [--epochs N]

Fashion-MNIST is downloaded to ROOT/FashionMNIST/raw, unless its four files are there.

Expected, with the defaults: a little over 92% on the test images.
"""

import argparse

import rushlight as rl
from rushlight import nn, optim, train
from rushlight.utils.data import DataLoader
from rushlight.vision import datasets
from rushlight.vision import transforms as T

BATCH, MEAN, STD = 128, 0.286, 0.353


def network():
    """(N, 1, 28, 28) in, (N, 10) out. Pooling comes first, so the norms have a quarter to do."""

    def block(inputs, outputs, *pooling):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(convolution, *pooling, nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        block(1, 32, nn.MaxPool2d(2)),
        block(32, 32, nn.MaxPool2d(2)),
        block(32, 64),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128, bias=False),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def recipe(model, steps):
    """The loss, the optimizer and its schedule."""
    optimizer = optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    cycle = optim.lr_scheduler.OneCycleLR(
        optimizer, 0.008, steps, pct_start=0.2, anneal_strategy="linear"
    )
    return nn.CrossEntropyLoss(label_smoothing=0.1), optimizer, cycle


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", nargs="?", default="data")
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args(argv)
    prepare = T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)])
    seen = datasets.FashionMNIST(args.root, train=True, transform=prepare, download=True)
    unseen = datasets.FashionMNIST(args.root, train=False, transform=prepare, download=True)

    rl.manual_seed(0)
    model, batches = network(), DataLoader(seen, BATCH, shuffle=True)
    loss, optimizer, cycle = recipe(model, args.epochs * len(batches))
    return rl.fit(
        model,
        batches,
        optimizer=optimizer,
        loss=loss,
        epochs=args.epochs,
        valid=DataLoader(unseen, BATCH),
        metrics=[train.accuracy],
        callbacks=[train.Schedule(cycle)],
    )


if __name__ == "__main__":
    main()
