"""What code in a loader's worker can learn about that worker."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, how many there are, its seed, and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


current: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Describe the loader worker that this code runs in, or return None outside one."""
    return current
