"""Collectives on Python objects. They travel pickled, so ranks must trust each other."""

from __future__ import annotations

from typing import Any

from rushlight.distributed._channel import Channel
from rushlight.distributed._collectives import Group, check_root_alone, finish_started
from rushlight.distributed._groups import caught_up, place_of, resolve


def votes(channel: Channel, purpose: str, own: bool) -> list[bool]:
    """One bit from each rank, at the cost of a meeting alone."""
    finish_started()
    return caught_up(channel).meet(purpose, vote=own)


def met(channel: Channel, purpose: str) -> Any:
    """mpi4py's communicator, once all ranks have come to use it for the same `purpose`."""
    votes(channel, purpose, False)
    return channel.comm


def _check_list(call: str, name: str, given: Any, channel: Channel) -> None:
    if not isinstance(given, list) or len(given) != channel.size:
        raise ValueError(f"{call}: {name} must be a list of {channel.size}, one for each rank.")


def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Fill `object_list` with every rank's `obj`."""
    if channel := resolve(group).channel:
        _check_list("all_gather_object", "object_list", object_list, channel)
        object_list[:] = met(channel, "all_gather_object").allgather(obj)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Fill the list of rank `dst` with every rank's `obj`."""
    if channel := resolve(group).channel:
        root = place_of(channel, dst, group_dst, "dst")
        check_root_alone("gather_object", object_gather_list, channel, root)
        if channel.rank == root:
            _check_list("gather_object", "object_gather_list", object_gather_list, channel)
        found = met(channel, f"gather_object (to {root})").gather(obj, root)
        if found and object_gather_list:
            object_gather_list[:] = found


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Give `object_list` the entries that it has on rank `src`. `device` is a hint."""
    if channel := resolve(group).channel:
        root = place_of(channel, src, group_src, "src")
        found = met(channel, f"broadcast_object_list (from {root})").bcast(object_list, root)
        if channel.rank != root:
            object_list[:] = found


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Put each rank's entry of the input list of rank `src` first in its output list."""
    if channel := resolve(group).channel:
        root, given = place_of(channel, src, group_src, "src"), scatter_object_input_list
        if channel.rank == root:
            _check_list("scatter_object_list", "the input", given, channel)
        comm = met(channel, f"scatter_object_list (from {root})")
        scatter_object_output_list[0] = comm.scatter(given, root)
