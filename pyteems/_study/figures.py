"""The figures: the paper's two, any measure against any parameter, and the steps of an epoch."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyteems._errors import InputError
from pyteems._study import series
from pyteems._study.columns import (
    MEASURES,
    SIZES,
    STEP_COLUMNS,
    describe,
    measure_label,
    own_steps,
    varying,
)
from pyteems._study.drawing import Line, captioned, draw_lines, short_number
from pyteems._study.results import (
    FIGURE_FIXES,
    FIGURE_VARIES,
    figure_rows,
    overlay_rows,
    published,
    with_network_cost,
)
from pyteems._study.tables import CHANNEL_TITLES

_AXIS_LABELS = {
    "N": "Clients, N",
    "M": "Servers, M",
    "T": "Threads in each server, T",
    "B": "Bytes in a message, B",
    "E": "Epochs, E",
}
_EPOCH_TIMES = ("epoch_mean", "epoch_max", "projected")
_MOST_BARS = 80
# Neighbours differ in lightness or hatching, so that they stay apart in greyscale.
_STEP_LOOKS = (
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


def paper_figure(
    number: int, ours: pd.DataFrame | None, overlay: pd.DataFrame | None, gbps: float, paper: bool
) -> Figure:
    x = FIGURE_VARIES[number]
    theirs = figure_rows(published(), number)
    rows = None if ours is None else figure_rows(ours, number)
    everything = pd.concat([rows, theirs if paper else None])
    # A shrunken Figure 8 must not pass for one at the paper's size.
    named = ["N"] if x != "N" and everything["N"].nunique() > 1 else []
    lines: list[Line] = []
    notes: list[str] = []
    if rows is not None:
        if rows.empty:
            raise InputError(f"Figure {number} needs points with {describe(FIGURE_FIXES[number])}")
        lines, notes = _measured(rows, x, "epoch_mean", gbps, named)
    if paper:
        setting = describe({**dict(theirs[named].iloc[0]), "machine": "SGX2, 80 cores"})
        lines.append(series.published_line(theirs, x, f"Published TEEMS ({setting})"))
        notes.append(series.PUBLISHED_NOTE)
    if overlay is not None:
        points = overlay_rows(overlay, number)
        lines += series.overlay_lines(points, x)
        notes += series.overlay_notes(points)
    against = "clients" if x == "N" else "servers"
    title = (
        f"Figure {number}. Epoch time, without precomputation, against the number of {against}, "
        f"at {_fixed(everything[SIZES].drop(columns=x))}."
    )
    labels = (_AXIS_LABELS[x], MEASURES["epoch_mean"])
    return draw_lines(_panels(everything), lines, labels, title, notes)


def chart(table: pd.DataFrame, x: str, y: str, overlay: pd.DataFrame | None, gbps: float) -> Figure:
    for column in (x, y):
        if column not in table or table[column].isna().all():
            raise InputError(f"these results have no values of {column}")
        table = table[table[column].notna()]
    lines, notes = _measured(table, x, y, gbps)
    if overlay is not None:
        if y != "epoch_mean" or x not in SIZES or overlay[x].isna().any():
            raise InputError("an overlay goes on a chart of the epoch time against a size it gives")
        lines += series.overlay_lines(overlay, x)
        notes += series.overlay_notes(overlay)
    fixed = _fixed(table[SIZES].drop(columns=x, errors="ignore"))
    title = f"{measure_label(y)}, against {x}{', at ' + fixed if fixed else ''}."
    panels = {"": ""} if x == "channel" else _panels(table)
    return draw_lines(panels, lines, (_AXIS_LABELS.get(x, x), measure_label(y)), title, notes)


def step_bars(table: pd.DataFrame) -> Figure:
    table = table.dropna(subset=STEP_COLUMNS)
    if table.empty:
        raise InputError("these results have no times for the steps of an epoch")
    if len(table) > _MOST_BARS:
        raise InputError(f"that would draw {len(table)} bars; choose {_MOST_BARS} with --where")
    named = varying(table, [*SIZES, "channel"])
    named = [*named, *series.telling_apart(table, named)] or ["engine"]
    table = table.sort_values(named)
    fixed = _fixed(table[[*SIZES, "channel", "engine"]])
    title = f"The CPU time of each step in one full cycle{', at ' + fixed if fixed else ''}."
    notes = ["A step includes its encryption and sockets.", series.origin_note(table)]
    added = [column for column in own_steps(table) if table[column].any()]
    steps, in_line = [*STEP_COLUMNS, *added], len(STEP_COLUMNS)
    legend_lines = math.ceil(len(steps) / in_line)
    figure, legend_top = captioned(title, notes, 0.7 + 0.26 * len(table), legend_lines)
    axes = figure.subplots()
    places, ends = np.arange(len(table)), np.zeros(len(table))
    for column, (colour, hatch) in zip(steps, cycle(_STEP_LOOKS)):
        step, seconds = column.removeprefix("step_"), table[column].fillna(0.0)
        look = {"color": colour, "hatch": hatch, "edgecolor": "0.15", "linewidth": 0.5}
        bars = axes.barh(places, seconds, 0.7, ends, label=step, **look)  # type: ignore[arg-type]
        ends = ends + seconds.to_numpy()
    axes.bar_label(bars, [f"{end:.3g}" for end in ends], padding=3, size=7.5)
    axes.set_yticks(places, [describe(row) for row in table[named].to_dict("records")])
    axes.set(xlabel=MEASURES["cpu"], xlim=(0, 1.1 * ends.max()), ylim=(len(table) - 0.4, -0.6))
    axes.grid(axis="x")
    figure.legend(
        loc="upper center", bbox_to_anchor=(0.5, legend_top), ncols=in_line, columnspacing=1.2
    )
    return figure


def _measured(
    raw: pd.DataFrame, x: str, y: str, gbps: float, named: Sequence[str] = ()
) -> tuple[list[Line], list[str]]:
    lines, notes = series.measured_lines(with_network_cost(raw, gbps), x, y, named)
    network = series.network_notes(raw, gbps) if y in _EPOCH_TIMES else []
    return lines, [series.origin_note(raw), *network, *notes]


def _panels(table: pd.DataFrame) -> dict[str, str]:
    present = set(table["channel"])
    return {channel: title for channel, title in CHANNEL_TITLES.items() if channel in present}


def _fixed(table: pd.DataFrame) -> str:
    """The settings that all rows share."""
    shared = {column: table[column].iloc[0] for column in table if table[column].nunique() == 1}
    return ", ".join(
        f"{column}\u00a0=\u00a0{value if isinstance(value, str) else short_number(value)}"
        for column, value in shared.items()
    )
