"""Parts tables of results into the lines of a figure, each with its own look and label."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyteems._errors import InputError
from pyteems._study.columns import SETTINGS, SIZES, describe, varying
from pyteems._study.drawing import Line
from pyteems._study.quantities import Quantity

# The kind of network only follows from these.
CHOSEN_SETTINGS = [each for each in SETTINGS if each != "network"]

# The first six are Okabe and Ito's. No line relies on colour: each has its own marker too.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#882255", "#332288", "#999933", "#663300", "#AA44DD", "#114422"),
)
_MARKERS = "s^Dv<>pP*dXH"
_MOST_LINES = 2 * len(_MARKERS)  # The second half are dashed.
_OVERLAY_MARKERS = "x+1234"
_OVERLAY_GREYS = ("0.5", "0.25")


class Series(NamedTuple):
    label: str
    rows: pd.DataFrame
    look: dict[str, Any]


def telling_apart(table: pd.DataFrame, besides: list[str]) -> list[str]:
    """The columns that a label needs, so that no two rows with equal `besides` share one."""
    always = varying(table, [*SIZES, "engine", "backend"])
    columns = [each for each in always if each not in besides]
    return columns + needed_apart(table, besides + columns)


def needed_apart(table: pd.DataFrame, besides: list[str]) -> list[str]:
    """The settings without which rows with equal `besides` would fall on one line."""
    columns: list[str] = []
    for each in varying(table, [*CHOSEN_SETTINGS, "network", "source"]):
        known = besides + columns
        if each not in known and _distinct(table, [*known, each]) > _distinct(table, known):
            columns.append(each)
    return columns


def _distinct(table: pd.DataFrame, columns: list[str]) -> int:
    return len(table.drop_duplicates(columns)) if columns else 1


def split(table: pd.DataFrame, columns: Sequence[str], named: bool) -> list[Series]:
    """One for each combination of `columns`. `named` labels say whose results they are."""
    keys = [table[column] for column in columns] or [pd.Series(0, table.index)]
    groups = [rows for _, rows in table.groupby(keys, dropna=False, sort=False)]
    if len(groups) > _MOST_LINES:
        column = varying(table, list(columns))[0]
        raise InputError(
            f"that would draw {len(groups)} lines, one for each {', '.join(columns)}; choose at "
            f"most {_MOST_LINES} with --where, such as --where {column}={table[column].iloc[0]}"
        )
    found = []
    for place, rows in enumerate(groups):
        settings = describe({column: rows[column].iloc[0] for column in columns})
        name = "pyteems" if rows["backend"].notna().any() else "Measured"
        label = f"{name} ({settings})" if named and settings else settings or name
        lap, index = divmod(place, len(_MARKERS))
        look = {"color": _COLOURS[index], "marker": _MARKERS[index - lap], "linestyle": "-"}
        found.append(Series(label, rows, {**look, "linestyle": "--"} if lap else look))
    return found


def points_of(rows: pd.DataFrame, x: Quantity, y: Quantity, panels: bool) -> pd.DataFrame:
    """In the order of `rows`."""
    points = pd.DataFrame(index=rows.index)
    points["channel"] = rows["channel"].astype(object).fillna("") if panels else ""
    for name, each in (("x", x), ("y", y)):
        points[name] = each.values
        points[f"{name}bar"] = np.nan if each.bars is None else each.bars
    return points.dropna(subset=["x", "y"])


def projected_line(line: Line, projected: "pd.Series[float]") -> Line:
    points = line.points.assign(y=projected, ybar=np.nan).dropna(subset="y")
    dotted = {**line.look, "linestyle": ":", "markerfacecolor": "white"}
    return Line(line.label, points, dotted, projects=line)


def published_line(table: pd.DataFrame, x: str, label: str) -> Line:
    look = {"color": "black", "marker": "o", "linestyle": "--", "markerfacecolor": "white"}
    return Line(label, _supplied_points(table, x), look)


def overlay_lines(table: pd.DataFrame, x: str) -> list[Line]:
    looks = [
        {"color": grey, "marker": marker, "linestyle": "-.", "markersize": 5}
        for grey in _OVERLAY_GREYS
        for marker in _OVERLAY_MARKERS
    ]
    if (count := table["label"].nunique()) > len(looks):
        raise InputError(f"the overlays have {count} labels, and the limit is {len(looks)}")
    return [
        Line(str(label), _supplied_points(rows, x), look)
        for (label, rows), look in zip(table.groupby("label", sort=False), looks, strict=False)
    ]


def _supplied_points(table: pd.DataFrame, x: str) -> pd.DataFrame:
    channel = table["channel"].astype(object).fillna("")
    points = {"x": table[x], "y": table["epoch_mean"], "ybar": table["epoch_stddev"]}
    return pd.DataFrame({"channel": channel, "xbar": np.nan, **points}).sort_values("x")
