"""The functions that build a model of a named size."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from rushlight import nn
from rushlight.pretrained import Source
from rushlight.vision.models._weights import WeightsEnum, classes_in, load_into, read_weights

M = TypeVar("M", bound=nn.Module)

_builders: dict[str, Callable[..., nn.Module]] = {}


def builder(
    name: str,
    summary: str,
    build: Callable[..., M],
    head: str,
    published: type[WeightsEnum] | None = None,
    **fixed: Any,
) -> Callable[..., M]:
    """Make and list the function `name`, which calls `build` with `fixed` and its own keywords.

    `head` names the layer that scores the classes, and `published` lists torchvision's weights.
    """

    def model(
        *,
        weights: Source | WeightsEnum | None = None,
        progress: bool = True,
        pretrained: bool = False,
        **kwargs: Any,
    ) -> M:
        if weights is None and not pretrained:
            return build(**fixed, **kwargs)
        source = _source(name, "IMAGENET1K_V1" if weights is None else weights, published)
        state = read_weights(name, source)
        if classes := classes_in(state, head):
            kwargs.setdefault("num_classes", classes)
        built = build(**fixed, **kwargs)
        try:
            load_into(built, state, head)
        except RuntimeError as error:
            raise RuntimeError(f"{name}: {source} does not fit this model.\n{error}") from None
        return built

    model.__name__ = model.__qualname__ = name
    model.__module__ = build.__module__
    model.__doc__ = (
        f"{summary}\n\n`weights` is a name on the Hugging Face Hub, a folder or a file. Other "
        "keywords go to the model's class. With a `num_classes` that the weights do not have, "
        "the last layer starts anew."
    )
    _builders[name] = model
    return model


def _source(
    name: str, weights: Source | WeightsEnum, published: type[WeightsEnum] | None
) -> Source:
    """Where to find `weights`, which may be in one of torchvision's spellings."""
    known = dict(published.__members__) if published else {}
    if isinstance(weights, WeightsEnum):
        if weights not in known.values():
            raise TypeError(f"{name}: {weights} belongs to another model.")
        return str(weights.value)
    if not isinstance(weights, str | os.PathLike):
        raise TypeError(f"{name}: got weights={weights!r}, but needs a name or a path.")
    spelled = re.fullmatch(r"(\w+_Weights\.)?(DEFAULT|IMAGENET1K_\w+)", str(weights))
    if not spelled:
        return weights
    if not published:
        raise NotImplementedError(
            f"{name}: only torchvision's ResNets are downloaded by such names as {weights!r}. Get "
            f"torchvision's file for this model, and call {name}(weights=path)."
        )
    if spelled[2] not in known or spelled[1] not in (None, f"{published.__name__}."):
        raise KeyError(f"{name}: got weights={weights!r}, but torchvision has {', '.join(known)}.")
    return str(known[spelled[2]].value)


def list_models() -> list[str]:
    """The names that `get_model` knows."""
    return sorted(_builders)


def get_model(name: str, **config: Any) -> nn.Module:
    """Build a model by its name."""
    if name.lower() not in _builders:
        raise ValueError(f"get_model: {name!r} is not one of {', '.join(list_models())}.")
    return _builders[name.lower()](**config)
