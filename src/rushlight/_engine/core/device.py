"""Names of devices."""

from __future__ import annotations

import re
from typing import Any


class device:
    """Where a tensor lives, as in `device("cpu")` or `device("cuda", 0)`."""

    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        name += "" if index is None else f":{index}"
        match = re.fullmatch(r"(cpu|cuda|mps|xpu|meta)(?::(\d+))?", name)
        if not match:
            raise RuntimeError(f"device: {name!r} names no device; try 'cpu' or 'cuda:0'.")
        self.type, self.index = match[1], None if match[2] is None else int(match[2])

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


CPU = device("cpu")
DeviceLike = device | str | int | None


def require_available(wanted: DeviceLike) -> None:
    if wanted is not None and wanted is not CPU and device(wanted).type != "cpu":
        raise RuntimeError(f"Device '{device(wanted)}' is not available; use 'cpu'.")
