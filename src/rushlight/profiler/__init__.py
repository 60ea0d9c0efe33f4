"""Where the time goes: by operation and by kernel, as a table or as a Chrome trace."""

from rushlight.profiler._events import EventList, FunctionEvent
from rushlight.profiler._profile import ProfilerActivity, profile, tensorboard_trace_handler
from rushlight.profiler._recording import record_function
from rushlight.profiler._schedule import ProfilerAction, schedule

__all__ = [
    "EventList",
    "FunctionEvent",
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "tensorboard_trace_handler",
]
