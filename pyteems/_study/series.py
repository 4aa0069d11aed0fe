"""Turns tables of results into the lines of a figure, and the sentences that explain them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyteems._errors import InputError
from pyteems._study.columns import SETTINGS, SIZES, describe, interval_column, varying
from pyteems._study.drawing import COLOURS, MARKERS, Line
from pyteems._study.results import PAPER_GBPS, PAPER_MACHINE, SPARTA, read_overlay
from pyteems._study.tables import origin

PUBLISHED_NOTE = (
    "Published: Sasy, Johnson and Goldberg, PoPETs 2025(4), in SGX2 enclaves on "
    f"{PAPER_MACHINE}, with the cost of a {PAPER_GBPS:g} Gbps network added; "
    "bars are \u00b11 standard deviation."
)
PROJECTED_NOTE = (
    "Dotted lines are a model, not a measurement: the epoch time if every thread had its own "
    "core, from the CPU time on each round's critical path."
)
_SPARTA_NOTE = (
    "Sparta-SB is our measurement of its best case, with two threads and no network or encryption."
)
_OVERLAY_NOTE = "Grey lines show other systems' times and standard deviations as supplied."


def _points(
    table: pd.DataFrame, x: str, y: str, bars: "pd.Series[float] | float" = np.nan
) -> pd.DataFrame:
    channel = "" if x == "channel" else table["channel"].astype(object).fillna("")
    return pd.DataFrame({"channel": channel, "x": table[x], "y": table[y], "bar": bars})


def telling_apart(table: pd.DataFrame, besides: list[str]) -> list[str]:
    """The columns that a label needs, so that no two rows with equal `besides` share one."""
    always = varying(table, [*SIZES, "engine", "backend"])
    columns = [each for each in always if each not in besides]
    for each in varying(table, [*SETTINGS, "source"]):
        known = besides + columns
        if each not in known and (
            len(table.drop_duplicates([*known, each])) > len(table.drop_duplicates(known))
        ):
            columns.append(each)
    return columns


def measured_lines(
    table: pd.DataFrame, x: str, y: str, named: Sequence[str]
) -> tuple[list[Line], list[str]]:
    """A line for each setting, with a projected one beside it where cores were shared."""
    columns = telling_apart(table, [x, "channel"])
    columns += [each for each in (*named, "engine", "backend") if each not in (x, *columns)]
    groups = list(table.groupby(columns, dropna=False, sort=False))
    if len(groups) > len(MARKERS):
        raise InputError(
            f"that would draw {len(groups)} lines, one for each {', '.join(columns)}; "
            f"choose at most {len(MARKERS)} with --where, such as --where {columns[0]}="
            f"{table[columns[0]].iloc[0]}"
        )
    bars, notes = _bars(table, y)
    lines, projected = [], []
    for index, (values, rows) in enumerate(groups):
        settings = describe(dict(zip(columns, values, strict=True)))
        name = "pyteems" if rows["backend"].notna().any() else "Measured"
        label = f"{name} ({settings})" if settings else name
        look: dict[str, Any] = {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index]}
        lines.append(Line(label, _points(rows, x, y, bars[rows.index]), look))
        if y == "epoch_mean" and (rows["cores_shared"] & rows["projected"].notna()).any():
            modelled = _points(rows[rows["projected"].notna()], x, "projected")
            dotted = {**look, "linestyle": ":", "markerfacecolor": "white"}
            projected.append(Line(f"{label}, projected", modelled, dotted))
    if projected:
        notes.append(PROJECTED_NOTE)
    return lines + projected, notes


def _bars(table: pd.DataFrame, y: str) -> "tuple[pd.Series[float], list[str]]":
    interval, deviation = interval_column(y), y.replace("_mean", "_stddev")
    if interval in table and table[interval].notna().all():
        return table[interval], ["Bars are 95% confidence intervals over launches."]
    if deviation != y:
        return table[deviation], ["Bars are \u00b11 standard deviation over servers and epochs."]
    return pd.Series(np.nan, table.index), []


def published_line(table: pd.DataFrame, x: str, label: str) -> Line:
    look = {"color": "black", "marker": "o", "linestyle": "--", "markerfacecolor": "white"}
    return Line(label, _points(table, x, "epoch_mean", table["epoch_stddev"]), look)


def overlay_lines(table: pd.DataFrame, x: str) -> list[Line]:
    return [
        Line(
            str(label),
            _points(rows, x, "epoch_mean", rows["epoch_stddev"]),
            {"color": "0.5", "marker": "x+12"[index % 4], "linestyle": "-.", "markersize": 5},
        )
        for index, (label, rows) in enumerate(table.groupby("label", sort=False))
    ]


def overlay_notes(table: pd.DataFrame) -> list[str]:
    shipped = table["label"].isin(read_overlay(SPARTA)["label"])
    notes = [_SPARTA_NOTE] if shipped.any() else []
    return notes if shipped.all() else [*notes, _OVERLAY_NOTE]


def origin_note(table: pd.DataFrame) -> str:
    if table["backend"].isna().all():
        return f"Measured with {origin(table)}; drawn by pyteems, an independent implementation."
    return f"pyteems is an independent implementation, measured with {origin(table)}."


def network_notes(raw: pd.DataFrame, gbps: float) -> list[str]:
    notes = {
        "loopback": f"On one host, the cost of a {gbps:g} Gbps network is added to its times.",
        "real": "Nothing is added to times measured on a real network.",
    }
    return [note for network, note in notes.items() if (raw["network"] == network).any()]
