"""Collectives on tensors. Each copies into a flat tensor, exchanges that, and copies back."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.distributed import _steps
from rushlight.distributed._channel import Channel, Exchange
from rushlight.distributed._groups import ProcessGroup, place_of, resolve

Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    """How the ranks' values are combined."""

    SUM, AVG, PRODUCT, MIN, MAX = "SUM", "AVG", "PROD", "MIN", "MAX"
    BAND, BOR, BXOR = "BAND", "BOR", "BXOR"


class Work:
    """A collective that runs in the background. Its results are in place after `wait`."""

    def __init__(self, flat: Tensor, deliver: Callable[[], object]) -> None:
        self._flat, self._deliver = flat, deliver
        _unfinished.append(self)

    def wait(self) -> bool:
        """Finish this collective, and those that were started before it."""
        while self in _unfinished:
            _steps.finish((oldest := _unfinished[0])._flat)
            del _unfinished[0]
            with rl.no_grad():
                oldest._deliver()
        return True

    def is_completed(self) -> bool:
        """True, since it waits."""
        return self.wait()


_unfinished: list[Work] = []


def finish_started() -> None:
    """As in PyTorch, a collective that returns has all earlier ones behind it."""
    if _unfinished:
        _unfinished[-1].wait()


def _exchange(
    channel: Channel, what: Exchange, flat: Tensor, deliver: Callable[[], object], async_op: bool
) -> Work | None:
    if async_op:
        _steps.start(channel, what, flat)
        return Work(flat, deliver)
    finish_started()
    _steps.run(channel, what, flat)
    with rl.no_grad():
        deliver()
    return None


def _flat(call: str, tensors: Sequence[Tensor]) -> Tensor:
    """A copy of tensors that are all alike, end to end."""
    _check_alike(call, tensors, len(tensors), tensors[0])
    return rl.cat([each.detach().reshape(-1) for each in tensors])


def _check_alike(call: str, tensors: Sequence[Tensor] | None, count: int, like: Tensor) -> None:
    if not isinstance(tensors, list | tuple) or len(tensors) != count:
        raise ValueError(f"{call}: needs a list of {count} tensors, one for each rank.")
    for each in (like, *tensors):
        if not isinstance(each, Tensor):
            raise TypeError(f"{call}: needs a Tensor, but got {type(each).__name__}.")
        if (each.numel(), each.dtype) != (like.numel(), like.dtype):
            raise ValueError(f"{call}: got {each._layout} and {like._layout}, which must be alike.")


def check_root_alone(call: str, given: list[Any] | None, channel: Channel, root: int) -> None:
    """Refuse a list on another rank than `root`, where it would be left as it is."""
    if given and channel.rank != root:
        raise ValueError(f"{call}: only rank {channel.ranks[root]} takes a list. Pass None here.")


def _fill(targets: Sequence[Tensor], flat: Tensor) -> None:
    for at, each in enumerate(targets):
        each.copy_(flat[at * each.numel() : (at + 1) * each.numel()].view(each.shape))


def _reduce(
    call: str,
    channel: Channel,
    sources: Sequence[Tensor],
    op: ReduceOp,
    deliver: Callable[[Tensor], object],
    async_op: bool,
) -> Work | None:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{call}: got op={op!r}, but needs one such as ReduceOp.SUM.")
    flat, name = _flat(call, sources), "SUM" if op is ReduceOp.AVG else op.value
    if name.startswith("B") if flat.is_floating_point() else op is ReduceOp.AVG:
        raise TypeError(f"{call}: {flat.dtype} has no {op}.")
    if flat.dtype is rl.bool:
        name = {"SUM": "MAX", "PROD": "MIN"}.get(name, name)

    def finish() -> None:
        deliver(flat / channel.size if op is ReduceOp.AVG else flat)

    return _exchange(channel, Exchange("all_reduce", call, name), flat, finish, async_op)


def _gather(
    call: str, channel: Channel, targets: Sequence[Tensor], source: Tensor, async_op: bool
) -> Work | None:
    flat = _flat(call, [source] * channel.size)
    what = Exchange("all_gather", call)
    return _exchange(channel, what, flat, lambda: _fill(targets, flat), async_op)


def _check_parts(call: str, whole: Tensor, part: Tensor, count: int) -> None:
    if (whole.numel(), whole.dtype) != (count * part.numel(), part.dtype):
        raise ValueError(f"{call}: {whole._layout} is not {count} times {part._layout}.")


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Any:
    """Replace `tensor` by the combination of all ranks' tensors. With `async_op`, gives `Work`."""
    if channel := resolve(group).channel:
        return _reduce("all_reduce", channel, [tensor], op, lambda x: _fill([tensor], x), async_op)
    return None


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """As `all_reduce`, but only the tensor of rank `dst` changes."""
    if channel := resolve(group).channel:
        targets = [tensor] * (channel.rank == place_of(channel, dst, group_dst, "dst"))
        return _reduce("reduce", channel, [tensor], op, lambda x: _fill(targets, x), async_op)
    return None


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Any:
    """Combine all ranks' `input`, cut it into equal parts, and give each rank one in `output`."""
    if channel := resolve(group).channel:
        call, start = "reduce_scatter_tensor", channel.rank * output.numel()
        _check_parts(call, input, output, channel.size)
        return _reduce(call, channel, [input], op, lambda x: _fill([output], x[start:]), async_op)
    return None


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Give `tensor` the values that it has on rank `src`."""
    if channel := resolve(group).channel:
        root, flat = place_of(channel, src, group_src, "src"), _flat("broadcast", [tensor])
        what = Exchange("broadcast", "broadcast", root=root)
        return _exchange(channel, what, flat, lambda: _fill([tensor], flat), async_op)
    return None


def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Fill each rank's `tensor` from its entry in the `scatter_list` of rank `src`."""
    if channel := resolve(group).channel:
        root = place_of(channel, src, group_src, "src")
        check_root_alone("scatter", scatter_list, channel, root)
        sources = (scatter_list or []) if channel.rank == root else [tensor] * channel.size
        _check_alike("scatter", sources, channel.size, tensor)
        flat, start = _flat("scatter", sources), channel.rank * tensor.numel()
        what = Exchange("broadcast", "scatter", root=root)
        return _exchange(channel, what, flat, lambda: _fill([tensor], flat[start:]), async_op)
    return None


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False
) -> Any:
    """Fill `tensor_list` with every rank's `tensor`. All have the same size."""
    if channel := resolve(group).channel:
        _check_alike("all_gather", tensor_list, channel.size, tensor)
        return _gather("all_gather", channel, tuple(tensor_list), tensor, async_op)
    return None


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Any:
    """Fill `output_tensor` with every rank's `input_tensor`, one after the other."""
    if channel := resolve(group).channel:
        _check_parts("all_gather_into_tensor", output_tensor, input_tensor, channel.size)
        return _gather("all_gather_into_tensor", channel, [output_tensor], input_tensor, async_op)
    return None


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """As `all_gather`, but only rank `dst` has a list."""
    if channel := resolve(group).channel:
        root = place_of(channel, dst, group_dst, "dst")
        check_root_alone("gather", gather_list, channel, root)
        if channel.rank == root:
            _check_alike("gather", gather_list, channel.size, tensor)
        return _gather("gather", channel, tuple(gather_list or ()), tensor, async_op)
    return None


def barrier(
    group: Group = None,
    async_op: bool = False,
    device_ids: list[int] | None = None,
    timeout: timedelta | None = None,
) -> Any:
    """Wait until every rank has got here. `device_ids` is a hint."""
    if channel := resolve(group).channel:
        flat = rl.zeros(1, dtype=rl.uint8, device="cpu")
        what = Exchange("broadcast", "barrier", timeout=timeout.total_seconds() if timeout else 0)
        # Reading the result makes compiled code wait too, before its next line of Python.
        return _exchange(channel, what, flat, flat.item, async_op)
    return None
