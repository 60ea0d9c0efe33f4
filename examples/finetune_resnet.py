"""Fine-tune a pretrained ResNet-18 on folders of pictures, and export it to ONNX.

    python examples/finetune_resnet.py FOLDER [--epochs N] [--weights SOURCE] [--out FILE.onnx]

FOLDER holds train/<class>/*.jpg and val/<class>/*.jpg. It needs pip install ".[hub,onnx,vision]"

Expected, with 25 pictures of each of Fashion-MNIST's ten classes: about 60% after two epochs.
"""

import argparse
from pathlib import Path

import rushlight as rl
from rushlight import nn, optim, train
from rushlight.utils.data import DataLoader
from rushlight.vision import datasets, models

BATCH = 16


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--weights", default="timm/resnet18.a1_in1k")
    parser.add_argument("--out", type=Path, default="resnet.onnx")
    args = parser.parse_args(argv)
    prepare = models.preprocessing(args.weights)
    seen, unseen = (datasets.ImageFolder(args.folder / part, prepare) for part in ("train", "val"))
    if seen.classes != unseen.classes:
        parser.error(f"train/ has the classes {seen.classes}, but val/ has {unseen.classes}")

    rl.manual_seed(0)
    model = models.resnet18(weights=args.weights, num_classes=len(seen.classes))
    history = rl.fit(
        model,
        DataLoader(seen, BATCH, shuffle=True),
        optimizer=optim.Adam(model.parameters(), lr=0.001),
        loss=nn.CrossEntropyLoss(),
        epochs=args.epochs,
        valid=DataLoader(unseen, BATCH),
        metrics=[train.accuracy],
        callbacks=[train.Checkpoint(args.out.with_suffix(".pt"))],
    )
    picture, _ = unseen[0]
    any_batch = {"images": {0: "batch"}}
    rl.onnx.export(model, picture[None], args.out, input_names=["images"], dynamic_axes=any_batch)
    print(f"{args.out} scores {', '.join(seen.classes)}")
    return history


if __name__ == "__main__":
    main()
