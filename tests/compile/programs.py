"""Runs a generated program on a framework, and compares what two runs observed."""

import contextlib
import dataclasses
import textwrap

import numpy as np
import torch

import rushlight as rl

CALLS = 4
BAD_CALL = 2
"""The call in which `risky` indices are out of range and `interrupt` raises."""
TOLERANCES = {"float64": 1e-7, "float32": 1e-3}


class Interrupted(Exception):
    pass


@dataclasses.dataclass
class Program:
    """Lines of Python. Only the `body` is compiled; `before` and `after` surround each call."""

    dtype: str
    setup: list[str] = dataclasses.field(default_factory=list)
    before: list[str] = dataclasses.field(default_factory=list)
    body: list[str] = dataclasses.field(default_factory=list)
    returned: list[str] = dataclasses.field(default_factory=list)
    after: list[str] = dataclasses.field(default_factory=list)
    lasting: list[str] = dataclasses.field(default_factory=list)
    """Tensors that must be right even after a call has failed."""

    def function(self):
        lines = "\n".join([*self.body, f"return [{', '.join(self.returned)}]"])
        return "def body():\n" + textwrap.indent(lines, "    ")

    def __str__(self):
        call = f"[{', '.join(self.returned)}] = body()"
        each_call = textwrap.indent("\n".join([*self.before, call, *self.after]), "    ")
        loop = f"for call in range({CALLS}):"
        return "\n".join([f"# {self.dtype}", *self.setup, self.function(), loop, each_call])


def namespace(fw, dtype):
    """The names that a program's lines may use."""

    def array(seed, *shape):
        rng = np.random.default_rng([seed, names["call"]])
        return np.array(rng.uniform(-1, 1, shape), dtype)

    def indices(seed, extent, *shape, risky=False):
        values = np.array(np.random.default_rng([seed, names["call"]]).integers(0, extent, shape))
        if risky and names["call"] == BAD_CALL:
            values.flat[seed % values.size] = extent
        return fw.tensor(values)

    def interrupt():
        if names["call"] == BAD_CALL:
            raise Interrupted

    def see(value):
        if fw.is_tensor(value):
            strides = [step for step, n in zip(value.stride(), value.shape, strict=True) if n > 1]
            names["seen"].append(np.array(strides))
            value = value.detach().clone().numpy()  # of a copy, which pins no layout
        names["seen"].append(np.array(0 if value is None else value))

    names = {
        "fw": fw,
        "F": fw.nn.functional,
        "call": 0,
        "seen": [],
        "array": array,
        "data": lambda *arguments: fw.tensor(array(*arguments)),
        "indices": indices,
        "interrupt": interrupt,
        "see": see,
        # PyTorch leaves an overlapping write undefined. rushlight reads the old values.
        "old": (lambda x: x) if fw is rl else fw.clone,
    }
    return names


def observe(program, fw, wrap=lambda function: function):
    """All that the program lets Python see, call by call."""
    names, calls = namespace(fw, program.dtype), []
    exec("\n".join([*program.setup, program.function()]), names)
    body = wrap(names["body"])
    for names["call"] in range(CALLS):
        names["seen"] = []
        exec("\n".join(program.before), names)
        try:
            names.update(zip(program.returned, body(), strict=True))
        except Interrupted:
            names["see"](-1)
        except (IndexError, RuntimeError) as error:
            if names["call"] != BAD_CALL or "out of" not in str(error):
                raise
            names["seen"] = []  # compiled Python runs on past a bad index, and may see more
        else:
            exec("\n".join(program.after), names)
        for name in program.lasting:
            names["see"](names[name])
        calls.append(names["seen"])
    return calls


def assert_same(found, expected, dtype):
    for call, pair in enumerate(zip(found, expected, strict=True)):
        assert len(pair[0]) == len(pair[1]), f"call {call} ended differently"
        for at, (ours, theirs) in enumerate(zip(*pair, strict=True)):
            tolerance = TOLERANCES[dtype] * np.abs(theirs).max(initial=1)
            where = f"call {call}, observation {at}"
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), where
            if theirs.dtype.kind == "f":
                assert np.abs(ours - theirs).max(initial=0) <= tolerance, where
            else:
                assert np.array_equal(ours, theirs), f"{where}: {ours} is not {theirs}"


def expected_of(program):
    """What PyTorch observes, or None if it refuses the program or its numbers blow up."""
    with contextlib.suppress(RuntimeError):
        calls = observe(program, torch)
        if all(np.abs(each).max(initial=0) < 1e8 for seen in calls for each in seen):
            return calls
    return None
