"""`fit`: checks its arguments, finds what to resume, and starts the loop."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from rushlight import distributed
from rushlight.distributed._channel import Channel
from rushlight.distributed._environment import has_company
from rushlight.distributed._groups import whole_job
from rushlight.distributed._objects import met
from rushlight.nn import Module
from rushlight.nn.parallel import DistributedDataParallel
from rushlight.nn.parallel._reducer import Options
from rushlight.optim import Optimizer
from rushlight.optim.lr_scheduler import LRScheduler
from rushlight.serialization import load
from rushlight.train._callback import Callback, check_count
from rushlight.train._checkpoints import Checkpoint
from rushlight.train._history import History
from rushlight.train._loop import Loop
from rushlight.train._progress import Progress
from rushlight.train._run import Run
from rushlight.train._scoring import Metrics, Score, Scorer, check_batches
from rushlight.train._shared_loop import SharedLoop


def fit(
    model: Module,
    data: Iterable,
    *,
    optimizer: Optimizer,
    loss: Score | None,
    epochs: int = 1,
    valid: Iterable | None = None,
    metrics: Metrics = (),
    callbacks: Iterable[Callback] = (),
    resume: bool | str | os.PathLike[str] | None = None,
    progress: bool = True,
    compile: bool = True,
    parallel: Literal["split", "presplit", False] = "split",
) -> History:
    """Train `model` for `epochs` passes over `data`, and return what each epoch measured.

    A batch is `(input, ..., target)`. `loss` and each of `metrics` turn `(output, target)` into a
    mean over the batch. With `loss=None` the model takes the whole batch and returns its loss.
    `valid` is evaluated after each epoch. `resume` names a file that `Checkpoint` wrote, or is
    True for the file of this run's own `Checkpoint`, if that exists yet.

    The ranks of a job train together. With `parallel="split"` they all pass the same data, with
    "presplit" each passes its own part, and with False each trains a model of its own.

    >>> import rushlight as rl
    >>> model, x = rl.nn.Linear(1, 1), rl.linspace(-1, 1, 8)[:, None]
    >>> sgd, mse = rl.optim.SGD(model.parameters(), lr=0.5), rl.nn.MSELoss()
    >>> history = fit(model, [(x, 3 * x)], optimizer=sgd, loss=mse, epochs=20, progress=False)
    >>> round(model.weight.item(), 2), history["loss"][-1] < 1e-6
    (3.0, True)
    """
    check_count("fit", epochs=epochs)
    _check_passes("data", data, epochs)
    if valid is not None:
        _check_passes("valid", valid, epochs)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"fit: optimizer is {optimizer!r}, but must be one such as "
            "optim.Adam(model.parameters())."
        )
    if parallel not in ("split", "presplit", False):
        raise ValueError(f"fit: got {parallel=}, but needs 'split', 'presplit' or False.")
    group, options = distributed.group.WORLD, Options()
    if isinstance(model, DistributedDataParallel):  # unwrapped, its checkpoints suit any job
        group, options = model.process_group or group, model._options
        model = model.module
    scorer = Scorer(model, loss, metrics)
    if {id(param) for param in model.parameters()}.isdisjoint(map(id, optimizer._all_parameters())):
        raise ValueError("fit: the optimizer has none of the model's parameters.")
    ordered = _ordered([*callbacks, *([Progress()] if progress else [])])
    run = Run(scorer, optimizer, data, valid, epochs, ordered)
    if parallel and (channel := _channel(group)) and channel.size > 1:
        saved = None if channel.rank else _saved_state(resume, ordered)
        loop = SharedLoop(run, scorer, compile, channel, options, parallel == "presplit")
        loop.train(met(channel, "the start of fit").bcast(saved))
    else:
        Loop(run, scorer, compile).train(_saved_state(resume, ordered))
    return run.history


def _channel(group: distributed.ProcessGroup | None) -> Channel | None:
    if group:
        return group.channel
    return whole_job() if has_company() else None


def _check_passes(name: str, data: Any, epochs: int) -> None:
    check_batches("fit", name, data)
    if epochs > 1 and isinstance(data, Iterator):
        raise TypeError(
            f"fit: {name} is an iterator, which one epoch uses up, but epochs={epochs}. "
            "Pass a list, a DataLoader, or an object whose __iter__ starts afresh."
        )


def _ordered(callbacks: list[Any]) -> list[Callback]:
    for each in callbacks:
        if not isinstance(each, Callback):
            fix = " Pass train.Schedule(scheduler)." if isinstance(each, LRScheduler) else ""
            raise TypeError(f"fit: a callback is {each!r}, but must be a train.Callback.{fix}")
    return sorted(callbacks, key=lambda callback: callback.order)


def _saved_state(resume: Any, callbacks: list[Callback]) -> dict[str, Any] | None:
    if resume is None or resume is False:
        return None
    if resume is True:
        paths = [each.path for each in callbacks if isinstance(each, Checkpoint)]
        if len(paths) != 1:
            raise ValueError(
                f"fit: resume=True needs one Checkpoint among the callbacks, but got {len(paths)}."
            )
        if not (resume := paths[0]).exists():
            return None
    state = load(resume, map_location="cpu")
    if not isinstance(state, dict) or not {"state_dict", "optimizer", "run"} <= state.keys():
        raise ValueError(f"fit: cannot resume from {resume}: train.Checkpoint did not write it.")
    return state
