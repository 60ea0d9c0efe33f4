"""Pretrained weights in the forms that torchvision, timm and transformers publish."""

import enum
import os
import re
from typing import Any, NoReturn

from rushlight import nn
from rushlight._engine.api import Tensor
from rushlight.pretrained import Source, load_config, load_weights
from rushlight.vision import transforms as T

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# From transformers' names for a ResNet's layers to torchvision's, applied in this order.
_RENAMINGS: list[tuple[str, Any]] = [
    (r"^(resnet\.)?embedder\.embedder", "layer.0"),
    (r"^(?:resnet\.)?encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
    (r"\blayer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}"),
    (r"\blayer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"^classifier\.1", "fc"),
]
# Settings of transformers that change what a ResNet computes, but not its weights' shapes.
_USUAL_RESNET = {"hidden_act": "relu", "downsample_in_bottleneck": False}


class WeightsEnum(enum.Enum):
    """The weights that torchvision publishes for a model. A value is their name on the Hub."""

    def transforms(self) -> T.Compose:
        """The steps from a picture, or a tensor of one, to what these weights were tested on."""
        is_later_recipe = ".tv2_" in self.value or "64x4d" in self.value
        return _steps(232 if is_later_recipe else 256, 224, "bilinear")

    @property
    def meta(self) -> NoReturn:
        raise NotImplementedError(
            "rushlight has no `meta` for weights. The names of ImageNet's classes are in "
            "rushlight.pretrained.load_config('microsoft/resnet-50')['id2label']."
        )


def torchvision_weights(title: str, versions: int) -> Any:
    """torchvision's class `{title}_Weights`. timm keeps copies of its files on the Hub."""
    members = [
        (f"IMAGENET1K_V{number}", f"timm/{title.lower()}.{tag}_in1k")
        for number, tag in enumerate(("tv", "tv2")[:versions], 1)
    ]
    make: Any = WeightsEnum
    weights = make(
        f"{title}_Weights",
        [*members, ("DEFAULT", members[-1][1])],
        module="rushlight.vision.models",
    )
    weights.__doc__ = f"The weights that torchvision publishes for {title}."
    return weights


def preprocessing(weights: Source | WeightsEnum) -> T.Compose:
    """The steps from a picture, or a tensor of one, to the input that `weights` were tested on."""
    if isinstance(weights, WeightsEnum):
        return weights.transforms()
    try:
        return _published_steps(weights)
    except KeyError as error:
        raise ValueError(
            f"preprocessing: {weights} does not describe a resize and a central crop as the "
            f"ResNets of timm and transformers do: {error} is missing or unknown."
        ) from None


def _published_steps(weights: Source) -> T.Compose:
    if timm := load_config(weights).get("pretrained_cfg"):
        side, mean, std = timm["input_size"][-1], timm["mean"], timm["std"]
        return _steps(int(side / timm["crop_pct"]), side, timm["interpolation"], mean, std)
    found = load_config(weights, "preprocessor_config.json")
    side = found["size"]["shortest_edge"] if isinstance(found["size"], dict) else found["size"]
    mode = {2: "bilinear", 3: "bicubic"}[found["resample"]]
    return _steps(
        int(side / found["crop_pct"]), side, mode, found["image_mean"], found["image_std"]
    )


def _steps(
    resized: int, cropped: int, mode: str, mean: Any = IMAGENET_MEAN, std: Any = IMAGENET_STD
) -> T.Compose:
    resize = T.Resize(resized, T.InterpolationMode(mode))
    return T.Compose([resize, T.CenterCrop(cropped), _to_unit_range, T.Normalize(mean, std)])


def _to_unit_range(image: Any) -> Tensor:
    is_tensor = isinstance(image, Tensor)
    return (T.functional.convert_image_dtype if is_tensor else T.functional.to_tensor)(image)


def read_weights(name: str, source: Source) -> dict[str, Tensor]:
    """The tensors of `source` under torchvision's keys, unless it says that it is another model."""
    state = load_weights(source)
    has_config = not os.path.exists(source) or os.path.isfile(os.path.join(source, "config.json"))
    config = load_config(source) if has_config else {}
    if config.get("architecture", name) != name:
        raise ValueError(f"{name}: {source} holds weights for {config['architecture']}.")
    if config.get("model_type") != "resnet":
        return state
    for setting, usual in _USUAL_RESNET.items():
        if config.get(setting, usual) != usual:
            raise ValueError(f"{name}: {source} has {setting}={config[setting]}, not {usual}.")
    for pattern, new in _RENAMINGS:
        state = {re.sub(pattern, new, key): value for key, value in state.items()}
    return state


def classes_in(state: dict[str, Tensor], head: str) -> int | None:
    """How many classes the weights tell apart, if they have a last layer."""
    weight = state.get(f"{head}.weight")
    return len(weight) if weight is not None and weight.ndim == 2 else None


def load_into(model: nn.Module, state: dict[str, Tensor], head: str) -> None:
    """Load all of `state`, but leave the last layer new if it has another number of classes."""
    own = model.state_dict()
    if classes_in(state, head) != classes_in(own, head):
        state = state | {key: value for key, value in own.items() if key.startswith(f"{head}.")}
    model.load_state_dict(state)
