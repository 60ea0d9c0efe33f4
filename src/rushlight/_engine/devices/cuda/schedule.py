"""A GPU's schedule: launches of kernels and calls of libraries, with their addresses open."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from ...kernels.expressions import Buffer, Check, Number, Positions, Sliding, View
from .gpu import Gpu
from .ptx import Ptx

ALIGNMENT = 16


class Address(NamedTuple):
    """A word that is known when the program runs: that of `base`, if any, plus `offset`."""

    base: Buffer | Number | None
    offset: int
    pitch: int = 0
    """How much further on it is at each turn of a loop over time."""

    @classmethod
    def of(cls, view: View) -> Address:
        source, pitch = view.base, view.source.pitch if isinstance(view.source, Sliding) else 0
        if isinstance(source, Positions):
            return cls(None, view.offset // 8, pitch // 8)
        if isinstance(source, Number) and source.slot is None:
            if not view.dtype.is_floating_point:
                return cls(None, int(source.value))
            return cls(None, *struct.unpack("q", struct.pack("d", source.value)))
        assert not isinstance(source, Sliding)
        return cls(source, view.offset, pitch)


Arguments = Mapping[str, int | Address]


class Launch(NamedTuple):
    """A kernel on a grid, with arguments for each copy of its work."""

    kernel: Ptx
    grid: tuple[int, int]
    copies: Sequence[Arguments]
    turn: int = 0

    @property
    def name(self) -> str:
        return self.kernel.name


class Call(NamedTuple):
    """`function(stream, *addresses)`, which starts a library's kernels."""

    name: str
    function: Callable[..., None]
    addresses: Sequence[Address]
    turn: int = 0


class Schedule:
    """`unaligned` and `wandering` are slots: those whose address is no multiple of `ALIGNMENT`,
    and those whose address differs between runs, which a library's captured launch cannot follow.
    """

    def __init__(self, gpu: Gpu, unaligned: Collection[int], wandering: Collection[int]) -> None:
        self.gpu, self.unaligned, self.wandering = gpu, unaligned, wandering
        self.work: list[Launch | Call] = []
        self.checks: list[Check] = []
        self.touched: set[Buffer] = set()

    def number_check(self, check: Check) -> int:
        self.checks.append(check)
        return len(self.checks)

    def address(self, view: View) -> Address:
        if isinstance(view.base, Buffer):
            self.touched.add(view.base)
        return Address.of(view)

    def is_aligned(self, view: View, nbytes: int = ALIGNMENT) -> bool:
        """Whether the view starts at a multiple of `nbytes`, which divides `ALIGNMENT`."""
        base, offset, pitch = Address.of(view)
        return not ((offset | pitch) % nbytes or (base and base.slot in self.unaligned))

    def launch(self, kernel: Ptx, grid: tuple[int, int], *copies: Arguments) -> None:
        self.work.append(Launch(kernel, grid, copies))

    def call(self, name: str, function: Callable[..., None], views: Sequence[View]) -> None:
        self.work.append(Call(name, function, list(map(self.address, views))))
