"""Ratios between two sets of results."""

import numpy as np
import pandas as pd

from pyteems._errors import InputError
from pyteems._study.columns import SETTINGS, SIZES, interval_column, measure_column, varying
from pyteems._study.intervals import ratio_spread, student_factor
from pyteems._study.results import PAPER_GBPS, with_network_cost
from pyteems._study.sources import Source, is_paper, load_table, name_of
from pyteems._study.tables import origin

_ALWAYS_MATCHED = [*SIZES, "channel"]


def compare(
    a: Source, b: Source, *, measure: str = "epoch", bandwidth: float = PAPER_GBPS
) -> pd.DataFrame:
    """Divides a measure in `a` by the same in `b`, at each point that both have.

    Each is a results folder, a CSV file, a table from `load`, or "paper". The result has the
    point's settings, `a` and `b` in the measure's unit, `ratio`, and its 95% interval from `low` to
    `high`, which is NaN where either side has a single launch. Single-host epoch times include the
    cost of a network of `bandwidth` Gbps. `.attrs["notes"]` says what each side ran on.
    """
    column = measure_column(measure)
    raw = [load_table(a), load_table(b)]
    left, right = (
        _side(source, with_network_cost(table, bandwidth), column)
        for source, table in zip((a, b), raw, strict=True)
    )
    others = [each for each in SETTINGS if each not in _ALWAYS_MATCHED]
    # A setting that one side holds fixed, such as the engine, may be the very thing compared.
    matched = _ALWAYS_MATCHED + varying(right, varying(left, others))
    pairs = left.merge(right, on=matched, suffixes=("_a", "_b"))
    if pairs.empty:
        raise InputError(
            f"{name_of(a)} and {name_of(b)} have no point with the same {', '.join(matched)}"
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
    notes = _notes([a, b], raw, column, bandwidth)
    if np.isnan(spread).any():
        notes.append("An interval needs a mean, over two or more launches (--repeats).")
    result.attrs["notes"] = notes
    return result


def _side(source: Source, table: pd.DataFrame, column: str) -> pd.DataFrame:
    if column not in table or table[column].isna().all():
        raise InputError(f"{name_of(source)} has no values of {column}")
    table = table[table[column].notna()]
    side = table[SETTINGS].assign(value=table[column])
    if is_paper(source):
        return side.assign(error=0.0, freedom=np.inf)
    freedom = table["launches"] - 1
    reach = table.get(interval_column(column), np.nan)
    return side.assign(error=reach / side["value"] / student_factor(freedom), freedom=freedom)


def _notes(
    sources: list[Source], tables: list[pd.DataFrame], column: str, gbps: float
) -> list[str]:
    notes = [
        f"{side} = {name_of(source)}: {origin(table)}."
        for side, source, table in zip("ab", sources, tables, strict=True)
    ]
    both = pd.concat(tables)
    if column in ("epoch_mean", "epoch_max", "projected"):
        if (both["network"] == "loopback").any():
            notes.append(f"Single-host times include the cost of a {gbps:g} Gbps network.")
        if (both["network"] == "real").any():
            notes.append("Nothing is added to times measured on a real network.")
    if column == "projected":
        notes.append("These times are a model's, not measurements.")
    if any(map(is_paper, sources)):
        notes.append(
            f"The published means (Sasy, Johnson and Goldberg) include a {PAPER_GBPS:g} Gbps "
            "network, and are taken as exact."
        )
        if (both["backend"] != "sgx").any():
            notes.append("They were measured in SGX: a ratio to a run without it is no speed-up.")
    return notes
