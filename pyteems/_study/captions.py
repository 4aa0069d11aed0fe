"""The sentences that say what a figure or a table shows, and how it was measured."""

from collections.abc import Collection, Iterable

import pandas as pd

from pyteems._fleet.spec import RunSpec
from pyteems._study.columns import SETTINGS, SIZES, value_text
from pyteems._study.points import settings_of
from pyteems._study.quantities import Quantity
from pyteems._study.tables import origin
from pyteems._study.units import short_number

_IN_OTHER_NOTES = ("backend", "network")
_ALWAYS_NAMED = (*SIZES, "channel", "engine")
_MOST_VALUES = 6


def settings_clause(table: pd.DataFrame, shown: Collection[str]) -> str:
    """Such as `, at M = 4, traffic = zipf`: the sizes, and all else that is not the default."""
    usual = settings_of(RunSpec.from_flat(clients=1, servers=1))
    named = [
        values_text(table, column)
        for column in SETTINGS
        if column not in (*shown, *_IN_OTHER_NOTES)
        and (values := set(table[column].dropna()))
        and (column in _ALWAYS_NAMED or values != {usual.get(column)})
    ]
    return f", at {', '.join(named)}" if named else ""


def values_text(table: pd.DataFrame, column: str) -> str:
    """Such as `M = 4, 8 or 16`."""
    *others, last = (_text(column, value) for value in sorted(table[column].dropna().unique()))
    if len(others) >= _MOST_VALUES:
        last = f"{others[0]} to {last}"
    elif others:
        last = f"{', '.join(others)} or {last}"
    return f"{column}\u00a0=\u00a0{last}"


def _text(column: str, value: float | str) -> str:
    if isinstance(value, str):
        return value[:8] if column == "engine_sha256" else value
    return short_number(value) if column == "N" else value_text(value)


def method_notes(raw: pd.DataFrame, shown: Iterable[Quantity], gbps: float) -> list[str]:
    """`raw` has no network cost yet."""
    quantities = list(shown)
    networks = {
        "real": "Nothing is added to times measured on a real network.",
        "emulated": "The network's delay and rate are emulated, and nothing more is added.",
    }
    if any(each.uses_epoch_time for each in quantities):
        cost = f"On one host, the cost of a {gbps:g} Gbps network is added to its times."
        networks = {"loopback": cost, **networks}
    notes = [*raw.attrs.get("notes", [])] or _origin_notes(raw)
    notes += [note for network, note in networks.items() if (raw["network"] == network).any()]
    return list(dict.fromkeys(notes + [each.note for each in quantities if each.note]))


def _origin_notes(table: pd.DataFrame) -> list[str]:
    if table["backend"].notna().any():
        return [f"pyteems is an independent implementation, measured with {origin(table)}."]
    if table["epoch_mean"].notna().any():
        return [f"Measured with {origin(table)}; shown by pyteems, an independent implementation."]
    return []  # A table of the user's own making.
