"""What goes on an axis or in a table's column: a setting, a measure, a rate or a user's column."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyteems._errors import InputError, TeemsWarning
from pyteems._formats.text import likely_fix, plain_name
from pyteems._study.columns import (
    COUNTS,
    LETTERS,
    LOAD_COUNTS,
    MEANS,
    MEASURES,
    SETTINGS,
    interval_column,
)

_SETTING_LABELS = {
    "N": "Clients, N",
    "M": "Servers, M",
    "T": "Threads in each server, T",
    "B": "Bytes in a message, B",
    "E": "Epochs, E",
    "rtt_ms": "RTT between servers (ms)",
    "client_rtt_ms": "RTT to clients (ms)",
    "link_gbps": "Link rate (Gbps)",
    "epoch_ms": "Clock (ms)",
    "load": "Offered load (messages/s per client)",
    "online": "Share of clients online",
}
# Of records, replays and exposures.
_OTHER_LABELS = {
    "epoch": "Epoch time (s)",
    "wn": "Precomputation (s)",
    "bytes": "Sent by a server (bytes)",
    "latency": "Latency (s)",
    "latency_mean": "Mean latency (s)",
    "latency_p90": "p90 latency (s)",
    "latency_max": "Longest latency (s)",
    "days": "Days observed",
    "named": "Share with a contact named",
}
# For a narrow column. Each ends in its unit, which may then be changed.
_SHORT_LABELS = {
    "wn_mean": "Precomputation (s)",
    "bytes_mean": "Sent by a server (bytes)",
    "bytes_max": "Most sent by a server (bytes)",
    "cpu": "CPU per epoch (core-s)",
    "projected": "Projected epoch time (s)",
    "peak_rss_bytes": "Peak memory (bytes)",
    "rounds": "Rounds",
    "latency_p99": "p99 latency (s)",
    "throughput": "Throughput (messages/s)",
    "period": "Period (s)",
    "client_bytes": "Moved by a client (bytes)",
}
_EPOCH_TIMES = ("epoch_mean", "epoch_max", "projected")
_RATE = re.compile(r"(.+)_per_(epoch|second|client|message)")
_PER_SECOND_NOTES = {
    "period": "Rates per second divide by the time from one epoch to the next.",
    "epoch_mean": (
        "Rates per second divide by the epoch time, which leaves out ingest and precomputation."
    ),
}
CONFIDENCE_BARS = "95% confidence intervals over launches"


class NoValuesError(InputError):
    def __init__(self, column: str) -> None:
        self.column = column
        super().__init__(f"these results have no values of {column}")


@dataclass(frozen=True)
class Quantity:
    name: str
    label: str
    short_label: str
    values: "pd.Series[Any]"
    bars: "pd.Series[float] | None" = None  # To each side.
    bars_mean: str = ""
    note: str = ""
    uses_epoch_time: bool = False

    @property
    def subject(self) -> str:
        """Its label, without the unit."""
        return self.short_label.partition(" (")[0]

    @property
    def is_numeric(self) -> bool:
        return pd.api.types.is_numeric_dtype(self.values)


def quantity(table: pd.DataFrame, name: str) -> Quantity:
    """Such as `servers`, `cpu`, `delivered_per_second`, or any column of the table."""
    rate = _RATE.fullmatch(plain_name(str(name)))
    if rate and _find(table, name) is None:
        return _rate(table, _stored(table, column_named(table, rate[1])), rate[2])
    found = _stored(table, column_named(table, name))
    if found.name in COUNTS and (table["E"] * table["launches"]).nunique() > 1:
        message = f"{name} is a total, over different numbers of epochs; try {name}_per_epoch"
        warnings.warn(message, TeemsWarning, stacklevel=1)
    return found


def column_named(table: pd.DataFrame, name: str) -> str:
    """A parameter may be named as in `teems run` or by its letter, and a mean without `_mean`."""
    if (column := _find(table, name)) is None:
        known = [*LETTERS, *MEANS, *map(str, table.dropna(axis=1, how="all"))]
        fix = likely_fix(str(name), dict.fromkeys(known))
        raise InputError(f"there is no parameter or measure {name!r}; {fix}")
    return column


def _find(table: pd.DataFrame, name: str) -> str | None:
    if name in table:
        return name
    columns = {plain_name(str(column)): str(column) for column in table}
    return {**LETTERS, **MEANS, **columns}.get(plain_name(str(name)))


def _stored(table: pd.DataFrame, column: str) -> Quantity:
    values = table[column].replace([np.inf, -np.inf], np.nan)
    if values.isna().all():
        raise NoValuesError(column)
    label = {**_SETTING_LABELS, **_OTHER_LABELS, **MEASURES}.get(column, column)
    if pd.api.types.is_timedelta64_dtype(values):
        values, label = values.dt.total_seconds(), f"{label} (s)"
    elif values.dtype == object:
        values = values.map(str, na_action="ignore")
    short = _SHORT_LABELS.get(column, label)
    if column.startswith("step_"):
        short = f"CPU in {column.removeprefix('step_')} (core-s)"
        label = MEASURES.get(column, short)
    found = Quantity(column, label, short, values, uses_epoch_time=column in _EPOCH_TIMES)
    interval, deviation = interval_column(column), column.replace("_mean", "_stddev")
    if column in SETTINGS:
        return found
    if interval in table and table[interval][values.notna()].notna().all():
        return replace(found, bars=table[interval], bars_mean=CONFIDENCE_BARS)
    if deviation != column and deviation in table and table[deviation].notna().any():
        meaning = "\u00b11 standard deviation over servers and epochs"
        return replace(found, bars=table[deviation], bars_mean=meaning)
    return found


def _rate(table: pd.DataFrame, base: Quantity, per: str) -> Quantity:
    if base.name in SETTINGS or not base.is_numeric:
        raise InputError(f"{base.name} is no measure, so it has no rate")
    if base.name in ("throughput", *LOAD_COUNTS):
        raise InputError(f"{base.name} is not the amount of an epoch; try delivered_per_{per}")
    epochs = table["E"] * table["launches"]
    seconds = "period" if table["period"].notna().all() else "epoch_mean"  # 0.1.0 kept no period.
    divisors: dict[str, Any] = {
        "epoch": pd.Series(1.0, table.index),
        "second": table[seconds],
        "client": table["N"],
        "message": table["delivered"] / epochs,
    }
    # Only the counts are totals. Every other measure is already that of one epoch.
    divisor = divisors[per] * (epochs if base.name in COUNTS else 1)
    divisor = divisor.where(divisor > 0)
    name = f"{base.name}_per_{per}"
    if (base.values / divisor).isna().all():
        raise NoValuesError(name)
    subject, _, unit = base.short_label.replace(" per epoch", "").partition(" (")
    each_epoch = " and epoch" if per == "client" and base.name != "peak_rss_bytes" else ""
    label = f"{subject} per {per}{each_epoch}{unit and f' ({unit}'}"
    if per == "second":  # The divisor varies too, so the base's bars are not the rate's.
        rate = Quantity(name, label, label, base.values / divisor, note=_PER_SECOND_NOTES[seconds])
        return replace(rate, uses_epoch_time=seconds == "epoch_mean")
    bars = None if base.bars is None else base.bars / divisor
    return replace(
        base, name=name, label=label, short_label=label, values=base.values / divisor, bars=bars
    )
