"""Draw the shipped sample of digits from a folder of MNIST's IDX files."""

import argparse
from pathlib import Path

import numpy as np

from rushlight.vision.idx import SAMPLE, read_split, write_idx

PER_DIGIT = {"train": 500, "t10k": 100}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="folder with the full data set")
    parser.add_argument("--out", type=Path, default=SAMPLE, help="folder to write the sample to")
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    for prefix, count in PER_DIGIT.items():
        images, labels = read_split(args.source, train=prefix == "train")
        rng = np.random.default_rng(0)
        drawn = [rng.choice(np.flatnonzero(labels == d), count, replace=False) for d in range(10)]
        rows = np.sort(np.concatenate(drawn))
        write_idx(args.out / f"{prefix}-images-idx3-ubyte.gz", images[rows])
        write_idx(args.out / f"{prefix}-labels-idx1-ubyte.gz", labels[rows])


if __name__ == "__main__":
    main()
