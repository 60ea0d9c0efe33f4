"""The training loop."""

from __future__ import annotations

import inspect
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.optim import LBFGS
from rushlight.train._callback import Callback
from rushlight.train._run import Pass, Run
from rushlight.train._scoring import Scorer, Totals, total_scores


def _needs_closure(optimizer: Any) -> bool:
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    return isinstance(optimizer, LBFGS) or bool(closure and closure.default is closure.empty)


class Loop:
    """Takes a run to its end. Ctrl-C waits for a point from which the run can be resumed."""

    def __init__(self, run: Run, scorer: Scorer, compile: bool) -> None:
        self.run, self.scorer = run, scorer
        self.data, self.valid = run.data, run.valid
        step = self._step_by_closure if _needs_closure(run.optimizer) else self._step
        self.step: Callable[[Any], Any] = rl.compile(step, disable=not compile)
        self.score: Callable[[Any], Any] = rl.compile(scorer.__call__, disable=not compile)
        self.gradient_hooks = self._hooks("on_gradients")
        self.interrupted = False
        self.resumable = False  # whether model, optimizer and callbacks are at the same step

    def _hooks(self, name: str) -> list[Callable[[Run], None]]:
        here = [each for each in self.run.callbacks if each.every_rank or not self.run.rank]
        hooks = [getattr(callback, name) for callback in here]
        idle = getattr(Callback, name)
        return [hook for hook in hooks if getattr(hook, "__func__", None) is not idle]

    def _notify(self, name: str) -> None:
        for hook in self._hooks(name):
            hook(self.run)

    def train(self, saved: dict[str, Any] | None) -> None:
        """Run all epochs, or those that follow the state `saved`."""
        run = self.run
        with ExitStack() as stack:
            for callback in run.callbacks:
                stack.callback(callback.close)
            stack.enter_context(rl.enable_grad())
            run.model.train()
            run.optimizer.zero_grad()
            if saved:
                run.load_state_dict(saved)
            self._notify("on_fit_begin")
            stack.enter_context(self._deferring_ctrl_c())
            try:
                while len(run.history.rows) < run.epochs and not run.history.stopped:
                    self._epoch(saved)
                    self._check_interrupt()
            except KeyboardInterrupt:
                if self.resumable:
                    self._notify("on_interrupt")
                raise
            if run.batch:
                self._notify("on_interrupt")
            self._notify("on_fit_end")

    def _note_ctrl_c(self, number: int, frame: Any) -> None:
        if self.interrupted:  # the second one does not wait
            raise KeyboardInterrupt
        self.interrupted = True

    @contextmanager
    def _deferring_ctrl_c(self) -> Iterator[None]:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._note_ctrl_c)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        self._check_interrupt()

    def _check_interrupt(self) -> None:
        if self.interrupted:
            raise KeyboardInterrupt

    def _epoch(self, saved: dict[str, Any] | None) -> None:
        run = self.run
        run.epoch, self.resumable = len(run.history.rows) + 1, False
        self._notify("on_epoch_begin")
        if run._pass and saved:  # what the callbacks did to the state, they had done before
            run.load_state_dict(saved)
        if run.history.stopped:
            return
        current = run._pass = run._pass or Pass(self.scorer.names, run._randomness.get_state())
        if not current.awaits_validation:
            self._steps(current)
            if run.history.stopped:
                return
            current.awaits_validation = True
        row = {"epoch": run.epoch, **current.totals.means(), **self._validate()}
        self.resumable = False
        run.history.rows.append(row | {"lr": current.lr, "seconds": current.seconds})
        run._pass = None
        self._notify("on_epoch_end")
        self.resumable = True

    def _steps(self, current: Pass) -> None:
        run, step, hooks = self.run, self.step, self._hooks("on_step_end")
        history, generator = run.history, rl.default_generator
        batches: Iterable = self.data
        if current.marks:
            batches = run._randomness.fast_forward(self.data, current.start, current.marks)
            current.marks[-1] = generator._used  # it may have been saved before its hooks ended
        elif "lr" in (group := run.optimizer.param_groups[0]):
            current.lr = float(group["lr"])
        for batch in batches:
            self.resumable = False
            samples, scores = step(batch)
            run.loss = scores[0] = scores[0].item()
            current.totals.add(samples, scores)
            run.step += 1
            current.marks.append(generator._used)
            for hook in hooks:
                hook(run)
            current.marks[-1] = generator._used
            self.resumable = True
            if self.interrupted:
                raise KeyboardInterrupt
            if history.stopped:
                return
        if not current.marks:
            raise ValueError(f"fit: data gave no batches in epoch {run.epoch}.")

    def _backward(self, samples: int, scores: list[Any]) -> tuple[Any, list[Any]]:
        scores[0].backward()
        return samples, scores

    def _differentiate(self, batch: Any) -> tuple[int, list[Any]]:
        samples, scores = self.scorer(batch)
        loss = scores[0]
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = (
                f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            )
            raise ValueError(f"fit: the loss must be a tensor of one element, but got {found}.")
        samples, scores = self._backward(samples, scores)
        for hook in self.gradient_hooks:
            hook(self.run)
        return samples, scores

    def _step(self, batch: Any) -> tuple[int, list[Any]]:
        result = self._differentiate(batch)
        optimizer = self.run.optimizer
        optimizer.step()
        optimizer.zero_grad()  # here, so that the program need not write the gradients out
        return result

    def _step_by_closure(self, batch: Any) -> tuple[int, list[Any]]:
        results = []

        def closure() -> Tensor:
            self.run.optimizer.zero_grad()
            results.append(self._differentiate(batch))
            return results[-1][1][0]

        self.run.optimizer.step(closure)
        return results[0]

    def _validate(self) -> dict[str, float]:
        run = self.run
        if self.valid is None:
            return {}
        before = run._randomness.get_state()
        self.resumable = True
        try:
            totals = total_scores(self.scorer, self.score, self._until_interrupted(self.valid))
        except KeyboardInterrupt:  # a resumed run validates from the start
            run._randomness.set_state(before)
            raise
        return {f"valid_{name}": value for name, value in self._joined(totals).means().items()}

    def _joined(self, totals: Totals) -> Totals:
        """Those of all ranks."""
        return totals

    def _until_interrupted(self, batches: Iterable) -> Iterator:
        for batch in batches:
            self._check_interrupt()
            yield batch
