"""Gives a process that an MPI launcher started the variables that `torchrun` would have set."""

from __future__ import annotations

import math
import os

from rushlight._engine.devices.cpu import threads

# The names that Open MPI, MPICH and its relatives, and Slurm use.
_SOURCES = {
    "RANK": ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"),
    "WORLD_SIZE": ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"),
    "LOCAL_RANK": ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"),
    "LOCAL_WORLD_SIZE": ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"),
}
_OWNER = "RUSHLIGHT_RANK_PID"  # a rank's children inherit its variables, but are not ranks


def is_rank() -> bool:
    """Whether a launcher started this very process as a rank of a job."""
    return os.environ.get(_OWNER) == str(os.getpid())


def has_company() -> bool:
    """Whether this is one of several ranks."""
    return is_rank() and int(os.environ.get("WORLD_SIZE", 1)) > 1


def adopt() -> bool:
    """Set the variables and take a share of the host's cores. Returns whether this is a rank."""
    os.environ.setdefault(_OWNER, str(os.getpid()))
    if not is_rank():
        return False
    for name, sources in _SOURCES.items():
        if value := next(filter(None, map(os.environ.get, sources)), None):
            os.environ[name] = value
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, threads.default_size() // _sharers())))
    return True


def _sharers() -> int:
    """How many ranks run on this one's cores: fewer, if the launcher has bound it to some."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if not hasattr(os, "sched_getaffinity"):
        return ranks
    own, launchers = (len(os.sched_getaffinity(pid)) for pid in (0, os.getppid()))
    return math.ceil(ranks * own / launchers)
