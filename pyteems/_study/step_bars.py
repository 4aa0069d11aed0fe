"""The figure of where an epoch's CPU time goes."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyteems._errors import InputError
from pyteems._study.canvas import Canvas
from pyteems._study.captions import method_notes, settings_clause
from pyteems._study.columns import MEASURES, SIZES, STEP_COLUMNS, describe, varying
from pyteems._study.drawing import labelled
from pyteems._study.figure_options import FigureOptions
from pyteems._study.series import telling_apart

_MOST_BARS = 80
# Neighbours differ in lightness or hatching, so that they stay apart in greyscale.
_LOOKS = (
    ("#D9D9D9", ""),
    ("#E69F00", "////"),
    ("#0072B2", ""),
    ("#56B4E9", "...."),
    ("#009E73", "xxxx"),
    ("#F0E442", "||||"),
    ("#FFFFFF", "\\\\\\\\"),
    ("#D55E00", "++"),
    ("#CC79A7", "oo"),
    ("#404040", ""),
)


def step_bars(table: pd.DataFrame, options: FigureOptions) -> Figure:
    table = table.dropna(subset=STEP_COLUMNS)
    if table.empty:
        raise InputError("these results have no times for the steps of an epoch")
    if len(table) > _MOST_BARS:
        raise InputError(f"that would draw {len(table)} bars; choose {_MOST_BARS} with --where")
    if "log" in (options.xscale, options.yscale):
        raise InputError("stacked steps need a linear axis; for one step, try --y step_route")
    named = varying(table, [*SIZES, "channel"])
    named = [*named, *telling_apart(table, named)] or ["engine"]
    table = table.sort_values(named)
    labels = [describe(row) for row in table[named].to_dict("records")]
    if len(options.labels) > len(labels):
        raise InputError(
            f"there are {len(options.labels)} labels for these bars: {'; '.join(labels)}"
        )
    labels[: len(options.labels)] = options.labels
    added = [each for each in map(str, table) if each.startswith("step_") and table[each].any()]
    seconds = table[list(dict.fromkeys([*STEP_COLUMNS, *added]))].fillna(0.0)
    title = "CPU per epoch (core-s)" if options.for_paper or options.xlabel else MEASURES["cpu"]
    title, factor = labelled(title, options.xlabel, seconds.sum(axis=1), options)

    canvas = Canvas(options, 1, inches=0.55 + (0.2 if options.for_paper else 0.28) * len(table))
    (axes,) = canvas.panels
    places, ends, entries = np.arange(len(table)), np.zeros(len(table)), []
    for column, (colour, hatch) in zip(seconds.columns, cycle(_LOOKS)):
        widths, step = seconds[column].to_numpy() * factor, column.removeprefix("step_")
        look = {"color": colour, "hatch": hatch, "edgecolor": "0.15", "linewidth": 0.5}
        bars = axes.barh(places, widths, 0.7, ends, label=step, **look)  # type: ignore[arg-type]
        entries.append((bars, step))
        ends = ends + widths
    axes.bar_label(
        bars, [f"{end:.0f}" if end >= 100 else f"{end:.3g}" for end in ends], padding=3, size=7
    )
    axes.set_yticks(places, labels)
    axes.set(xlabel=title, ylabel=options.ylabel or "", ylim=(len(table) - 0.4, -0.6))
    axes.set_xlim(0, (1.2 if options.one_column else 1.1) * ends.max() or 1)
    axes.grid(True, axis="x")
    caption = [
        f"The CPU time of each step in one full cycle{settings_clause(table, named)}.",
        "A step includes its encryption and sockets.",
        *method_notes(table, [], options.bandwidth),
    ]
    return canvas.finish(entries, " ".join(caption))
