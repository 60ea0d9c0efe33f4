"""Transforms made of other transforms."""

import bisect
import itertools
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight.vision.transforms._base import Sometimes
from rushlight.vision.transforms._chance import permutation, uniform

__all__ = ["Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]

Step = Callable[..., Any]


def in_turn(steps: Iterable[Step], value: Any) -> Any:
    """Pass a value through each step."""
    for step in steps:
        value = step(value)
    return value


class _Several:
    def __init__(self, transforms: Sequence[Step]) -> None:
        if not isinstance(transforms, Iterable):
            raise TypeError(f"{type(self).__name__}: needs a list of transforms: {transforms!r}.")
        self.transforms = transforms

    def __repr__(self) -> str:
        lines = "".join(f"{each!r}\n" for each in self.transforms)
        return f"{type(self).__name__}(\n{textwrap.indent(lines, '    ')})"


class Compose(_Several):
    """Apply transforms one after another."""

    def __call__(self, img: Any) -> Any:
        return in_turn(self.transforms, img)


class RandomOrder(_Several):
    """Apply all the transforms, in a random order."""

    def __call__(self, img: Any) -> Any:
        return in_turn([self.transforms[at] for at in permutation(len(self.transforms))], img)


class RandomChoice(_Several):
    """Apply one of the transforms, chosen evenly or by the weights `p`."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        if p is not None and (len(p) != len(transforms) or min(p) < 0 or not sum(p) > 0):
            raise ValueError(
                f"RandomChoice: p is {p}, but needs {len(transforms)} weights, "
                "none negative and not all zero."
            )
        self.p = p

    def __call__(self, *args: Any) -> Any:
        ends = list(itertools.accumulate([1] * len(self.transforms) if self.p is None else self.p))
        return self.transforms[bisect.bisect(ends, uniform(0, ends[-1]))](*args)


class RandomApply(Sometimes):
    """With probability `p`, apply all the transforms."""

    def __init__(self, transforms: Iterable[Step], p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def _act(self, img: Any) -> Any:
        return in_turn(self.transforms, img)


class Lambda:
    """Apply a function."""

    def __init__(self, lambd: Step) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda: needs a function, not {type(lambd).__name__}.")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return "Lambda()"
