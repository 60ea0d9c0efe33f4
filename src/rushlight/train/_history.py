"""What a run measured, epoch by epoch."""

from __future__ import annotations

import csv
import io
import math
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._engine.api import Tensor
from rushlight._engine.core import extras
from rushlight.serialization._atomic import open_atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BOOKKEEPING = ("epoch", "lr", "seconds")
"""The columns that are not scores."""


def plain(row: Mapping[str, Any]) -> dict[str, Any]:
    """The row with Python's numbers in place of tensors and NumPy's."""
    return {
        name: value.tolist() if isinstance(value, Tensor | np.generic | np.ndarray) else value
        for name, value in row.items()
    }


def numbers_of(row: Mapping[str, Any]) -> dict[str, float]:
    """The entries of a row that are numbers."""
    return {name: value for name, value in plain(row).items() if isinstance(value, int | float)}


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    # Quotes do not keep a spreadsheet from running a formula. An apostrophe does.
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


class History(Mapping[str, list[Any]]):
    """Maps a column, such as "loss" or "valid_accuracy", to its value in each epoch.

    `rows` has the same as one dict an epoch. `stopped` says why the run ended early, if it did.

    >>> History([{"epoch": 1, "loss": 0.5}, {"epoch": 2, "loss": 0.25}])["loss"]
    [0.5, 0.25]
    """

    def __init__(self, rows: list[dict[str, Any]] | None = None) -> None:
        self.rows = [] if rows is None else rows
        self.stopped: str | None = None

    def __iter__(self) -> Iterator[str]:
        return iter({name: None for row in self.rows for name in row})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> list[Any]:
        if not any(name in row for row in self.rows):
            raise KeyError(f"History: {name!r} is not among {list(self)}.")
        return [row.get(name) for row in self.rows]

    def __repr__(self) -> str:
        return f"History({self.rows})"

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each epoch. Text is quoted, and never left to be read as a formula."""
        text, columns = io.StringIO(), list(self)
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, columns))
        for row in map(plain, self.rows):
            writer.writerow(_cell(row.get(name)) for name in columns)
        with open_atomic(path) as file:
            file.write(text.getvalue().encode())

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the loss and each metric by epoch: into the file `path`, or else on the screen."""
        figures = extras.require("matplotlib.figure", "plot", "Plots need matplotlib")
        if path is not None:
            figure = self._draw(figures.Figure)
            figure.savefig(path)
            return figure
        from matplotlib import pyplot

        figure = self._draw(pyplot.figure)
        pyplot.show()
        return figure

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows for a history."""
        picture: Any = io.BytesIO()
        try:
            self.plot(picture)
        except (ImportError, ValueError):
            return None
        return picture.getvalue()

    def _draw(self, make_figure: Any) -> Figure:
        rows = [numbers_of(row) for row in self.rows]
        scores = [name for name in self if name not in BOOKKEEPING]
        scores = [name for name in scores if any(name in row for row in rows)]
        panels = list(dict.fromkeys(name.removeprefix("valid_") for name in scores))
        if not panels:
            raise ValueError("History: no epoch has finished, so there is nothing to plot.")
        figure = make_figure(figsize=(4.5 * len(panels), 3.5), layout="constrained")
        for axes, panel in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            for label, name in (("training", panel), ("validation", f"valid_{panel}")):
                if name in scores:
                    values = [row.get(name, math.nan) for row in rows]
                    axes.plot(range(1, len(rows) + 1), values, marker=".", label=label)
            axes.set(title=panel, xlabel="epoch")
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.grid(alpha=0.3)
            axes.legend()
        return figure
