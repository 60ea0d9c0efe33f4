"""The writer of a run's event files."""

from __future__ import annotations

import atexit
import os
import socket
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from rushlight.utils.tensorboard import _summaries

Step = int | None
Time = float | None
_LEFT_OUT = {"add_graph", "add_embedding", "add_video", "add_mesh", "add_custom_scalars"}


class SummaryWriter:
    """Logs tagged values to `log_dir`, by default a new folder in `runs/` that ends in `comment`.

    Values are tensors, arrays or numbers. They reach the disk after `flush_secs`, or at `flush`,
    `close` or exit. With `purge_step`, TensorBoard hides older runs' entries from that step on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: Step = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        default = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = log_dir or os.path.join("runs", default)
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, EventFileWriter] = {}
        file = self._file("")
        if purge_step is not None:
            start = SessionLog(status=SessionLog.START)
            file.add_event(Event(wall_time=time.time(), step=purge_step, session_log=start))

    def _file(self, run: str) -> EventFileWriter:
        if not self._files:
            atexit.register(self.close)
        if run not in self._files:
            self._files[run] = EventFileWriter(os.path.join(self.log_dir, run), *self._options)
        return self._files[run]

    def _add(self, summary: Any, step: Step, walltime: Time, run: str = "") -> None:
        when = time.time() if walltime is None else walltime
        self._file(run).add_event(Event(summary=summary, step=int(step or 0), wall_time=when))

    def get_logdir(self) -> str | os.PathLike[str]:
        """The folder that the events go to."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Step = None,
        walltime: Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a number. `new_style` stores it as a tensor, and `double_precision` in float64."""
        summary = _summaries.scalar(tag, scalar_value, new_style, double_precision)
        self._add(summary, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Step = None,
        walltime: Time = None,
    ) -> None:
        """Log several numbers for one chart, each as a run of its own."""
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._add(_summaries.scalar(main_tag, value), global_step, walltime, run)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Step = None,
        bins: Any = "tensorflow",
        walltime: Time = None,
        max_bins: int | None = None,
    ) -> None:
        """Log how values are distributed. Other `bins` are those of `numpy.histogram`."""
        self._add(_summaries.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Step = None,
        walltime: Time = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image of bytes, or of floats from 0 to 1."""
        self._add(_summaries.image(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Step = None,
        walltime: Time = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of images as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Step = None,
        close: bool = True,
        walltime: Time = None,
    ) -> None:
        """Log a matplotlib figure, or a list of them, as an image."""
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        images = []
        for each in figure if isinstance(figure, list) else [figure]:
            canvas = FigureCanvasAgg(each)
            canvas.draw()
            images.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(each)
        self.add_image(tag, np.stack(images), global_step, walltime, "NHWC")

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Step = None,
        sample_rate: int = 44100,
        walltime: Time = None,
    ) -> None:
        """Log one channel of sound, with samples from -1 to 1."""
        self._add(_summaries.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Step = None, walltime: Time = None
    ) -> None:
        """Log text, which TensorBoard shows as Markdown."""
        self._add(_summaries.text(tag, text_string), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Time = None,
    ) -> None:
        """Log precision against recall, from labels of 0 or 1 and predicted probabilities."""
        summary = _summaries.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self._add(summary, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: dict[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: Step = None,
    ) -> None:
        """Log settings and their results as a run. TensorBoard infers each setting's domain."""
        if hparam_domain_discrete:
            raise NotImplementedError(
                "add_hparams: hparam_domain_discrete is not supported. Leave it out, and "
                "TensorBoard infers each domain from the runs."
            )
        run = run_name or str(time.time())
        summaries = _summaries.hyperparameters(hparam_dict)
        for each in summaries + [_summaries.scalar(*item) for item in metric_dict.items()]:
            self._add(each, global_step, None, run)
        self._files.pop(run).close()

    def flush(self) -> None:
        """Write what is waiting to the disk."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Write what is waiting, and close the files. Logging again opens new ones."""
        atexit.unregister(self.close)
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        reason = "is left out of rushlight on purpose" if name in _LEFT_OUT else "does not exist"
        raise AttributeError(f"SummaryWriter.{name} {reason}.")
