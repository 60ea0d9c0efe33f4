"""`map_location`: where the storages of a file end up."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from rushlight._engine import api as rl

MapLocation: TypeAlias = (
    Callable[[rl.UntypedStorage, str], rl.UntypedStorage | None]
    | Mapping[str, str]
    | rl.device
    | str
    | None
)


def check_map_location(map_location: object) -> None:
    """Refuse a `map_location` of a kind that `place` does not know."""
    if not isinstance(map_location, Mapping | rl.device | str | None) and not callable(
        map_location
    ):
        raise TypeError(
            f"load: got map_location={map_location!r}, but needs a device, a dict or a function."
        )


def place(storage: rl.UntypedStorage, saved_on: str, where: MapLocation) -> rl.UntypedStorage:
    """Return the storage to use for one that was just read, and was saved on device `saved_on`."""
    target: rl.device | str = saved_on
    if isinstance(where, Mapping):
        target = where.get(saved_on, saved_on)
    elif isinstance(where, rl.device | str):
        target = where
    elif where is not None and (placed := where(storage, saved_on)) is not None:
        return placed
    if str(target).partition(":")[0] != "cpu":
        raise RuntimeError(
            f"a tensor saved on {saved_on} would go to {target}, but only the CPU is available. "
            "Pass map_location='cpu'."
        )
    return storage
