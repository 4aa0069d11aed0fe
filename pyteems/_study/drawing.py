"""Draws lines with their bars, in a panel for each channel."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWNBASE, CARETLEFTBASE

from pyteems._errors import InputError
from pyteems._study.canvas import Canvas
from pyteems._study.figure_options import FigureOptions
from pyteems._study.scales import Scale
from pyteems._study.units import factor_between, readable_unit

_CUT_NOTE = "A bar that ends in an arrow reaches below the axis."
_LONGEST_LABEL_CHARACTERS, _WRAPPED_LABEL_CHARACTERS = 36, 24


@dataclass(frozen=True)
class Line:
    label: str
    points: pd.DataFrame  # In order, with the columns channel (empty for all), x, y, xbar and ybar.
    look: dict[str, Any]
    projects: "Line | None" = None


@dataclass(frozen=True)
class AxisTitle:
    label: str
    is_setting: bool
    is_size: bool  # Times are drawn against sizes on axes of base 2, as in the paper.


def labelled(
    label: str, chosen: str | None, values: "pd.Series[Any]", options: FigureOptions
) -> tuple[str, float]:
    """An axis' label, and the factor for its values. A user's label may name another unit."""
    if chosen is not None:
        return chosen, factor_between(label, chosen)
    return readable_unit(label, values) if options.for_paper else (label, 1)


def draw_lines(
    panels: dict[str, str],
    lines: Sequence[Line],
    titles: tuple[AxisTitle, AxisTitle],
    caption: str,
    options: FigureOptions,
) -> Figure:
    """`panels` maps each channel to its heading."""
    labels = _labels(lines, options)
    points = pd.concat([line.points.assign(line=place) for place, line in enumerate(lines)])
    points = points[points["channel"].isin([*panels, ""])].reset_index(drop=True)
    scales, axis_labels = {}, {}
    for name, title in zip("xy", titles, strict=True):
        chosen, bar = getattr(options, f"{name}label"), f"{name}bar"
        axis_labels[name], factor = labelled(title.label, chosen, points[name], options)
        if factor != 1:
            points[[name, bar]] *= factor
        scales[name] = Scale(
            points[name],
            points[bar],
            getattr(options, f"{name}scale"),
            is_setting=title.is_setting,
            decimal=options.for_paper or not titles[0].is_size,
            log_from_ratio=4 if titles[0].is_size else 16,
        )
    canvas = Canvas(options, len(panels))
    handles, any_cut = {}, False
    for axes, (channel, heading) in zip(canvas.panels, panels.items(), strict=True):
        axes.grid(True)
        if heading:
            axes.set_title(heading)
        shown = points[points["channel"].isin([channel, ""])]
        for place, line in enumerate(lines):
            if not (own := shown[shown["line"] == place]).empty:
                handles[place], cut = _draw(axes, own, scales, labels[place], line.look)
                any_cut |= cut
        scales["x"].apply(axes.xaxis)
        scales["y"].apply(axes.yaxis)
    _label_axes(canvas, axis_labels["x"], axis_labels["y"], wrap=options.ylabel is None)
    entries = [(handles[place], labels[place]) for place in sorted(handles)]
    if options.for_paper:  # One entry explains all dotted lines, and a lone line needs none.
        entries = [(handles[n], labels[n]) for n in sorted(handles) if not lines[n].projects]
        if len(entries) < len(handles):
            entries.append((Line2D([], [], color="0.3", linestyle=":"), "projected (a model)"))
        elif len(entries) == 1 and not options.labels:
            entries = []
    return canvas.finish(entries, f"{caption} {_CUT_NOTE}" if any_cut else caption)


def _labels(lines: Sequence[Line], options: FigureOptions) -> list[str]:
    measured = [line for line in lines if not line.projects]
    if len(options.labels) > len(measured):
        present = "; ".join(line.label for line in measured)
        raise InputError(f"there are {len(options.labels)} labels for these lines: {present}")
    chosen = {id(line): str(label) for line, label in zip(measured, options.labels, strict=False)}
    return [
        chosen.get(id(line.projects or line), line.label) + (", projected" if line.projects else "")
        for line in lines
    ]


def _draw(
    axes: Axes, points: pd.DataFrame, scales: dict[str, Scale], label: str, look: dict[str, Any]
) -> tuple[Any, bool]:
    """Also says whether a bar was cut to stay on a log axis."""
    bars: dict[str, Any] = {}
    any_cut = False
    for name, arrow in (("x", CARETLEFTBASE), ("y", CARETDOWNBASE)):
        if points[f"{name}bar"].notna().any():
            reach, floor = points[f"{name}bar"].fillna(0), scales[name].floor
            bars[f"{name}err"] = [(points[name] - floor).clip(0, reach), reach]
            ends = points[points[name] - reach < floor].assign(**{name: floor})
            if not ends.empty:
                axes.plot(ends["x"], ends["y"], linestyle="", marker=arrow, color=look["color"])
                any_cut = True
    handle = axes.errorbar(
        points["x"], points["y"], **bars, capsize=2, elinewidth=0.7, label=label, **look
    )
    return handle, any_cut


def _label_axes(canvas: Canvas, x: str, y: str, wrap: bool) -> None:
    for axes in canvas.panels[-1:] if canvas.stacked else canvas.panels:
        axes.set_xlabel(x)
    if wrap and (canvas.stacked or len(y) > _LONGEST_LABEL_CHARACTERS):
        y = textwrap.fill(y, _WRAPPED_LABEL_CHARACTERS, break_on_hyphens=False)
    for axes in canvas.panels if canvas.stacked else canvas.panels[:1]:
        axes.set_ylabel(y)
