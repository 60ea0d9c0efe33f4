"""The functions that build a model of a named size."""

from collections.abc import Callable
from typing import Any, TypeVar

from rushlight import nn

M = TypeVar("M", bound=nn.Module)

_builders: dict[str, Callable[..., nn.Module]] = {}


def builder(name: str, summary: str, build: Callable[..., M], **fixed: Any) -> Callable[..., M]:
    """Make and list the function `name`, which calls `build` with `fixed` and its own keywords."""

    def model(
        *, weights: None = None, progress: bool = True, pretrained: bool = False, **kwargs: Any
    ) -> M:
        if weights is not None or pretrained:
            raise NotImplementedError(
                f"{name}: rushlight does not download pretrained weights. Get torchvision's file, "
                f"and call {name}().load_state_dict(rushlight.load(path))."
            )
        return build(**fixed, **kwargs)

    model.__name__ = model.__qualname__ = name
    model.__module__ = build.__module__
    model.__doc__ = f"{summary} Keywords, such as `num_classes`, go to the model's class."
    _builders[name] = model
    return model


def list_models() -> list[str]:
    """The names that `get_model` knows."""
    return sorted(_builders)


def get_model(name: str, **config: Any) -> nn.Module:
    """Build a model by its name."""
    if name.lower() not in _builders:
        raise ValueError(f"get_model: {name!r} is not one of {', '.join(list_models())}.")
    return _builders[name.lower()](**config)
