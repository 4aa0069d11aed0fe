"""Ratios between two sets of results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyteems._errors import InputError
from pyteems._study.axes import items_of
from pyteems._study.columns import SETTINGS, SIZES, interval_column, varying
from pyteems._study.intervals import ratio_spread, student_factor
from pyteems._study.quantities import (
    CONFIDENCE_BARS,
    NoValuesError,
    Quantity,
    column_named,
    quantity,
)
from pyteems._study.results import PAPER_GBPS, with_network_cost
from pyteems._study.selection import Where, select
from pyteems._study.sources import Source, is_paper, load_table, name_of
from pyteems._study.tables import origin

_USUALLY_MATCHED = [*SIZES, "channel"]


@dataclass(frozen=True)
class _Side:
    name: str
    is_published: bool
    raw: pd.DataFrame
    measure: Quantity
    chosen: list[str]  # The settings that its own `where` holds at one value.
    points: pd.DataFrame  # The settings, the value, its relative error and degrees of freedom.


def compare(
    a: Source,
    b: Source | None = None,
    *,
    measure: str = "epoch",
    where: Where | None = None,
    where_a: Where | None = None,
    where_b: Where | None = None,
    bandwidth: float = PAPER_GBPS,
) -> pd.DataFrame:
    """Divides a measure in `a` by the same in `b`, at each point that both have.

    Each is a results folder, a CSV file, a table from `load`, or "paper"; without `b`, both sides
    come from `a`. `where` keeps the points with these settings, and `where_a` and `where_b` do so
    on one side. The result has the point's settings, `a` and `b` in the measure's unit, `ratio`,
    and its 95% interval from `low` to `high`, which is NaN where either side has a single launch.
    Single-host epoch times include the cost of a network of `bandwidth` Gbps. `.attrs["notes"]`
    says what each side ran on.
    """
    left = _side(a, measure, where, where_a, bandwidth)
    right = _side(a if b is None else b, measure, where, where_b, bandwidth)
    if b is None and left.raw.index.equals(right.raw.index):
        raise InputError("name a second set of results, or give each side its own --where")
    # A setting that one side holds fixed, such as the engine, may be the very thing compared.
    matched = [each for each in _USUALLY_MATCHED if not _held_apart(each, left, right)]
    others = [each for each in SETTINGS if each not in matched]
    matched += varying(right.points, varying(left.points, others))
    pairs = left.points.merge(right.points, on=matched, suffixes=("_a", "_b"))
    if pairs.empty:
        raise InputError(
            f"{left.name} and {right.name} have no point with the same {', '.join(matched)}"
        )
    shown = [
        f"{each}_{side}"
        for each in others
        if each not in matched and pairs[[f"{each}_a", f"{each}_b"]].stack().nunique() > 1
        for side in "ab"
    ]
    ratio = pairs["value_a"] / pairs["value_b"].where(pairs["value_b"] > 0)
    spread = ratio_spread(
        pairs[["error_a", "error_b"]].to_numpy(float).T,
        pairs[["freedom_a", "freedom_b"]].to_numpy(float).T,
    )
    result = pairs[matched + shown].assign(
        a=pairs["value_a"], b=pairs["value_b"], ratio=ratio, low=ratio / spread, high=ratio * spread
    )
    notes = _notes(left, right, bandwidth)
    if np.isnan(spread).any():
        notes.append("An interval needs a mean, over two or more launches (--repeats).")
    result.attrs["notes"] = notes
    return result


def _held_apart(column: str, one: _Side, other: _Side) -> bool:
    differs = set(one.points[column]) != set(other.points[column])
    return differs and column in one.chosen and column in other.chosen


def _side(
    source: Source, measure: str, where: Where | None, own: Where | None, gbps: float
) -> _Side:
    name, raw = name_of(source), load_table(source, keep_unknown=True)
    for column in _USUALLY_MATCHED:
        if raw[column].isna().all():
            raise InputError(f"the table has no column {column}; pass one from pyteems.load")
    if "epoch_number" in raw:
        raise InputError("compare takes a row for each point, not the records")
    try:
        raw = select(select(raw, where), own)
        table = with_network_cost(raw, gbps)
        measured = quantity(table, measure)
    except NoValuesError as error:
        raise InputError(f"{name} has no values of {error.column}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if measured.name in SETTINGS or not measured.is_numeric:
        raise InputError(f"{measured.name} is no measure; name one such as epoch or cpu")
    points = table[SETTINGS].assign(value=measured.values)
    if is_paper(source):
        points = points.assign(error=0.0, freedom=np.inf)
    else:
        freedom = table["launches"] - 1
        reach: Any = table.get(interval_column(measured.name), np.nan)
        if measured.bars_mean == CONFIDENCE_BARS:  # A rate's has no column.
            reach = measured.bars
        error_of_mean = reach / points["value"] / student_factor(freedom)
        points = points.assign(error=error_of_mean, freedom=freedom)
    columns = [column_named(raw, each) for each in own or {}]
    chosen = [each for each in columns if raw[each].nunique() == 1]
    if own:
        texts = (f"{each}={','.join(map(str, items_of(given)))}" for each, given in own.items())
        name += f" with {', '.join(texts)}"
    return _Side(name, is_paper(source), raw, measured, chosen, points.dropna(subset="value"))


def _notes(a: _Side, b: _Side, gbps: float) -> list[str]:
    notes = [f"a = {a.name}: {origin(a.raw)}.", f"b = {b.name}: {origin(b.raw)}."]
    notes.append(f"The measure: {a.measure.label}.")
    both = pd.concat([a.raw, b.raw])
    if a.measure.uses_epoch_time:
        networks = {
            "loopback": f"Single-host times include the cost of a {gbps:g} Gbps network.",
            "real": "Nothing is added to times measured on a real network.",
            "emulated": "Nothing is added to times measured on an emulated network.",
        }
        notes += [note for name, note in networks.items() if (both["network"] == name).any()]
    notes += filter(None, [a.measure.note])
    if a.measure.name == "projected":
        notes.append("These times are a model's, not measurements.")
    if a.is_published or b.is_published:
        notes.append(
            f"The published means (Sasy, Johnson and Goldberg) include a {PAPER_GBPS:g} Gbps "
            "network, and are taken as exact."
        )
        if (both["backend"] != "sgx").any():
            notes.append("They were measured in SGX: a ratio to a run without it is no speed-up.")
    return notes
