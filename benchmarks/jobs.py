"""Time three whole jobs from `examples/` beside PyTorch, from the command to the process's end.

The exit status is 1 if a job fails or misses its goal.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.process import MALLOC_SETTINGS
from benchmarks.report import print_table

ROOT = Path(__file__).parents[1]
CONTENDERS = ("rushlight, cold", "rushlight, warm", "PyTorch")
WEIGHTS = "timm/resnet18.a1_in1k"
TO_TRAIN, TO_TEST = 25, 5  # pictures of each class


class Contender:
    """Runs an example or its twin in new processes, and adds up their time."""

    def __init__(self, name, folder, kernels):
        self.folder, self.is_peer, self.seconds, self.output = folder, name == "PyTorch", 0.0, ""
        settings = MALLOC_SETTINGS if self.is_peer else {"RUSHLIGHT_CACHE": str(kernels)}
        self.environment = os.environ | settings | {"PYTHONWARNINGS": "ignore::DeprecationWarning"}
        folder.mkdir()

    def run(self, example, *arguments, interrupt_after=None):
        """Ctrl-C follows the line that starts with `interrupt_after`."""
        program = ["-m", "benchmarks.jobs_twins", example]
        command = [sys.executable, *(program if self.is_peer else [f"examples/{example}.py"])]
        began = time.perf_counter()
        with subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=ROOT,
            env=self.environment,
        ) as child:
            for line in child.stdout:
                self.output += line
                if interrupt_after and line.startswith(interrupt_after):
                    child.send_signal(signal.SIGINT)
        self.seconds += time.perf_counter() - began
        if child.returncode != (-signal.SIGINT if interrupt_after else 0):
            raise SystemExit(f"{self.output}\n{example} ended with status {child.returncode}.")

    def last(self, column):
        return float(re.findall(rf"{column} ([\d.]+|nan)", self.output)[-1])


def write_pictures(fashion, folder):
    """Fashion-MNIST's images as tinted, grainy JPEGs of 640 x 480 and about 70 kB."""
    from PIL import Image

    from rushlight.vision.idx import read_split

    images, labels = read_split(fashion, train=False)
    rng = np.random.default_rng(0)
    grain = rng.normal(0, 8, (480, 640, 3)).astype(np.float32)
    for label in range(10):
        for n, image in enumerate(images[labels == label][: TO_TRAIN + TO_TEST]):
            grey = np.asarray(Image.fromarray(image).resize((640, 480), Image.BICUBIC))
            pixels = grey[..., None] * rng.uniform(0.5, 1, 3).astype(np.float32) + grain
            path = folder / ("val" if n < TO_TEST else "train") / f"{label}/{n}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def accuracy_in_onnxruntime(model, pictures):
    import onnxruntime

    from rushlight.utils.data import DataLoader
    from rushlight.vision import datasets, models

    data = datasets.ImageFolder(pictures, models.preprocessing(WEIGHTS))
    [(images, labels)] = DataLoader(data, len(data))
    [scores] = onnxruntime.InferenceSession(model).run(None, {"images": images.numpy()})
    return np.mean(scores.argmax(1) == labels.numpy())


def finetune(contender, scratch, args):
    from rushlight.pretrained import find_file

    pictures, model = scratch / "pictures", contender.folder / "resnet.onnx"
    if not pictures.exists():
        write_pictures(args.fashion, pictures)
        find_file(WEIGHTS, "model.safetensors")  # so that no contender pays for the download
    contender.run("finetune_resnet", pictures, "--epochs=2", f"--out={model}")
    trained = contender.last("valid_accuracy")
    exported = accuracy_in_onnxruntime(model, pictures / "val")
    return f"{trained:.0%}, in onnxruntime {exported:.0%}", 0.5 < trained == round(exported, 4)


def resume(contender, scratch, args):
    arguments = f"--steps={args.steps}", f"--checkpoint={contender.folder / 'gpt.pt'}"
    contender.run("char_gpt", *arguments, interrupt_after="Epoch 2/")
    contender.run("char_gpt", *arguments)
    loss, epochs = (
        contender.last("valid_loss"),
        re.findall(r"^Epoch (\d)/5:", contender.output, re.M),
    )
    return f"loss {loss:.2f}", epochs == list("12345") and loss < 3


def fashion(contender, scratch, args):
    (contender.folder / "FashionMNIST").mkdir()
    (contender.folder / "FashionMNIST/raw").symlink_to(args.fashion.resolve())
    contender.run("fashion_mnist", contender.folder, "--epochs=2")
    accuracy = contender.last("valid_accuracy")
    return f"{accuracy:.2%}", accuracy >= 0.92


# Each does its job by a contender, and returns the result and whether that is good enough.
JOBS = {job.__name__: job for job in (finetune, resume, fashion)}


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks jobs", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=list(JOBS), help=f"any of {', '.join(JOBS)} (default: all)")
    add("--steps", type=int, default=300, help="of the GPT (default: 300)")
    add(
        "--fashion",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder of Fashion-MNIST's four .gz files (default: dataset-fashion-mnist's)",
    )
    args = parser.parse_args(arguments)
    if unknown := [name for name in args.names if name not in JOBS]:
        parser.error(f"got {', '.join(unknown)}, but the names are {', '.join(JOBS)}")
    if set(args.names) != {"resume"} and not args.fashion.is_dir():
        parser.error(f"{args.fashion} is missing: install dataset-fashion-mnist, or give --fashion")
    return args


def time_job(name, args):
    """rushlight runs twice: from an empty kernel cache, and from the cache that this leaves."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        contenders = [Contender(each, scratch / each, scratch / "kernels") for each in CONTENDERS]
        results = [JOBS[name](contender, scratch, args) for contender in contenders]
    rows = [
        (label, f"{each.seconds:.1f}", f"{contenders[-1].seconds / each.seconds:.2f}x", result)
        for label, each, (result, _) in zip(CONTENDERS, contenders, results, strict=True)
    ]
    print_table(name, ("contender", "seconds", "vs PyTorch", "result"), rows)
    return all(passed for _, passed in results)


def main(arguments):
    args = parse_arguments(arguments)
    passed = [time_job(name, args) for name in args.names]
    return all(passed)
