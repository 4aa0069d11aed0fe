"""Chooses and draws figures from results."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyteems._errors import InputError, TeemsWarning
from pyteems._formats.text import plain_name
from pyteems._study import figures
from pyteems._study.axes import items_of
from pyteems._study.canvas import figure_style, save
from pyteems._study.figure_options import KINDS, FigureOptions, FilePath, check_choice
from pyteems._study.results import (
    FIGURE_VARIES,
    PAPER_GBPS,
    SPARTA,
    figure_rows,
    read_overlay,
)
from pyteems._study.selection import select
from pyteems._study.sources import Source, is_paper, load_together
from pyteems._study.step_bars import step_bars


@dataclass(frozen=True)
class Plotter:
    """Results, and the choices that hold for every figure drawn from them."""

    sources: Sequence[Source]
    options: FigureOptions

    def usual_kinds(self) -> list[str]:
        """Those of the paper's figures in which the results make a line, or else one chart."""
        if self.options.x or self.options.y:
            return ["chart"]
        table = self._table(prefer_channel_files=True)
        return [
            f"figure{number}"
            for number, x in FIGURE_VARIES.items()
            if table is None or figure_rows(table, number)[x].nunique() > 1
        ] or ["chart"]

    def draw(self, kind: str) -> tuple[str, Figure]:
        """A figure, and a name for its file."""
        check_choice("kind of figure", kind, KINDS)
        options, of_paper = self.options, kind.startswith("figure")
        if kind == "cdf" and plain_name(options.x or "") in ("latency", figures.HISTOGRAM):
            options = replace(options, x=None)
        table = self._table(of_paper, records=kind == "cdf" and bool(options.x))
        with figure_style(options):
            if of_paper:
                shipped = [SPARTA] if options.references and table is not None else []
                overlay = self._overlay(shipped)
                return kind, figures.paper_figure(int(kind[-1]), table, overlay, options)
            if table is None:
                raise InputError("the published points make only figure7 and figure8")
            if any(map(is_paper, self.sources)):
                message = "the published points are left out: they make only figure7 and figure8"
                warnings.warn(message, TeemsWarning, stacklevel=1)
            if kind == "steps":
                return kind, step_bars(table, options)
            if kind == "cdf":
                return figures.cdf(table, options)
            y = "cpu" if kind == "core-seconds" else options.y or "epoch"
            name, figure = figures.chart(table, y, self._overlay([]), options)
            return name if kind == "chart" else kind, figure

    def write(self, kinds: Sequence[str], folder: Path, formats: Sequence[str]) -> list[Path]:
        drawn = [self.draw(kind) for kind in kinds]
        paths = []
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, figure in drawn:
                stem = folder / re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)
                paths += save(figure, stem, formats, self.options.for_paper)
        except OSError as error:
            raise InputError(f"cannot write {error.filename or folder}: {error.strerror}") from None
        return paths

    def _table(self, prefer_channel_files: bool, records: bool = False) -> pd.DataFrame | None:
        if not (ours := [source for source in self.sources if not is_paper(source)]):
            return None
        return select(load_together(ours, prefer_channel_files, records), self.options.where)

    def _overlay(self, shipped: Sequence[str]) -> pd.DataFrame | None:
        tables = [read_overlay(source) for source in (*shipped, *self.options.overlays)]
        return pd.concat(tables, ignore_index=True).drop_duplicates() if tables else None


def plot(
    *sources: Source,
    kind: str | None = None,
    x: str | None = None,
    y: str | None = None,
    where: Mapping[str, object] | None = None,
    series: str | Iterable[str] = (),
    overlay: FilePath | Iterable[FilePath] = (),
    references: bool = True,
    bandwidth: float = PAPER_GBPS,
    style: str = "default",
    columns: int | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    labels: str | Iterable[str] = (),
    xscale: str | None = None,
    yscale: str | None = None,
    projected: bool | None = None,
    ax: Axes | Iterable[Axes] | None = None,
) -> Figure:
    """Draws one figure from results folders, CSV files, tables from `load`, or "paper".

    `kind` is "figure7", "figure8", "steps", "core-seconds", "cdf", or "chart" for `y` against `x`;
    by default, the first that suits the results. Either axis takes a parameter, a measure, a rate
    such as "delivered_per_second", or a column of your own. `where` keeps the points with these
    settings, and `series` names the columns that tell lines apart. `overlay` adds comparators from
    CSV files, and `references=False` leaves out the published and Sparta-SB points. Single-host
    epoch times are drawn with the cost of a network of `bandwidth` Gbps.

    `style="paper"` is as wide as `columns` (1 or 2) of a paper, and its `savefig` writes the
    caption to a file of its own. `labels` renames the lines in order, a scale is "linear" or "log",
    and `projected` shows or hides the model's line. `ax` draws on your axes: one, or one for each
    channel. The figure's `caption` holds its text.
    """
    if not sources:
        raise InputError('name the results to draw: a folder, a table or "paper"')
    options = FigureOptions(
        *(x, y, where, _listed(series), _listed(overlay), references, bandwidth, style, columns),
        *(title, xlabel, ylabel, _listed(labels), xscale, yscale, projected, _listed(ax)),
    )
    plotter = Plotter(sources, options)
    return plotter.draw(kind or plotter.usual_kinds()[0])[1]


def _listed(given: object) -> list[Any]:
    return [] if given is None else list(items_of(getattr(given, "flat", given)))
