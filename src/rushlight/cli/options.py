"""Types of options, whose errors say what was needed."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def _number(kind: type, needed: str, valid: Callable[[Any], bool]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        with suppress(ValueError):
            if valid(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"got {text!r}, but needs {needed}")

    return parse


count = _number(int, "a whole number above 0", lambda n: n > 0)
side = _number(int, "a whole number from 4 to 1024", lambda n: 4 <= n <= 1024)
rate = _number(float, "a number above 0", lambda x: 0 < x < math.inf)
seed = _number(int, "a whole number from 0 to 2**63 - 1", lambda n: 0 <= n < 1 << 63)
