"""Published weights, by their name on the Hugging Face Hub, from a folder or from one file.

A source is a path that exists, or else a name such as "timm/resnet18.a1_in1k". A name may end in
"@" and a branch, tag or commit. Nothing from a source is ever run.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rushlight._engine.api import Tensor
from rushlight._engine.core import extras
from rushlight.serialization import load

__all__ = ["Source", "find_file", "load_config", "load_weights"]

Source = str | os.PathLike[str]

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
_FILE_ENDINGS = (".bin", ".pt", ".pth", ".safetensors")
_INDEX = ".index.json"  # of weights that are split into several files
_WEIGHT_FILES = [
    name + ending for name in ("model.safetensors", "pytorch_model.bin") for ending in ("", _INDEX)
]


def find_file(source: Source, *names: str) -> Path:
    """The first of the files `names` that `source` has. One from the Hub is downloaded once."""
    for name in names:  # an index of shards chooses them, and may come from anywhere
        if Path(name).anchor or os.pardir in Path(name).parts:
            raise ValueError(f"{source} cannot have {name}, which is outside its folder.")
    if os.path.exists(source):
        for name in names:
            if Path(source, name).is_file():
                return Path(source, name)
        raise FileNotFoundError(f"{source} has no {' or '.join(names)}.")
    match = isinstance(source, str) and _HUB_NAME.fullmatch(source)
    if not match or match[1].endswith(_FILE_ENDINGS):
        raise FileNotFoundError(
            f"{source} does not exist, and is not a name on the Hugging Face Hub, such as "
            "'timm/resnet18.a1_in1k'."
        )
    return _download(match[1], match[2], names)


def load_config(source: Source, name: str = "config.json") -> dict[str, Any]:
    """Read one of the JSON files that come with a model."""
    path = find_file(source, name)
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} does not hold JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError(f"{path} does not hold a JSON object, but a {type(config).__name__}.")
    return config


def load_weights(source: Source) -> dict[str, Tensor]:
    """Read a model's tensors onto the CPU, under the names that its publisher gave them."""
    paths = [Path(source) if os.path.isfile(source) else find_file(source, *_WEIGHT_FILES)]
    if paths[0].name.endswith(_INDEX):
        folder = paths[0].parent if os.path.exists(source) else source
        paths = [find_file(folder, name) for name in _shards(paths[0])]
    weights: dict[str, Tensor] = {}
    for path in paths:
        part = load(path, map_location="cpu")
        if not isinstance(part, Mapping) or not all(isinstance(x, Tensor) for x in part.values()):
            raise ValueError(
                f"{path} is not a state_dict, which holds only tensors. If it has one inside, "
                "take that from rushlight.load(path) and pass it to load_state_dict."
            )
        weights.update(part)
    return weights


def _shards(index: Path) -> list[str]:
    files = load_config(index.parent, index.name).get("weight_map")
    if not (files and isinstance(files, dict) and all(type(x) is str for x in files.values())):
        raise ValueError(f"{index} lacks a weight_map that names the file of each tensor.")
    return list(dict.fromkeys(files.values()))


def _download(repository: str, revision: str | None, names: tuple[str, ...]) -> Path:
    need = f"{repository} is not on disk, and the Hugging Face Hub needs its client"
    hub, failures = extras.require("huggingface_hub", "hub", need), []
    for name in names:
        try:
            return Path(hub.hf_hub_download(repository, name, revision=revision))
        except hub.errors.EntryNotFoundError as error:  # absent, or the Hub is out of reach
            failures.append(error)
    raise FileNotFoundError(
        f"{repository} is not on disk, and the Hugging Face Hub gave no {' or '.join(names)} "
        f"for it: {failures[0]}"
    ) from failures[0]
