"""From a batch to its loss and metrics, and from many batches to their means."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight.nn import Module
from rushlight.nn.parallel._trees import mapped, moved
from rushlight.optim.optimizer import is_placeholder
from rushlight.train._history import BOOKKEEPING
from rushlight.utils.data import Dataset, IterableDataset

Score = Callable[[Any, Any], Any]
Metrics = Score | Iterable[Score] | Mapping[str, Score]


@composite
def _accuracy(output: Tensor, target: Tensor) -> Tensor:
    if output.ndim < 2 or output.shape[1] < 2:
        raise ValueError(
            f"accuracy: output has shape {tuple(output.shape)}, but needs (N, C, *) with a score "
            "for each of two or more classes. For one logit, use ((output > 0) == target)."
        )
    guess = output.argmax(1)
    if target.shape == output.shape:
        target = target.argmax(1)
    if target.shape != guess.shape:
        raise ValueError(
            f"accuracy: output {tuple(output.shape)} has its classes in dimension 1, so target "
            f"needs shape {tuple(guess.shape)}, but has {tuple(target.shape)}."
        )
    return (guess == target).float().mean()


def accuracy(output: Tensor, target: Tensor) -> Tensor:
    """The share of samples whose highest score is at their class.

    As for `cross_entropy`, `output` is `(N, C, *)`, and `target` has classes in shape `(N, *)` or
    probabilities in the shape of `output`.

    >>> accuracy(rl.tensor([[2.0, 1.0], [3.0, 0.0]]), rl.tensor([0, 1])).item()
    0.5
    """
    return _accuracy(output, target)


def check_batches(call: str, name: str, data: Any) -> None:
    """Refuse a data set, whose samples would pass for batches."""
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        raise TypeError(
            f"{call}: {name} is a data set, but must yield batches. "
            f"Pass DataLoader({name}, batch_size=...)."
        )
    if not isinstance(data, Iterable):
        raise TypeError(f"{call}: {name} is a {type(data).__name__}, but must yield batches.")


def _named(metrics: Metrics) -> dict[str, Score]:
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        listed = [metrics] if callable(metrics) or isinstance(metrics, str) else metrics
        pairs = [(getattr(each, "__name__", type(each).__name__), each) for each in listed]
    named: dict[str, Score] = {}
    for name, metric in pairs:
        if not callable(metric):
            raise TypeError(f"metrics: got {metric!r}, but needs functions such as train.accuracy.")
        if name in named or name in ("loss", *BOOKKEEPING) or name.startswith("valid_"):
            raise ValueError(f"metrics: the name {name!r} is taken. Pass a dict of other names.")
        named[name] = metric
    return named


def _as_tensor(part: Any) -> Any:
    return rl.tensor(part) if isinstance(part, np.ndarray) else part


def _samples_in(part: Any) -> int:
    """The length of the first tensor in a batch, or 0."""
    if isinstance(part, Tensor | np.ndarray):
        return part.shape[0] if part.shape else 0
    if isinstance(part, Mapping):
        part = list(part.values())
    return next(filter(None, map(_samples_in, part)), 0) if isinstance(part, tuple | list) else 0


class Scorer:
    """Runs a model on a batch. The scores are the loss and then the metrics."""

    def __init__(self, model: Module, loss: Score | None, metrics: Metrics) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"model is a {type(model).__name__}, but must be an nn.Module.")
        if isinstance(loss, type) or not (loss is None or callable(loss)):
            raise TypeError(
                f"loss is {loss!r}, but must be a function of (output, target), such as "
                "F.cross_entropy or nn.CrossEntropyLoss()."
            )
        named = _named(metrics)
        if named and loss is None:
            raise ValueError("metrics need the model's output, but with loss=None it gives a loss.")
        self.model, self.loss, self.metrics = model, loss, list(named.values())
        self.names = ["loss", *named]
        first = next((x for x in model.parameters() if not is_placeholder(x)), None)
        self.device = None if first is None or first.device.type == "cpu" else first.device

    def __call__(self, batch: Any) -> tuple[int, list[Any]]:
        """The number of samples, and the scores."""
        if self.device:
            batch = moved(mapped(_as_tensor, batch), self.device)
        if self.loss is None:
            return _samples_in(batch) or 1, [self._own_loss(batch)]
        if not isinstance(batch, (tuple, list)) or len(batch) < 2:
            raise TypeError(
                f"a batch must be (input, ..., target), but is a {type(batch).__name__} without "
                "both. Pass loss=None if the model turns whole batches into its loss."
            )
        *inputs, target = batch
        if len(inputs) == 1 and type(inputs[0]) is type(target) is Tensor:  # worth a short cut
            samples = target.shape[0] if target.shape else 0
        else:
            *inputs, target = map(_as_tensor, batch)
            samples = _samples_in(target)
        output = self.model(*inputs)
        scores = [self.loss(output, target)]
        if self.metrics:
            with rl.no_grad():
                scores += [metric(output, target) for metric in self.metrics]
        return samples or _samples_in(inputs) or 1, scores

    def _own_loss(self, batch: Any) -> Any:
        if isinstance(batch, Mapping):
            return self.model(**{name: _as_tensor(part) for name, part in batch.items()})
        return self.model(*map(_as_tensor, batch if isinstance(batch, tuple | list) else [batch]))


class Totals:
    """Sums of scores, in which a batch counts by its size."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.samples, self.sums = names, 0, [0.0] * len(names)

    def add(self, samples: int, scores: list[Any]) -> None:
        for at, score in enumerate(scores):
            try:
                self.sums[at] += samples * float(score)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{self.names[at]} must give one number for a batch: {error}"
                ) from None
        self.samples += samples

    def means(self) -> dict[str, float]:
        if not self.samples:
            raise ValueError("there are no batches to evaluate.")
        return {name: x / self.samples for name, x in zip(self.names, self.sums, strict=True)}


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Evaluation mode without gradients. Each layer then goes back to the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with rl.no_grad():
            yield
    finally:
        model.train(modes[0][1])
        for module, mode in modes:
            module.training = mode


def total_scores(scorer: Scorer, score: Callable[[Any], Any], data: Iterable) -> Totals:
    """Evaluate over `data` by `score`, the compiled form of `scorer`."""
    totals = Totals(scorer.names)
    with evaluating(scorer.model):
        for batch in data:
            totals.add(*score(batch))
    return totals


def evaluate(
    model: Module, data: Iterable, *, loss: Score | None, metrics: Metrics = ()
) -> dict[str, float]:
    """The mean loss and metrics over batches of `data`, as `fit` measures them for `valid`."""
    check_batches("evaluate", "data", data)
    scorer = Scorer(model, loss, metrics)
    return total_scores(scorer, rl.compile(scorer.__call__), data).means()
