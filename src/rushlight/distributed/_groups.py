"""Process groups: all ranks of the job, or some of them."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.core.device import DeviceLike
from rushlight._engine.tensor.state import flush
from rushlight.distributed._channel import Channel, drain
from rushlight.distributed._job import mpi

_TIMEOUT = timedelta(minutes=30)
_BACKEND = re.compile(r"(?:(?:cpu|cuda):)?(?:gloo|nccl|mpi)")


class Backend:
    """PyTorch's names. With any of them, CPU tensors go by MPI and CUDA tensors by NCCL."""

    GLOO, NCCL, MPI = "gloo", "nccl", "mpi"


class ProcessGroup:
    """Ranks that take part in collectives together. Without a `channel`, this one is not in it."""

    def __init__(self, channel: Channel | None, backend: str) -> None:
        self.channel, self.backend = channel, backend

    def rank(self) -> int:
        """This process's number in the group, or -1."""
        return self.channel.rank if self.channel else -1

    def size(self) -> int:
        """The number of ranks in the group, or -1 for one that is not a member."""
        return self.channel.size if self.channel else -1

    def __deepcopy__(self, memo: Any) -> ProcessGroup:
        return self


class _Groups:
    WORLD: ProcessGroup | None = None
    """The group of all ranks, while there is one."""


group = GroupMember = _Groups()


@functools.cache
def whole_job() -> Channel:
    """It outlives `destroy_process_group`, since MPI can start only once."""
    comm = mpi().COMM_WORLD.Dup()
    return Channel(comm, list(range(comm.size)), _TIMEOUT.total_seconds())


def resolve(given: ProcessGroup | None) -> ProcessGroup:
    if found := given or group.WORLD:
        return found
    raise ValueError("There is no default process group yet. Call init_process_group() first.")


def caught_up(channel: Channel) -> Channel:
    """The channel, ready for a call that is not on the tape."""
    flush()
    drain()
    return channel


def place_of(channel: Channel, rank: int | None, in_group: int | None, name: str) -> int:
    """The number within a group of a rank that is given by either of its numbers."""
    if rank is not None and in_group is not None:
        raise ValueError(f"Got both {name} and group_{name}, but needs only one.")
    choices = channel.ranks if in_group is None else list(range(channel.size))
    wanted = (rank or 0) if in_group is None else in_group
    if wanted not in choices:
        raise ValueError(f"Got {name}={wanted}, but the group has the ranks {choices}.")
    return choices.index(wanted)


def _backend_named(name: str) -> str:
    if not all(map(_BACKEND.fullmatch, name.lower().split(","))):
        raise ValueError(f"Got backend={name!r}, but needs 'gloo', 'nccl' or 'mpi'.")
    return name.lower()


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: DeviceLike = None,
) -> None:
    """Join the job's other ranks. A process that no launcher started is a job of one.

    MPI finds the ranks, so `init_method` is not needed, and `rank` and `world_size` are only
    checked. A collective that not all ranks reach within `timeout` raises. `group_name` and
    `device_id` are hints.
    """
    if group.WORLD:
        raise ValueError("init_process_group: the default group is already initialized.")
    if store is not None or pg_options is not None:
        raise NotImplementedError("init_process_group: MPI has no use for store or pg_options.")
    backend, seconds = _backend_named(backend or "mpi"), (timeout or _TIMEOUT).total_seconds()
    channel = whole_job()
    size = int(os.environ.get("WORLD_SIZE", channel.size)) if world_size < 0 else world_size
    if size != channel.size or rank not in (-1, channel.rank):
        raise RuntimeError(
            f"init_process_group: this should be {f'rank {rank}' if rank >= 0 else 'one'} of "
            f"{size} ranks, but to MPI it is rank {channel.rank} of {channel.size}. Start the job "
            f"with `rushlight run --ranks {size}`, multiprocessing.spawn, or the mpiexec of the "
            "MPI that mpi4py loads."
        )
    channel.timeout, group.WORLD = seconds, ProcessGroup(channel, backend)


def new_group(
    ranks: Iterable[int] | None = None, timeout: timedelta | None = None, backend: str | None = None
) -> ProcessGroup:
    """A group of some ranks. All ranks must call this; for the others, collectives do nothing."""
    backend, world = _backend_named(backend or get_backend()), caught_up(whole_job())
    members = world.ranks if ranks is None else sorted(ranks)
    if len(set(members) & set(world.ranks)) != len(members):
        raise ValueError(f"new_group: got {members}, but needs distinct ranks below {world.size}.")
    world.meet(f"new_group {members}")
    if world.rank not in members:
        world.comm.Split(mpi().UNDEFINED)
        return ProcessGroup(None, backend)
    seconds = timeout.total_seconds() if timeout else world.timeout
    return ProcessGroup(Channel(world.comm.Split(0, world.rank), members, seconds), backend)


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Forget the default group. This waits for nobody, so it is safe in a `finally` clause."""
    if resolve(group) is GroupMember.WORLD:
        GroupMember.WORLD = None


def is_initialized() -> bool:
    """Whether there is a default group."""
    return group.WORLD is not None


def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


is_mpi_available = is_gloo_available = is_available


def is_nccl_available() -> bool:
    """Whether there is a GPU, and MPI to set NCCL up."""
    from rushlight import cuda

    return is_available() and cuda.is_available()


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's number in the group, from 0."""
    return resolve(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks in the group."""
    return resolve(group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was made with."""
    return resolve(group).backend


def get_default_backend_for_device(device: DeviceLike) -> str:
    """The name that PyTorch uses for a device: "gloo" or "nccl"."""
    kind = rl.device(device or "cpu").type
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"get_default_backend_for_device: there is none for {kind!r}.")
    return Backend.NCCL if kind == "cuda" else Backend.GLOO
