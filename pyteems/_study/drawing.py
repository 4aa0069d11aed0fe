"""How every figure looks, and how it is saved."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from pyteems._errors import InputError
from pyteems._formats.text import likely_fix

WIDTH_INCHES = 7.0  # Both columns of a paper.
# Okabe and Ito's palette. No line relies on colour: each has its own marker too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "s^Dv<>ph*d8H"

_CAPTION_COLUMNS = 132
_CAPTION_LINE_INCHES = 0.135
_LEGEND_LINE_INCHES = 0.18
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "hatch.linewidth": 0.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "teems",
    "text.parse_math": False,  # Labels come from users' files.
}
# Without a date, redrawing the same results gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}


class NotebookFigure(Figure):
    """A Figure that Jupyter shows whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=120)
        return image.getvalue()


@dataclass(frozen=True)
class Line:
    label: str
    points: pd.DataFrame  # With the columns channel (empty for all), x, y and bar.
    look: dict[str, Any]


@contextmanager
def figure_style() -> Iterator[None]:
    with mpl.rc_context(_STYLE):
        yield


def captioned(
    title: str, caption: Sequence[str], plot_inches: float, legend_lines: int
) -> tuple[Figure, float]:
    """An empty figure with its caption, and the height at which the legend's room ends."""
    lines = textwrap.wrap(" ".join([title, *caption]), _CAPTION_COLUMNS, break_on_hyphens=False)
    below = _CAPTION_LINE_INCHES * len(lines) + _LEGEND_LINE_INCHES * legend_lines + 0.25
    height = plot_inches + below
    figure = NotebookFigure(figsize=(WIDTH_INCHES, height))
    figure.set_layout_engine("constrained", rect=(0, below / height, 1, plot_inches / height))
    figure.text(0.012, 0.06 / height, "\n".join(lines), size=7, va="bottom", linespacing=1.35)
    return figure, below / height


def draw_lines(
    panels: dict[str, str],
    lines: Sequence[Line],
    labels: tuple[str, str],
    title: str,
    caption: Sequence[str],
) -> Figure:
    """One panel for each channel in `panels`, which maps it to a heading, on shared axes."""
    legend_columns = 2 if max(len(line.label) for line in lines) <= 55 else 1
    figure, legend_top = captioned(title, caption, 2.9, math.ceil(len(lines) / legend_columns))
    row = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    handles = {}
    for axes, (channel, heading) in zip(row, panels.items(), strict=True):
        axes.set(title=heading, xlabel=labels[0])
        axes.grid()
        for index, line in enumerate(lines):
            points = line.points[line.points["channel"].isin([channel, ""])].sort_values("x")
            if not points.empty:
                bars = points["bar"].fillna(0) if points["bar"].notna().any() else None
                handles[index] = axes.errorbar(
                    points["x"], points["y"], bars, capsize=2, elinewidth=0.7, **line.look
                )
    everything = pd.concat([line.points for line in lines])
    row[0].set_ylabel(labels[1])
    _scale_x(row[0], everything["x"])
    _scale_y(row[0], everything["y"], everything["bar"].fillna(0))
    figure.legend(
        [handles[index] for index in sorted(handles)],
        [lines[index].label for index in sorted(handles)],
        loc="upper center",
        bbox_to_anchor=(0.5, legend_top),
        ncols=legend_columns,
        handlelength=3,
    )
    return figure


def short_number(value: float) -> str:
    """Keeps the powers of two on a log-2 axis short and exact."""
    if value >= 1024 and math.log2(value).is_integer():
        return "2" + str(int(math.log2(value))).translate(_SUPERSCRIPTS)
    if 0 < value < 1 and math.log2(value).is_integer():
        return f"1/{1 / value:.0f}"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _scale_x(axes: Axes, values: "pd.Series[Any]") -> None:
    if not pd.api.types.is_numeric_dtype(values):
        axes.margins(x=0.25)
    elif values.min() > 0 and values.max() >= 4 * values.min():
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_locator(LogLocator(base=2, numticks=13))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
    elif values.nunique() <= 6:
        ticks = sorted(values.unique())
        axes.set_xticks(ticks, [short_number(tick) for tick in ticks])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _scale_y(axes: Axes, values: "pd.Series[float]", bars: "pd.Series[float]") -> None:
    if values.min() <= 0 or values.max() < 4 * values.min():
        axes.set_ylim(0, 1.08 * (values + bars).max() or 1)
        return
    axes.set_yscale("log", base=2)
    # A bar that reaches down to 0 must not stretch the axis without end.
    lowest = np.maximum(values - bars, values / 2).min()
    axes.set_ylim(lowest / 1.25, (values + bars).max() * 1.25)
    axes.yaxis.set_major_locator(LogLocator(base=2, numticks=14))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))


def formats_named(text: str) -> list[str]:
    formats = [name.strip(". ").lower() for name in text.split(",")]
    for name in formats:
        if name not in _METADATA:
            raise InputError(f"there is no format {name!r}; {likely_fix(name, _METADATA)}")
    return formats


def save(figure: Figure, stem: Path, formats: Sequence[str]) -> list[Path]:
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in formats]
    with figure_style():
        for path, suffix in zip(paths, formats, strict=True):
            figure.savefig(path, dpi=200, metadata=_METADATA[suffix])
    return paths
