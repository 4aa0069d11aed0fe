"""The figures of lines: the paper's two, any quantity against any other, and distributions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyteems._errors import InputError
from pyteems._formats.histogram import parse_histogram
from pyteems._study import series
from pyteems._study.captions import method_notes, settings_clause, values_text
from pyteems._study.columns import SETTINGS, SIZES, describe
from pyteems._study.drawing import AxisTitle, Line, draw_lines
from pyteems._study.figure_options import FigureOptions
from pyteems._study.quantities import Quantity, column_named, quantity
from pyteems._study.results import (
    FIGURE_FIXES,
    FIGURE_VARIES,
    PAPER_GBPS,
    PAPER_MACHINE,
    SPARTA,
    figure_rows,
    overlay_rows,
    published,
    read_overlay,
    with_network_cost,
)
from pyteems._study.selection import select
from pyteems._study.tables import CHANNEL_TITLES
from pyteems._study.units import short_number

HISTOGRAM = "latency_histogram"

_SERVER_CPU = "CPU of one server (core-s)"
_PUBLISHED_CORES = {7: "16 cores", 8: "M cores"}
_PUBLISHED_NOTE = (
    "Published: Sasy, Johnson and Goldberg, PoPETs 2025(4), in SGX2 enclaves on a machine with "
    f"{PAPER_MACHINE}, and with the cost of a {PAPER_GBPS:g} Gbps network added; "
    "bars are \u00b11 standard deviation."
)
_PROJECTED_NOTE = (
    "Dotted lines are a model, not a measurement: the epoch time if every thread had its own "
    "core, from the CPU time on each round's critical path."
)
_SPARTA_NOTE = (
    "Sparta-SB is our measurement of its best case, with two threads and no network or encryption."
)
_OVERLAY_NOTE = "Grey lines show other systems' times and standard deviations as supplied."


@dataclass
class _Chart:
    """A figure's parts, to which references are added before it is drawn."""

    x: Quantity
    y: Quantity
    panels: dict[str, str]
    lines: list[Line]
    settings: str
    notes: list[str]

    def add_overlay(self, rows: pd.DataFrame) -> None:
        self.lines += series.overlay_lines(rows, self.x.name)
        shipped = rows["label"].isin(read_overlay(SPARTA)["label"])
        self.notes += [_SPARTA_NOTE] * bool(shipped.any()) + [_OVERLAY_NOTE] * (not shipped.all())

    def draw(self, title: str, options: FigureOptions) -> Figure:
        x, y = (
            AxisTitle(
                each.short_label if options.for_paper else each.label,
                is_setting=each.name in SETTINGS,
                is_size=each.name in SIZES,
            )
            for each in (self.x, self.y)
        )
        caption = " ".join([f"{title}{self.settings}.", *self.notes])
        return draw_lines(self.panels, self.lines, (x, y), caption, options)


def paper_figure(
    number: int, ours: pd.DataFrame | None, overlay: pd.DataFrame | None, options: FigureOptions
) -> Figure:
    x, theirs = FIGURE_VARIES[number], figure_rows(published(), number)
    label = f"SGX2, {_PUBLISHED_CORES[number]}"
    if ours is None:
        rows = theirs = select(theirs, options.where)
        axes = (quantity(rows, x), quantity(rows, "epoch"))
        chart = _Chart(*axes, _panels(rows), [], settings_clause(rows, [x, "channel"]), [])
    else:
        rows = figure_rows(ours, number)
        if rows.empty:
            raise InputError(f"Figure {number} needs points with {describe(FIGURE_FIXES[number])}")
        others = options.references or overlay is not None
        chart = _measured(rows, x, "epoch", options, others=others, always_panels=True)
        if not (same_channel := theirs[theirs["channel"].isin(rows["channel"])]).empty:
            theirs = same_channel
    their_size = theirs["N"].iloc[0]
    if options.references or ours is None:
        # A shrunken Figure 8 must not pass for one at the paper's size.
        if x != "N" and their_size not in set(rows["N"]):
            size = short_number(their_size)
            chart.notes.append(f"The published points are left out: they are at N = {size}.")
        else:
            label = f"N={their_size}, {label}" if x != "N" and rows["N"].nunique() > 1 else label
            chart.lines.append(series.published_line(theirs, x, f"Published TEEMS ({label})"))
            chart.panels = _panels(pd.concat([rows, theirs]))
            chart.notes.append(_PUBLISHED_NOTE)
    if overlay is not None:
        points = overlay_rows(overlay, number)
        chart.add_overlay(points if x == "N" else _naming_other_sizes(points, rows))
    against = "clients" if x == "N" else "servers"
    title = f"Epoch time, without precomputation, against the number of {against}"
    return chart.draw(title if options.for_paper else f"Figure {number}. {title}", options)


def _naming_other_sizes(overlay: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    if pd.concat([overlay["N"], ours["N"]]).nunique() == 1:
        return overlay
    labels = [
        f"{label} (N={size})" for label, size in zip(overlay["label"], overlay["N"], strict=True)
    ]
    return overlay.assign(label=labels)


def chart(
    table: pd.DataFrame, y: str, overlay: pd.DataFrame | None, options: FigureOptions
) -> tuple[str, Figure]:
    """With a name for its file."""
    x = options.x or _most_varied(table)
    drawn = _measured(table, x, y, options, others=overlay is not None)
    x, y = drawn.x.name, drawn.y.name
    if overlay is not None:
        if y != "epoch_mean" or x not in SIZES or overlay[x].isna().any():
            raise InputError("an overlay goes on a chart of the epoch time against a size it gives")
        drawn.add_overlay(overlay)
    against = x if x in SETTINGS else drawn.x.subject
    if against[1:2].islower():
        against = against[0].lower() + against[1:]
    title = f"{drawn.y.subject if options.for_paper else drawn.y.label}, against {against}"
    return f"{y}-by-{x}", drawn.draw(title, options)


def cdf(table: pd.DataFrame, options: FigureOptions) -> tuple[str, Figure]:
    """Of the latency's histograms or, with `x`, of that column over the rows."""
    name = options.x or ("latency" if "latency" in table else None)  # A replay's records have it.
    if name:
        x = quantity(table, name)
        if not x.is_numeric:
            raise InputError(f"a CDF needs numbers, and {x.name} has text")
        x = replace(x, uses_epoch_time=False)
        if "server" in table and x.name == "cpu":  # That of one server, in a record.
            x = replace(x, label=_SERVER_CPU, short_label=_SERVER_CPU)
    elif table[HISTOGRAM].notna().any():
        x = Quantity("latency", "Latency (s)", "Latency (s)", table[HISTOGRAM].replace("", np.nan))
    else:
        raise InputError(
            "these results have no latencies; run them again, or name another measure "
            "with --x, such as --x epoch"
        )
    table = table[x.values.notna()]
    panels, columns = _layout(table, [], options)
    lines: list[Line] = []
    for label, rows, look in series.split(table, columns, named=not options.for_paper):
        parts = rows.groupby("channel") if "" not in panels else [("", rows)]
        steps = [
            _cumulative(x.values[part.index], bool(name)).assign(channel=channel)
            for channel, part in parts
        ]
        stepped = {**look, "drawstyle": "steps-post", "markevery": (0.03 * len(lines), 0.2)}
        lines.append(Line(label, pd.concat(steps).assign(xbar=np.nan, ybar=np.nan), stepped))
    counted = "messages" if x.name == "latency" else "records" if "server" in table else "rows"
    share = f"Share of {counted}"
    y = Quantity("share", share, share, pd.Series())
    settings = settings_clause(table, _in_sight(panels, columns, options))
    drawn = _Chart(x, y, panels, lines, settings, method_notes(table, [x], options.bandwidth))
    if not name:
        drawn.notes.append("Each latency is rounded up to the edge of its histogram's bucket.")
    elif "server" in table:
        drawn.notes.append("A record is one server's epoch, with no network cost added.")
    title = f"{x.subject}, as a cumulative distribution"
    return f"{x.name}-cdf", drawn.draw(title, replace(options, yscale=options.yscale or "linear"))


def _cumulative(cells: "pd.Series[float] | pd.Series[str]", are_samples: bool) -> pd.DataFrame:
    counts: Counter[float] = Counter()
    for cell in cells:
        counts.update([float(cell)] if are_samples else parse_histogram(str(cell)))
    if not counts.total():
        raise InputError("a latency histogram is empty")
    edges = sorted(counts)
    shares = np.cumsum([counts[edge] for edge in edges]) / counts.total()
    return pd.DataFrame({"x": [edges[0], *edges], "y": [0, *shares]})


def _measured(
    raw: pd.DataFrame,
    x_name: str,
    y_name: str,
    options: FigureOptions,
    *,
    others: bool,
    always_panels: bool = False,
) -> _Chart:
    """A line for each setting, with a projected one beside it where cores were shared."""
    table = with_network_cost(raw, options.bandwidth)
    x, y = quantity(table, x_name), quantity(table, y_name)
    table = table[x.values.notna() & y.values.notna()]
    if table.empty:
        raise InputError(f"no point has values of both {x.name} and {y.name}")
    along = _along(table, x, y, options.series)
    panels, columns = _layout(table, along, options, others, always_panels)
    lines, projected = [], []
    for label, rows, look in series.split(table, columns, others or not options.for_paper):
        ordered = rows.sort_values([*along, *SIZES], kind="stable")
        lines.append(Line(label, series.points_of(ordered, x, y, "" not in panels), look))
        modelled = rows["projected"].notna()
        wanted = rows["cores_shared"].eq(True) if options.projected is None else options.projected
        if y.name == "epoch_mean" and (modelled & bool(np.any(wanted))).any():
            projected.append(series.projected_line(lines[-1], rows["projected"]))
    notes = method_notes(raw.loc[table.index], [x, y], options.bandwidth)
    if y.bars is not None:
        notes.append(f"Bars are {y.bars_mean}.")
    if x.bars is not None and x.bars_mean != y.bars_mean:
        notes.append(f"Horizontal bars are {x.bars_mean}.")
    if unseen := [each for each in along if each not in (x.name, y.name)]:
        notes.insert(0, f"Along a line, {values_text(table, unseen[0])}.")
    settings = settings_clause(
        table, [x.name, y.name, *along, *_in_sight(panels, columns, options)]
    )
    notes += [_PROJECTED_NOTE] * bool(projected)
    return _Chart(x, y, panels, lines + projected, settings, notes)


def _along(table: pd.DataFrame, x: Quantity, y: Quantity, apart: Sequence[str]) -> list[str]:
    """The column that changes along each line. Between two measures, that is a setting."""
    for each in (x, y):
        if each.name in SETTINGS:
            return [each.name]
    fixed = [column_named(table, name) for name in apart]
    numbers = [str(each) for each in table[SETTINGS].select_dtypes("number") if each not in fixed]
    column = _most_varied(table, numbers)
    # Rows that share all their settings, as records do, can only follow x itself.
    if table[column].nunique() > 1 and not table.duplicated([*SETTINGS, "source", *fixed]).any():
        return [column]
    return [x.name] if x.name in table else []


def _layout(
    table: pd.DataFrame,
    along: list[str],
    options: FigureOptions,
    others: bool = False,
    always_panels: bool = False,
) -> tuple[dict[str, str], list[str]]:
    """The panels, and the columns that tell the lines in one panel apart."""
    columns = [column_named(table, name) for name in options.series]
    one_panel = "channel" in (*along, *columns) or len(options.axes) == 1
    one_panel |= options.for_paper and not others and table["channel"].nunique() == 1
    panels = {"": ""} if one_panel and not always_panels else _panels(table)
    if "" in panels and table["channel"].nunique() > 1 and "channel" not in (*along, *columns):
        columns.append("channel")
    if options.series:
        columns += series.needed_apart(table, [*along, "channel", *columns])
    else:
        columns += series.telling_apart(table, [*along, "channel"])
        # Beside another system's line, ours must not pass for one from SGX.
        always = ("engine", "backend") if others or not options.for_paper else ()
        columns += [each for each in always if each not in (*along, *columns)]
    return panels, columns


def _panels(table: pd.DataFrame) -> dict[str, str]:
    if table["channel"].isna().any():
        return {"": ""}
    present = sorted(set(table["channel"]))
    known = {channel: title for channel, title in CHANNEL_TITLES.items() if channel in present}
    return known | {channel: channel for channel in present if channel not in known}


def _in_sight(panels: dict[str, str], columns: list[str], options: FigureOptions) -> list[str]:
    """The settings that headings and the legend show. A user's own labels may not."""
    return ([] if "" in panels else ["channel"]) + ([] if options.labels else columns)


def _most_varied(table: pd.DataFrame, among: list[str] = series.CHOSEN_SETTINGS) -> str:
    by_channel = table.groupby("channel", dropna=False)
    return max(among, key=lambda column: by_channel[column].nunique().max())
