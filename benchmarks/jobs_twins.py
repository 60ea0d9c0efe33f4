"""The three jobs in plain PyTorch: `python -m benchmarks.jobs_twins EXAMPLE ARGUMENTS`.

Each takes its example's arguments and prints its lines. They run eagerly, with channels last and
fused optimizers, and without torchvision, whose import and transforms would only add time.
"""

import argparse
import ast
import gzip
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset

EXAMPLES = Path(__file__).parents[1] / "examples"
CHANNELS_LAST = torch.channels_last


def definitions_of(example):
    """An example's classes, functions and constants, on PyTorch, so that both train one model."""
    tree = ast.parse((EXAMPLES / f"{example}.py").read_text())
    tree.body = [each for each in tree.body if not isinstance(each, ast.Import | ast.ImportFrom)]
    names = {"__name__": example, "rl": torch, "F": F, "nn": nn, "optim": optim}
    exec(compile(tree, example, "exec"), names)
    return SimpleNamespace(**names)


def fit(model, data, valid, loss, optimizer, epochs, cycle=None, clip=None, checkpoint=None):
    """The usual loop. It saves after each epoch, and starts from the checkpoint if there is one."""
    parts, done = [part for part in (model, optimizer, cycle) if part], 0
    if checkpoint and checkpoint.exists():
        done, generator, states = torch.load(checkpoint)
        torch.set_rng_state(generator)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for epoch in range(done + 1, epochs + 1):
        model.train()
        for inputs, targets in data:
            optimizer.zero_grad()
            loss(model(inputs), targets).backward()
            if clip:
                nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            if cycle:
                cycle.step()
        model.eval()
        with torch.no_grad():
            pairs = [(model(inputs), targets) for inputs, targets in valid]
        scores, targets = map(torch.cat, zip(*pairs, strict=True))
        if checkpoint:
            states = [part.state_dict() for part in parts]
            torch.save((epoch, torch.get_rng_state(), states), checkpoint)
        print(
            f"Epoch {epoch}/{epochs}: valid_loss {loss(scores, targets):.4f}, "
            f"valid_accuracy {(scores.argmax(-1) == targets).float().mean():.4f}",
            flush=True,
        )


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet18(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, classes)

    def forward(self, x):
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class Pictures:
    """Folders of JPEGs, scaled, cropped and normalised as timm's ResNet-18 needs."""

    MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    def __init__(self, root):
        self.classes = sorted(folder.name for folder in root.iterdir())
        self.paths = sorted(root.glob("*/*.jpg"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        from PIL import Image

        picture = Image.open(self.paths[index]).convert("RGB")
        width, height = (235 * side // min(picture.size) for side in picture.size)
        left, top = round((width - 224) / 2), round((height - 224) / 2)
        picture = picture.resize((width, height), Image.BICUBIC)
        pixels = torch.from_numpy(np.array(picture.crop((left, top, left + 224, top + 224))))
        image = (pixels / 255).permute(2, 0, 1).contiguous()
        image.sub_(self.MEAN[:, None, None]).div_(self.STD[:, None, None])
        return image, self.classes.index(self.paths[index].parent.name)


def finetune_resnet(example, args):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    seen, unseen = Pictures(args.source / "train"), Pictures(args.source / "val")
    model = ResNet18(len(seen.classes))
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    model.load_state_dict(weights | model.fc.state_dict(prefix="fc."))
    model.to(memory_format=CHANNELS_LAST)
    data, valid = DataLoader(seen, example.BATCH, shuffle=True), DataLoader(unseen, example.BATCH)
    optimizer = optim.Adam(model.parameters(), lr=0.001, fused=True)
    checkpoint = args.out.with_suffix(".pt")
    fit(model, data, valid, F.cross_entropy, optimizer, args.epochs, checkpoint=checkpoint)
    options = {"input_names": ["images"], "dynamic_axes": {"images": {0: "batch"}}}
    # The older exporter is the quicker one.
    torch.onnx.export(model, unseen[0][0][None], args.out, dynamo=False, **options)


def char_gpt(example, args):
    text = example.python_reference()
    alphabet = sorted(set(text))
    numbers = {character: number for number, character in enumerate(alphabet)}
    ids, cut = torch.tensor([numbers[character] for character in text]), len(text) * 9 // 10
    model, epochs = example.GPT(len(alphabet), width=128, depth=3), example.EPOCHS
    steps = math.ceil(args.steps / epochs)
    optimizer = optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    cycle = optim.lr_scheduler.OneCycleLR(optimizer, 0.004, steps * epochs, pct_start=0.1)
    data, valid = example.Excerpts(ids[:cut], steps), list(example.Excerpts(ids[cut:], 8))
    loss = example.next_character_loss
    fit(model, data, valid, loss, optimizer, epochs, cycle, clip=1.0, checkpoint=args.checkpoint)
    print("".join(alphabet[number] for number in model.sample(ids[: example.CONTEXT], 300)))


def fashion_mnist(example, args):
    def read(name, header):
        packed = (args.source / f"FashionMNIST/raw/{name}-ubyte.gz").read_bytes()
        return torch.tensor(np.frombuffer(gzip.decompress(packed), np.uint8, offset=header))

    def batches(split, shuffle):
        images = read(f"{split}-images-idx3", 16).view(-1, 1, 28, 28) / 255
        images.sub_(example.MEAN).div_(example.STD)
        labels = read(f"{split}-labels-idx1", 8).long()
        return DataLoader(TensorDataset(images, labels), example.BATCH, shuffle=shuffle)

    data, valid = batches("train", shuffle=True), batches("t10k", shuffle=False)
    model = example.network().to(memory_format=CHANNELS_LAST)
    loss, optimizer, cycle = example.recipe(model, args.epochs * len(data))
    fit(model, data, valid, loss, optimizer, args.epochs, cycle)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("source", nargs="?", type=Path)
    for option, kind in {"epochs": int, "steps": int, "out": Path, "checkpoint": Path}.items():
        parser.add_argument(f"--{option}", type=kind)
    twins = {twin.__name__: twin for twin in (finetune_resnet, char_gpt, fashion_mnist)}
    torch.manual_seed(0)
    twins[sys.argv[1]](definitions_of(sys.argv[1]), parser.parse_args(sys.argv[2:]))
