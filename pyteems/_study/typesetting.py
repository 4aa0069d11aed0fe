"""Results as a table for a paper, in LaTeX or Markdown."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from pyteems._errors import InputError
from pyteems._formats.text import printable
from pyteems._study import replays
from pyteems._study.axes import items_of
from pyteems._study.captions import method_notes, settings_clause
from pyteems._study.columns import KINDS, SETTINGS, value_text, varying
from pyteems._study.figure_options import check_choice
from pyteems._study.quantities import Quantity, quantity
from pyteems._study.results import PAPER, PAPER_GBPS, with_network_cost
from pyteems._study.selection import select
from pyteems._study.sources import Source, is_paper, load_together
from pyteems._study.units import SUPERSCRIPTS, readable_unit

FORMATS = ("markdown", "latex")

_USUAL_MEASURES = ("epoch_mean", "cpu", "bytes_mean", "throughput", "latency_p50", "latency_p99")
_SIGNIFICANT_DIGITS = 3
_MOST_DECIMALS = 6
_PUBLISHED_NOTE = (
    "The published points are those of Sasy, Johnson and Goldberg, PoPETs 2025(4), in SGX2, and "
    f"include the cost of a {PAPER_GBPS:g} Gbps network."
)
_LATEX = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        **{special: f"{{{special}}}" for special in "[]*"},  # Or they would extend a row's \\.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "µ": r"$\mu$",
        "–": "--",
        "\u00a0": "~",
    }
)


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool


def table(
    *sources: Source,
    columns: str | Iterable[str] = (),
    where: Mapping[str, object] | None = None,
    format: str = "markdown",
    bandwidth: float = PAPER_GBPS,
) -> str:
    """Results folders, CSV files or DataFrames as "markdown" or "latex" (booktabs), with a caption.

    The settings that differ come first, and then `columns`: measures, rates or columns of your own,
    as for `plot`. `where` and `bandwidth` are as there too.
    """
    check_choice("format", format, FORMATS)
    if not sources:
        raise InputError('name the results to tabulate: a folder, a table or "paper"')
    raw = select(load_together(sources), where)
    settings = [each for each in varying(raw) if each != "network"]
    if raw.duplicated(settings or ["N"]).any():
        settings += varying(raw, ["network", "source"])
    raw = raw.sort_values(settings, kind="stable")
    rows = with_network_cost(raw, bandwidth)
    names = [
        name
        for item in map(str, items_of(columns))
        for name in ([item] if item in rows else filter(None, map(str.strip, item.split(","))))
    ] or _usual_columns(rows)
    chosen = {each.name: each for each in (quantity(rows, name) for name in names)}
    shown = [*(quantity(rows, each) for each in settings if each not in chosen), *chosen.values()]
    if not shown:
        raise InputError("these results have nothing to tabulate; name the columns")

    caption = [f"Results{settings_clause(rows, [each.name for each in shown])}."]
    if not all(map(is_paper, sources)):
        caption += method_notes(raw[raw["source"] != PAPER], shown, bandwidth)
    caption += [_PUBLISHED_NOTE] * any(map(is_paper, sources))
    meanings = dict.fromkeys(each.bars_mean for each in shown if _has_bars(each))
    for meaning in meanings:
        which = ", ".join(each.subject for each in shown if each.bars_mean == meaning)
        start = f"{which}: " if len(meanings) > 1 else ""
        caption.append(f"{start}± gives {meaning.replace('±', '')}.")
    write = _latex if format == "latex" else _markdown
    return write([_column(each) for each in shown], " ".join(caption))


def _usual_columns(rows: pd.DataFrame) -> list[str]:
    if set(replays.MEASURES) <= set(rows.columns):
        return varying(rows, ["trace"] * ("trace" in rows)) + replays.MEASURES
    added = [name for name in rows.columns if name not in (*KINDS, "source")]
    names = [*_USUAL_MEASURES, *(name for name in added if not name.startswith("step_"))]
    return [name for name in names if name in rows and rows[name].notna().any()]


def _has_bars(shown: Quantity) -> bool:
    return shown.bars is not None and bool((shown.bars > 0).any())


def _column(shown: Quantity) -> _Column:
    values = shown.values
    if shown.name in SETTINGS or not shown.is_numeric or values.dtype == bool:
        cells = ["–" if pd.isna(value) else printable(value_text(value)) for value in values]
        return _Column(printable(shown.name), cells, shown.is_numeric)
    heading, factor = readable_unit(shown.short_label, values)
    values = values * factor
    bars = pd.Series(shown.bars if _has_bars(shown) else math.nan, values.index) * factor
    decimals = 0
    if not (pd.concat([values, bars]).dropna() % 1 == 0).all() and values.abs().max() > 0:
        leading = math.floor(math.log10(values[values != 0].abs().min())) + 1
        decimals = max(0, _SIGNIFICANT_DIGITS - leading)
    form = f".{decimals}f" if decimals <= _MOST_DECIMALS else f".{_SIGNIFICANT_DIGITS}g"
    cells = [
        " ± ".join(f"{each:{form}}" for each in pair if pd.notna(each))
        if pd.notna(pair[0])
        else "–"
        for pair in zip(values, bars, strict=True)
    ]
    return _Column(printable(heading), cells, True)


def _lines(columns: list[_Column]) -> list[tuple[str, ...]]:
    """The heading and the rows, padded so that the source is readable too."""
    padded = []
    for heading, cells, numeric in columns:
        width = max(3, *map(len, [heading, *cells]))
        padded.append([(str.rjust if numeric else str.ljust)(c, width) for c in [heading, *cells]])
    return list(zip(*padded, strict=True))


def _markdown(columns: list[_Column], caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    heading, *rows = _lines(
        [
            _Column(escaped(name), list(map(escaped, cells)), numeric)
            for name, cells, numeric in columns
        ]
    )
    rule = [
        "-" * (len(text) - 1) + (":" if column.numeric else "-")
        for text, column in zip(heading, columns, strict=True)
    ]
    lines = [f"| {' | '.join(row)} |" for row in (heading, rule, *rows)]
    return "\n".join([*lines, "", escaped(caption), ""])


def _latex(columns: list[_Column], caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(
            f"[{SUPERSCRIPTS}]+",
            lambda power: f"$^{{{''.join(str(SUPERSCRIPTS.index(each)) for each in power[0])}}}$",
            text.translate(_LATEX),
        )

    heading, *rows = (
        f"    {' & '.join(row)} \\\\"
        for row in _lines(
            [
                _Column(escaped(name), list(map(escaped, cells)), numeric)
                for name, cells, numeric in columns
            ]
        )
    )
    alignment = "".join("r" if column.numeric else "l" for column in columns)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{escaped(caption)}}}",
            rf"  \begin{{tabular}}{{{alignment}}}",
            *(r"    \toprule", heading, r"    \midrule", *rows, r"    \bottomrule"),
            r"  \end{tabular}",
            "\\end{table}\n",
        ]
    )
