"""Schedules: loops, blocks and scratch memory around single-threaded kernels.

A schedule is data for the runner, not machine code, so a new shape costs no LLVM work.
"""

from __future__ import annotations

import contextlib
import dataclasses
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...core.dtypes import dtype
from ...core.shapes import ceil_div
from ...kernels.expressions import Buffer, Check, Number, Positions, Sliding, View
from ...kernels.jit import Routine
from ...kernels.steps import Step
from . import runner


@dataclasses.dataclass(slots=True)
class Affine:
    """An argument that is linear in the loop indices. On an address, `+` counts elements."""

    constant: int = 0
    terms: tuple[tuple[int, int], ...] = ()
    """Pairs of a variable and its stride."""
    base: Buffer | Number | None = None
    unit: int = 1
    cap: int | None = None

    def __add__(self, other: Amount) -> Affine:
        assert self.cap is None
        if isinstance(other, int):
            return Affine(self.constant + other * self.unit, self.terms, self.base, self.unit)
        other *= self.unit
        return Affine(
            self.constant + other.constant, self.terms + other.terms, self.base, self.unit
        )

    __radd__ = __add__

    def __mul__(self, factor: int) -> Affine:
        assert self.base is None and factor >= 0
        terms = tuple([(variable, stride * factor) for variable, stride in self.terms if factor])
        return Affine(self.constant * factor, terms, cap=self.cap and self.cap * factor)

    def __rsub__(self, other: int) -> Affine:
        return Affine(
            other - self.constant, tuple([(name, -stride) for name, stride in self.terms])
        )


Amount = Affine | int


def at_most(amount: Amount, cap: int) -> Amount:
    return min(amount, cap) if isinstance(amount, int) else dataclasses.replace(amount, cap=cap)


class Block(NamedTuple):
    """One turn of a loop over a range in steps: its number, and the part of the range it covers."""

    number: Amount
    start: Amount
    size: Amount


class _Instruction(NamedTuple):
    kind: int
    target: int
    arguments: list[Amount]
    label: int = 0
    body: list[_Instruction] | None = None


class Schedule:
    """Collects kernel calls, noting when each buffer is in use so that memory can be planned."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        """How many threads the code being scheduled may use: 1 inside a parallel loop."""
        self.is_parallel = False
        self.tile: Amount = 0
        self.part: Amount = 0
        self.labels: list[tuple[Step, Routine | None, int]] = []
        """The step, the kernel and the thread count of each call. A library call has no kernel."""
        self.checks: list[tuple[Check, Step]] = []
        self.lifetimes: dict[Buffer, tuple[int, int]] = {}
        self.constants: list[object] = []
        """What the code points into, and must be kept alive with it."""
        self.step: Step
        self.segments: list[list[_Instruction]] = [[]]
        self._open = [self.segments[0]]
        self._scopes: list[set[Buffer]] = [set()]
        self._declared_at: dict[Buffer, int] = {}
        self._variables = runner.THREAD + 1
        self._width = 1
        self._clock = 0

    def address(self, view: View) -> Affine:
        """The argument through which a kernel receives a view."""
        source, shift = view.source, Affine()
        if isinstance(source, Sliding):
            shift += self.tile * source.pitch + self.part * source.part_pitch
            source = source.source
        if isinstance(source, Number):
            if source.slot is not None:
                return Affine(base=source)
            floating = view.dtype.is_floating_point
            return Affine(_bits_of(source.value) if floating else int(source.value))
        if isinstance(source, Positions):
            terms = tuple((variable, stride // 8) for variable, stride in shift.terms)
            return Affine((view.offset + shift.constant) // 8, terms)
        return Affine(view.offset + shift.constant, shift.terms, source, view.dtype.itemsize)

    def scratch(self, of: dtype, count: int) -> Affine:
        """Memory that lasts for one turn of the enclosing loop."""
        return Affine(base=self.adopt(Buffer(count * of.itemsize)), unit=of.itemsize)

    def adopt(self, buffer: Buffer) -> Buffer:
        """Make a new buffer scratch memory."""
        buffer.private = self._width > 1
        self.declare(buffer)
        return buffer

    def declare(self, buffer: Buffer) -> None:
        self._declared_at[buffer] = len(self._scopes)

    def call(self, routine: Routine, **named: Amount) -> None:
        """Call a kernel. Arguments that it was specialised not to need are dropped."""
        arguments = [named[name] for name in routine.parameters]
        if len(arguments) > runner.MAX_ARGUMENTS:
            raise RuntimeError(f"{self.step.origins[0]}: the operands have too many dimensions.")
        self._open[-1].append(
            _Instruction(runner.CALL, routine.address, arguments, len(self.labels))
        )
        self.labels.append((self.step, routine, self._width))
        self.touch(
            [x.base for x in arguments if isinstance(x, Affine) and isinstance(x.base, Buffer)]
        )

    def touch(self, buffers: list[Buffer]) -> None:
        self._clock += 1
        self._scopes[-1].update(buffers)
        for buffer in buffers:
            self.lifetimes[buffer] = self.lifetimes.get(buffer, (self._clock,))[0], self._clock

    def number_check(self, check: Check) -> int:
        self.checks.append((check, self.step))
        return len(self.checks)

    def allow_stop(self, fault: int) -> None:
        """From here on Ctrl-C stops the run with this fault, or has to wait if it is 0."""
        self._open[-1].append(_Instruction(runner.ALLOW_STOP, fault, []))

    def start_segment(self) -> None:
        self.segments.append([])
        self._open = [self.segments[-1]]

    @contextlib.contextmanager
    def repeat(self, count: Amount) -> Iterator[Amount]:
        """Loop on the current thread. A count below 1 skips the body."""
        if isinstance(count, int) and count == 1:
            yield 0
        else:
            with self._loop(runner.SERIAL, [count]) as (index,):
                yield index

    @contextlib.contextmanager
    def when(self, flag: Affine, is_set: bool) -> Iterator[None]:
        """Run the body if the int64 at `flag`, which a kernel sets to 0 or 1, equals `is_set`."""
        with self._loop(runner.CONDITIONAL, [flag, int(is_set)]):
            self.touch([flag.base] if isinstance(flag.base, Buffer) else [])
            yield

    @contextlib.contextmanager
    def serial(self, extent: int, step: int = 1) -> Iterator[Block]:
        with self.repeat(ceil_div(extent, step)) as index:
            yield _block(index, extent, step)

    @contextlib.contextmanager
    def within(self, outer: Block, extent: int, outer_step: int, step: int) -> Iterator[Block]:
        """Loop over one block of `extent` in smaller steps, which must divide `outer_step`."""
        ratio = outer_step // step
        count = at_most(ceil_div(extent, step) - outer.number * ratio, ratio)
        with self.repeat(1 if ratio == 1 else count) as index:
            yield _block(outer.number * ratio + index, extent, step)._replace(number=index)

    @contextlib.contextmanager
    def parallel(self, *ranges: tuple[int, int], worthwhile: bool = True) -> Iterator[list[Block]]:
        """Loop over a grid of (extent, step) ranges, on all threads if there are any to be had."""
        counts = [ceil_div(extent, step) for extent, step in ranges]
        with contextlib.ExitStack() as stack:
            if self.threads == 1 or not worthwhile or max(counts) == 1:
                yield [stack.enter_context(self.serial(*each)) for each in ranges]
                return
            indices = iter(
                stack.enter_context(self._loop(runner.PARALLEL, [n for n in counts if n > 1]))
            )
            self.is_parallel, self._width, self.threads = True, self.threads, 1
            yield [
                _block(next(indices) if count > 1 else 0, *each)
                for count, each in zip(counts, ranges, strict=True)
            ]
            self._width, self.threads = 1, self._width

    @contextlib.contextmanager
    def _loop(self, kind: int, counts: list[Amount]) -> Iterator[list[Affine]]:
        first, started = self._variables, self._clock + 1
        self._variables += len(counts)
        if self._variables > runner.MAX_VARIABLES:
            raise RuntimeError(f"{self.step.origins[0]}: the operands have too many dimensions.")
        body: list[_Instruction] = []
        self._open[-1].append(_Instruction(kind, first, counts, body=body))
        self._open.append(body)
        self._scopes.append(set())
        yield [Affine(terms=((variable, 1),)) for variable in range(first, self._variables)]
        self._open.pop()
        self._variables = first
        used = self._scopes.pop()
        for buffer in used:  # what was declared outside the loop must last through all its turns
            if self._declared_at.get(buffer, 1) <= len(self._scopes):
                self.lifetimes[buffer] = min(self.lifetimes[buffer][0], started), self._clock
                self._scopes[-1].add(buffer)


def _block(index: Amount, extent: int, step: int) -> Block:
    size = step if extent % step == 0 else at_most(extent - index * step, step)
    return Block(index, index * step, size)


def _bits_of(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


def assemble(
    instructions: list[_Instruction], offsets: Mapping[Buffer, int], thread_pitch: int
) -> list[int]:
    """Encode instructions for the runner, given where in the arena each planned buffer lies."""
    code: list[int] = []
    for kind, target, arguments, label, body in instructions:
        bases, terms, caps = [], [], []
        for index, argument in enumerate(arguments):
            if isinstance(argument, int):
                bases += [runner.ZERO, argument]
                continue
            base, slot, constant = argument.base, runner.ZERO, argument.constant
            if base is not None and base.slot is not None:
                slot = runner.FIRST_ARGUMENT + base.slot
            elif isinstance(base, Buffer):
                slot, constant = runner.ARENA, constant + offsets[base]
                if base.private:
                    terms += [index, runner.THREAD, thread_pitch]
            bases += [slot, constant]
            for variable, stride in argument.terms:
                terms += [index, variable, stride]
            if argument.cap is not None:
                caps += [index, argument.cap]
        inner = assemble(body, offsets, thread_pitch) if body else []
        start = runner.HEADER + len(bases) + len(terms) + len(caps)
        counts = len(arguments), len(terms) // 3, len(caps) // 2
        code += [
            kind,
            start + len(inner),
            start,
            target,
            label,
            *counts,
            *bases,
            *terms,
            *caps,
            *inner,
        ]
    return code
