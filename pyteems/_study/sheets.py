"""Reads a CSV file as people and spreadsheets save it."""

import difflib
import math
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from pyteems._errors import InputError, TeemsWarning
from pyteems._formats.text import closest, likely_fix, plain_name, printable
from pyteems._study.csv_rows import CsvFile
from pyteems._study.numerals import AmbiguousNumberError, decimal_mark, read_number

Kind = type[int] | type[float] | type[str] | tuple[str, ...]  # A tuple lists the allowed words.
OnDamage = Callable[[InputError], None]

_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_MISSPELT_RATIO = 0.85


def refuse(error: InputError) -> None:
    raise error


def read_sheet(
    path: Path,
    kinds: Mapping[str, Kind],
    required: Sequence[str],
    more_measures: Callable[[list[str]], list[str]] = lambda names: [],
    *,
    keep_unknown: bool = False,
    on_damage: OnDamage = refuse,
) -> pd.DataFrame:
    """The columns that `kinds` knows, indexed by line. Required ones have a value in every row.

    `more_measures` picks further columns of numbers from the header. A row is left out if
    `on_damage` returns.
    """
    file = CsvFile(path, required)
    kinds = {**kinds, **dict.fromkeys(more_measures(list(map(plain_name, file.header))), float)}
    places = _place_columns(f"{path}, line {file.header_line}", file.header, kinds, required)
    rows = {}
    for line, row in file.rows():
        try:
            file.check_width(line, row)
            rows[line] = row
        except InputError as error:
            on_damage(error)
    mark = _decimal_mark(path, rows, places, kinds, file.delimiter)
    value_of: Callable[..., object] = cache(_value)
    values: dict[str, dict[int, object]] = {column: {} for column in places}
    for line, row in rows.items():
        parsed = {}
        try:
            for column, place in places.items():
                parsed[column] = value_of(row[place], kinds[column], mark, column in required)
        except ValueError as error:
            on_damage(_refusal(path, line, column, row[place], str(error)))
            continue
        for column, value in parsed.items():
            if value is not None:
                values[column][line] = value
    sheet = pd.DataFrame({column: each for column, each in values.items() if each}).sort_index()
    if sheet.empty:
        raise InputError(f"{path} has a header but no rows")
    unknown = {
        name: _unknown_column(path, name, {line: rows[line][place] for line in sheet.index}, mark)
        for place, name in enumerate(map(printable, file.header))
        if keep_unknown and name and place not in places.values()
    }
    return pd.concat([sheet, pd.DataFrame(unknown, sheet.index)], axis=1) if unknown else sheet


def check_repeats(
    path: Path, sheet: pd.DataFrame, key: Sequence[str], on_damage: OnDamage = refuse
) -> pd.DataFrame:
    """Keeps the first row of each point, if `on_damage` returns."""
    first_lines: dict[tuple[str, ...], int] = {}
    for line, *values in sheet[list(key)].itertuples():
        first = first_lines.setdefault(tuple(map(str, values)), line)
        if first != line:
            problem = f"repeats the point of line {first}; delete one of the two"
            on_damage(InputError(f"{path}, line {line}: {problem}"))
    return sheet.loc[list(first_lines.values())]


def _refusal(path: Path, line: int, column: str, text: str, problem: str) -> InputError:
    shown = f" {text[:40]!r}" if text else ""
    return InputError(f"{path}, line {line}, column {column}:{shown} {problem}")


def _place_columns(
    where: str, header: list[str], kinds: Mapping[str, Kind], required: Sequence[str]
) -> dict[str, int]:
    known = {plain_name(name): name for name in kinds}
    places: dict[str, int] = {}
    for place, name in enumerate(header):
        column = known.get(plain_name(name))
        if column in places:
            raise InputError(f"{where}: two columns are named {column}; delete or rename one")
        if column:
            places[column] = place
    unknown = {name for name in header if plain_name(name) not in known}
    for column in required:
        if column not in places:
            near = closest(column, unknown)
            fix = f"rename {near!r} if that is it" if near else "add it"
            raise InputError(f"{where}: the column {column} is missing; {fix}")
    absent = [name for name in kinds if name not in places]
    for name in sorted(unknown) if "format" not in places else ():
        for near in difflib.get_close_matches(plain_name(name), absent, 1, _MISSPELT_RATIO):
            message = f"{where}: the column {name!r} is not known; did you mean {near}?"
            warnings.warn(message, TeemsWarning, stacklevel=1)
    return places


def _decimal_mark(
    path: Path,
    rows: dict[int, list[str]],
    places: dict[str, int],
    kinds: Mapping[str, Kind],
    delimiter: str,
) -> str:
    first_places: dict[Kind, dict[str, tuple[int, str]]] = {int: {}, float: {}}
    for column, place in places.items():
        if (texts := first_places.get(kinds[column])) is not None:
            for line, row in rows.items():
                texts.setdefault(row[place], (line, column))
    try:
        return decimal_mark(first_places[int], first_places[float], delimiter == ",")
    except AmbiguousNumberError as error:
        line, column = {**first_places[int], **first_places[float]}[error.text]
        fix = "save the file with commas between columns, decimal points and no grouped thousands"
        raise _refusal(path, line, column, error.text, f"{error}; {fix}") from None


def _value(text: str, kind: Kind, mark: str, required: bool) -> object:
    if kind is str and required and text:  # A system may well be labelled "None".
        return _text(text)
    if text.lower() in _NO_VALUE:
        if required:
            raise ValueError("has no value; fill it in or delete the row")
        return None
    if kind is str:
        return _text(text)
    if isinstance(kind, tuple):
        if text.lower() not in kind:
            raise ValueError(f"is not known; {likely_fix(text, kind)}")
        return text.lower()
    number = read_number(text, mark)
    if number is None or math.isinf(number):
        example = "1024" if kind is int else f"0{mark}25"
        raise ValueError(f"is not a number of 0 or more; write one such as {example}")
    if kind is float:
        return float(number)
    if int(number.as_tuple().exponent) > 0:
        raise ValueError("may have been rounded by a spreadsheet; write every digit")
    if number != number.to_integral_value() or number >= 2**64:
        raise ValueError("is not a whole number of at most 64 bits")
    return int(number)


def _text(cell: str) -> str:
    """Equal for cells that look the same."""
    return printable(unicodedata.normalize("NFC", cell)).strip()


def _unknown_column(
    path: Path, name: str, cells: dict[int, str], mark: str
) -> list[float] | list[str | None]:
    """Numbers if all are, and otherwise the text as it stands."""
    numbers = {line: _signed_number(text, mark) for line, text in cells.items()}
    if not (odd := [line for line, number in numbers.items() if number is None]):
        return [number for number in numbers.values() if number is not None]
    if any(number is not None and not math.isnan(number) for number in numbers.values()):
        problem = "is not plainly a number, so the whole column is read as text"
        message = str(_refusal(path, odd[0], name, cells[odd[0]], problem))
        warnings.warn(message, TeemsWarning, stacklevel=1)
    return [_text(cell) or None for cell in cells.values()]


def _signed_number(text: str, mark: str) -> float | None:
    if text.lower() in _NO_VALUE:
        return math.nan
    digits, other_mark = text.removeprefix("-"), ",."[mark == ","]
    number = read_number(digits, mark)
    if number is None or (other_mark in digits and read_number(digits, other_mark) is not None):
        return None
    return float(number) * (1 if digits == text else -1)
