"""A `__version__` that scripts can compare as they compare PyTorch's."""

import operator
import re
from collections.abc import Callable
from typing import Any


def _release(version: Any) -> list[int]:
    """The first three numbers of a string, a tuple or a parsed version."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    found = re.match(r"\d+(\.\d+)*", text)
    return [*map(int, found[0].split(".")), 0, 0][:3] if found else []


def _by_release(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda self, other: compare(_release(self), _release(other))


class Version(str):
    """A string that is ordered by its numbers.

    >>> Version("2.13.0") > "2.8", Version("2.13.0") >= (2, 13)
    (True, True)
    """

    __eq__, __ne__ = _by_release(operator.eq), _by_release(operator.ne)
    __lt__, __le__ = _by_release(operator.lt), _by_release(operator.le)
    __gt__, __ge__ = _by_release(operator.gt), _by_release(operator.ge)
    __hash__ = str.__hash__
