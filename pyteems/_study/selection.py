"""`where`: keeps the rows that have one of some values in a column."""

import numbers
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from pyteems._errors import InputError
from pyteems._study.axes import items_of, values_of
from pyteems._study.columns import LETTERS, value_text
from pyteems._study.quantities import column_named

Where = Mapping[str, object]

_PARAMETERS = {letter: name for name, letter in LETTERS.items()}
_VALUES_SHOWN = 20


def select(table: pd.DataFrame, where: Where | None) -> pd.DataFrame:
    """A condition is a value, a list, or text such as `4,8` or `2^15..2^20`."""
    if not isinstance(where, Mapping | None):
        raise InputError(f'where must be a dictionary, such as {{"servers": 4}}, not {where!r}')
    for name, wanted in (where or {}).items():
        values = table[column_named(table, name)]
        try:
            items = list(items_of(wanted))
            is_numbers = pd.api.types.is_any_real_numeric_dtype(values)
            chosen = _has_number(values, items) if is_numbers else _has_text(values, items)
        except InputError as error:
            raise InputError(f"--where {name}: {error}") from None
        if not chosen.any():
            present = [value_text(each) for each in values.dropna().unique()[:_VALUES_SHOWN]]
            raise InputError(
                f"no point has {name} = {', '.join(map(str, items))}; "
                f"the results have {', '.join(present) or 'no value of it'}"
            )
        table = table[chosen]
    return table


def _has_number(values: "pd.Series[Any]", items: list[object]) -> "pd.Series[bool]":
    chosen = pd.Series(False, values.index)
    if values.isna().all():
        return chosen
    for number in (each for item in items for each in _numbers(str(values.name), item)):
        # A float32 of 0.1 is not the 0.1 that was stored.
        chosen |= np.isclose(values, number, rtol=1e-6, atol=0) if number % 1 else values == number
    return chosen


def _numbers(column: str, item: object) -> list[Any]:
    if isinstance(item, numbers.Real):
        return [item]
    try:
        return values_of(_PARAMETERS.get(column, column), item)
    except InputError as error:
        try:
            return [float(piece) for piece in str(item).split(",")]
        except ValueError:
            raise error from None


def _has_text(values: "pd.Series[Any]", items: list[object]) -> "pd.Series[bool]":
    texts = [piece.strip() for item in map(str, items) for piece in (item, *item.split(","))]
    if values.name == "engine":  # Results name an engine's file without its folder.
        texts = [PurePath(text).name for text in texts]
    return values.map(str).str.casefold().isin([text.casefold() for text in texts])
