"""Reads a CSV file as people and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pandas as pd

from pyteems._errors import InputError
from pyteems._formats.text import closest, likely_fix, plain_name, printable, read_text

Kind = type[int] | type[float] | type[str] | tuple[str, ...]  # A tuple lists the allowed words.

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 100
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


@dataclass(frozen=True)
class _Cell:
    line: int
    column: str
    text: str


def read_sheet(path: Path, kinds: Mapping[str, Kind], required: Sequence[str]) -> pd.DataFrame:
    """The columns that `kinds` knows, indexed by line. Required ones have a value in every row."""
    lines = io.StringIO(read_text(path)).readlines()
    start, delimiter, header = _find_header(path, lines, required)
    places = _place_columns(f"{path}, line {start + 1}", header, kinds, required)
    cells = []
    for line, row in _rows(path, lines, start, delimiter, header):
        for column, place in places.items():
            cell = _Cell(line, column, row[place] if place < len(row) else "")
            if cell.text.lower() not in _NO_VALUE:
                cells.append(cell)
            elif column in required:
                raise _refusal(path, cell, "has no value; fill it in or delete the row")
    if not cells:
        raise InputError(f"{path} has a header but no rows")
    numbers = [cell for cell in cells if kinds[cell.column] in (int, float)]
    mark = _decimal_mark(path, numbers, delimiter)
    columns: dict[str, dict[int, object]] = {}
    for cell in cells:
        value = _value(path, cell, kinds[cell.column], mark)
        columns.setdefault(cell.column, {})[cell.line] = value
    return pd.DataFrame(columns).sort_index()


def refuse_repeats(path: Path, sheet: pd.DataFrame, key: Sequence[str]) -> None:
    first_lines: dict[tuple[str, ...], int] = {}
    for line, *values in sheet[list(key)].itertuples():
        first = first_lines.setdefault(tuple(map(str, values)), line)
        if first != line:
            raise InputError(
                f"{path}, line {line}: repeats the point of line {first}; delete one of the two"
            )


def _refusal(path: Path, cell: _Cell, problem: str) -> InputError:
    shown = f" {cell.text[:40]!r}" if cell.text else ""
    return InputError(f"{path}, line {cell.line}, column {cell.column}:{shown} {problem}")


def _find_header(
    path: Path, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The first line that, with some delimiter, names the most required columns."""
    wanted = {plain_name(name) for name in required}
    most, best = 1, None
    for index, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        for delimiter in _DELIMITERS:
            names = [name.strip().strip('"') for name in line.lstrip("#").split(delimiter)]
            found = len(wanted.intersection(map(plain_name, names)))
            if found > most:
                most, best = found, (index, delimiter, names)
    if best is None:
        raise InputError(f"{path} has no header; add a line that names {','.join(required)}")
    return best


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
    for column in required:
        if column not in places:
            near = closest(column, (name for name in header if plain_name(name) not in known))
            fix = f"rename {near!r} if that is it" if near else "add it"
            raise InputError(f"{where}: the column {column} is missing; {fix}")
    return places


def _rows(
    path: Path, lines: list[str], start: int, delimiter: str, header: list[str]
) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(start + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1 + reader.line_num}: {error}") from None
    rows = [(line, row) for line, row in rows if _holds_data(row) and row != header]
    named_columns = max(place for place, name in enumerate(header, 1) if name)
    for line, row in rows:
        if any(row[named_columns:]):
            raise InputError(
                f"{path}, line {line}: more values than the header has columns; "
                f"put quotes around any value that contains {delimiter!r}"
            )
        if len(row) < named_columns:
            raise InputError(
                f"{path}, line {line}: {len(row)} values for {named_columns} columns; "
                "complete the row or delete it"
            )
    return rows


def _holds_data(row: list[str]) -> bool:
    """Not an empty row, a comment, or a note in a single cell."""
    filled = [cell for cell in row if cell]
    if not filled or filled[0].startswith("#"):
        return False
    return len(filled) > 1 or filled[0][0].isdigit()


def _number(text: str, mark: str) -> Decimal | None:
    """Reads a number of at least 0 with this decimal mark and, perhaps, grouped thousands."""
    group = r"[,\s'\u2019]" if mark == "." else r"[.\s'\u2019]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d*"
    match = re.fullmatch(rf"\+?({whole})(?:[{mark}](\d*))?([eE][-+]?\d{{1,2}})?", text)
    if not match or not (match[1] or match[2]):
        return None
    return Decimal(f"{re.sub(group, '', match[1])}.{match[2] or ''}{match[3] or ''}")


def _decimal_mark(path: Path, cells: list[_Cell], delimiter: str) -> str:
    """One mark holds for the whole file: the one under which more of its cells are numbers."""
    readings = [(cell, _number(cell.text, "."), _number(cell.text, ",")) for cell in cells]
    with_point = sum(point is not None for _, point, _ in readings)
    with_comma = sum(comma is not None for _, _, comma in readings)
    if with_point == with_comma == len(cells) and delimiter != ",":
        for cell, point, comma in readings:
            if point != comma:
                fix = "save the file with commas between columns and with decimal points"
                raise _refusal(path, cell, f"could be {point} or {comma}; {fix}")
    return "," if with_comma > with_point else "."


def _value(path: Path, cell: _Cell, kind: Kind, mark: str) -> object:
    if kind is str:
        return printable(cell.text)
    if isinstance(kind, tuple):
        if cell.text.lower() not in kind:
            raise _refusal(path, cell, f"is not known; {likely_fix(cell.text, kind)}")
        return cell.text.lower()
    number = _number(cell.text, mark)
    if number is None or math.isinf(number):
        example = "1024" if kind is int else f"0{mark}25"
        raise _refusal(path, cell, f"is not a number of 0 or more; write one such as {example}")
    if kind is float:
        return float(number)
    if int(number.as_tuple().exponent) > 0:
        raise _refusal(path, cell, "may have been rounded by a spreadsheet; write every digit")
    if number != number.to_integral_value() or number >= 2**64:
        raise _refusal(path, cell, "is not a whole number of at most 64 bits")
    return int(number)
