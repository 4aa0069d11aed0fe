"""Chooses and draws figures from results."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pyteems._errors import InputError
from pyteems._formats.text import likely_fix
from pyteems._study import figures
from pyteems._study.columns import SETTINGS, measure_column, setting_column
from pyteems._study.drawing import figure_style, save
from pyteems._study.results import (
    FIGURE_VARIES,
    PAPER,
    PAPER_GBPS,
    SPARTA,
    check_bandwidth,
    figure_rows,
    read_overlay,
    select,
)
from pyteems._study.sources import Source, load_table, name_of

KINDS = ("figure7", "figure8", "steps", "core-seconds", "chart")
FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Plotter:
    """Results, and the choices that hold for every figure drawn from them."""

    sources: Sequence[Source]
    x: str | None = None
    y: str | None = None
    where: Mapping[str, object] | None = None
    overlays: Sequence[FilePath] = ()
    references: bool = True
    bandwidth: float = PAPER_GBPS

    def usual_kinds(self) -> list[str]:
        """Those of the paper's figures in which the results make a line, or else one chart."""
        if self.x or self.y:
            return ["chart"]
        table = self._table(for_paper=True)
        return [
            f"figure{number}"
            for number, x in FIGURE_VARIES.items()
            if table is None or figure_rows(table, number)[x].nunique() > 1
        ] or ["chart"]

    def draw(self, kind: str) -> tuple[str, Figure]:
        """A figure, and a name for its file."""
        check_bandwidth(self.bandwidth)
        if kind not in KINDS:
            raise InputError(f"there is no kind of figure {kind!r}; {likely_fix(kind, KINDS)}")
        table = self._table(for_paper=kind.startswith("figure"))
        with figure_style():
            if kind.startswith("figure"):
                shipped = [SPARTA] if self.references and table is not None else []
                number, paper = int(kind[-1]), self.references or table is None
                overlay = self._overlay(shipped)
                return kind, figures.paper_figure(number, table, overlay, self.bandwidth, paper)
            if table is None:
                raise InputError("the published points make only figure7 and figure8")
            if kind == "steps":
                return kind, figures.step_bars(table)
            x = setting_column(self.x) if self.x else _most_varied(table)
            y = "cpu" if kind == "core-seconds" else measure_column(self.y or "epoch")
            name = f"{y}-by-{x}" if kind == "chart" else kind
            return name, figures.chart(table, x, y, self._overlay([]), self.bandwidth)

    def write(self, kinds: Sequence[str], folder: Path, formats: Sequence[str]) -> list[Path]:
        drawn = [self.draw(kind) for kind in kinds]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            return [path for name, figure in drawn for path in save(figure, folder / name, formats)]
        except OSError as error:
            raise InputError(f"cannot write {error.filename}: {error.strerror}") from None

    def _table(self, for_paper: bool) -> pd.DataFrame | None:
        tables = [
            load_table(source, prefer_channel_files=for_paper).assign(
                source=f"table {place}" if isinstance(source, pd.DataFrame) else name_of(source)
            )
            for place, source in enumerate(self.sources, 1)
            if not (isinstance(source, str) and source == PAPER)
        ]
        return select(pd.concat(tables, ignore_index=True), self.where or {}) if tables else None

    def _overlay(self, shipped: Sequence[str]) -> pd.DataFrame | None:
        tables = [read_overlay(source) for source in (*shipped, *self.overlays)]
        return pd.concat(tables, ignore_index=True).drop_duplicates() if tables else None


def _most_varied(table: pd.DataFrame) -> str:
    return max(SETTINGS, key=lambda column: table.groupby("channel")[column].nunique().max())


def plot(
    *sources: Source,
    kind: str | None = None,
    x: str | None = None,
    y: str | None = None,
    where: Mapping[str, object] | None = None,
    overlay: FilePath | Sequence[FilePath] = (),
    references: bool = True,
    bandwidth: float = PAPER_GBPS,
) -> Figure:
    """Draws one figure from results folders, CSV files, tables from `load`, or "paper".

    `kind` is "figure7", "figure8", "steps", "core-seconds", or "chart" for the measure `y` against
    the parameter `x`; by default, the first that suits the results. `where` keeps the points with
    these settings, `overlay` adds comparators from CSV files, and `references=False` leaves out
    the published and Sparta-SB points. Single-host epoch times are drawn with the cost of a network
    of `bandwidth` Gbps.
    """
    if not sources:
        raise InputError('name the results to draw: a folder, a table or "paper"')
    overlays = [overlay] if isinstance(overlay, str | os.PathLike) else overlay
    plotter = Plotter(sources, x, y, where, overlays, references, bandwidth)
    return plotter.draw(kind or plotter.usual_kinds()[0])[1]
