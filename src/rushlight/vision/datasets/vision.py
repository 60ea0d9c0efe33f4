"""What all image data sets share."""

import os
from collections.abc import Callable
from typing import Any

from rushlight.utils.data import Dataset

Root = str | os.PathLike[str]
Transform = Callable[[Any], Any] | None


class VisionDataset(Dataset[tuple[Any, Any]]):
    """A base for data sets under a folder, `root`, that transform samples as they are read.

    `transforms` takes an image and its target together, and excludes the other two.
    """

    def __init__(
        self,
        root: Any = None,
        transforms: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        separate = transform is not None or target_transform is not None
        if separate and transforms is not None:
            raise ValueError(
                f"{type(self).__name__}: pass transforms, or transform and target_transform, "
                "but not both."
            )
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self.transforms = _Separately(transform, target_transform) if separate else transforms

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def extra_repr(self) -> str:
        """Further lines for the data set's description."""
        return ""

    def __repr__(self) -> str:
        lines = [f"Dataset {type(self).__name__}", f"Number of datapoints: {len(self)}"]
        if self.root is not None:
            lines.append(f"Root location: {self.root}")
        lines += self.extra_repr().splitlines()
        for name, each in ("Transform", self.transform), ("Target", self.target_transform):
            if each is not None:
                lines += f"{name}: {each!r}".splitlines()
        return "\n    ".join(lines)


def applied(transform: Transform, value: Any) -> Any:
    """`value` after a transform that may be absent."""
    return value if transform is None else transform(value)


class _Separately:
    def __init__(self, transform: Transform, target_transform: Transform) -> None:
        self.transform, self.target_transform = transform, target_transform

    def __call__(self, input: Any, target: Any) -> tuple[Any, Any]:
        return applied(self.transform, input), applied(self.target_transform, target)
