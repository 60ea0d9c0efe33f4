"""Points in a GPU's work, for timing it and waiting for it."""

from __future__ import annotations

from rushlight._engine.devices.selection import gpu_of
from rushlight._engine.tensor.state import flush
from rushlight.cuda._devices import chosen

__all__ = ["Event"]


class Event:
    """A point in the selected GPU's work. If it is `blocking`, waiting for it sleeps."""

    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        self.device = chosen(None)
        if interprocess or external:
            raise NotImplementedError("Event: events cannot be shared with processes or graphs.")
        self._gpu, self._is_timed, self._is_recorded = gpu_of(self.device), enable_timing, False
        with self._gpu:
            self._event = self._gpu.cuda.Event(block=blocking, disable_timing=not enable_timing)

    def record(self, stream: None = None) -> None:
        """Mark the end of the work that has been asked for so far."""
        if stream is not None:
            raise NotImplementedError("Event.record: a GPU has one stream, so pass none.")
        flush()
        with self._gpu:
            self._event.record(self._gpu.cuda.Stream.null)
        self._is_recorded = True

    def query(self) -> bool:
        """Whether that work is done."""
        return bool(self._event.done)

    def synchronize(self) -> None:
        """Wait until that work is done."""
        self._event.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if not all(each._is_timed and each._is_recorded for each in (self, end_event)):
            raise ValueError("elapsed_time: both events need enable_timing=True, and a record().")
        end_event.synchronize()
        return float(self._gpu.cuda.get_elapsed_time(self._event, end_event._event))
