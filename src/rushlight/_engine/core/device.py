"""Names of devices, and the one that a thread's new tensors go to."""

from __future__ import annotations

import re
import threading
from typing import Any

_known: dict[str, device] = {}


class device:
    """Where a tensor lives, as in `device("cpu")` or `device("cuda", 0)`.

    In a `with` statement, it is where new tensors go unless they are told otherwise.
    """

    type: str
    index: int | None

    def __new__(cls, type: str | int | device, index: int | None = None) -> device:
        """Equal devices are one object, so that comparing them costs dispatch nothing."""
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        name += "" if index is None else f":{index}"
        if name not in _known:
            match = re.fullmatch(r"(cpu|cuda|mps|xpu|meta)(?::(0|[1-9]\d{0,2}))?", name)
            if not match:
                raise RuntimeError(f"device: {name!r} names no device; try 'cpu' or 'cuda:0'.")
            self = super().__new__(cls)
            self.type, self.index = match[1], None if match[2] is None else int(match[2])
            _known.setdefault(name, self)
        return _known[name]

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __enter__(self) -> device:
        default.outer.append(default.device)
        default.device = self
        return self

    def __exit__(self, *exception: object) -> None:
        default.device = default.outer.pop()


CPU = device("cpu")
DeviceLike = device | str | int | None


class _Default(threading.local):
    def __init__(self) -> None:
        self.device = CPU
        self.outer: list[device] = []


default = _Default()
