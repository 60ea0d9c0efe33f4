"""`fit`: a ready-made training loop, with its callbacks, metrics and history."""

from rushlight.train._callback import Callback
from rushlight.train._checkpoints import BestCheckpoint, Checkpoint
from rushlight.train._control import ClipGradients, EarlyStopping, Schedule, StopOnNaN
from rushlight.train._fit import fit
from rushlight.train._history import History
from rushlight.train._logs import CSVLogger, TensorBoardLogger
from rushlight.train._run import Run
from rushlight.train._scoring import accuracy, evaluate
from rushlight.train._summary import Summary, summary

__all__ = [
    "BestCheckpoint",
    "CSVLogger",
    "Callback",
    "Checkpoint",
    "ClipGradients",
    "EarlyStopping",
    "History",
    "Run",
    "Schedule",
    "StopOnNaN",
    "Summary",
    "TensorBoardLogger",
    "accuracy",
    "evaluate",
    "fit",
    "summary",
]
