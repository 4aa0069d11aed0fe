"""The rows of an edge list or a CSV file, plain or gzipped, among titles and comments."""

import csv
import gzip
import io
import itertools
import re
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

from pyteems._errors import InputError, TeemsWarning
from pyteems._files import read_bounded
from pyteems._traces.columns import SPREADSHEET_ERROR, Columns, named_columns, unnamed_columns
from pyteems._traces.times import is_date, is_number

MAX_MESSAGES = 5_000_000
_MAX_BYTES = 256 * 2**20
_MAX_LINE_CHARACTERS = 100_000
_HEAD_LINES = 200
_DELIMITERS = "\t;|, "  # In a tie the earlier wins, since a value may hold the later ones.
_BLANK = _DELIMITERS + '\n"'
_COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})(#|%|//|```)")
# A word, or a date with the time of day and the zone that follow it.
_WORD = re.compile(r'"([^"]*)"|(\d{4}-\d\d-\d\d \d\d?:\S+(?: (?:[-+]\d\d:?\d\d|UTC)\b)?|\S+)')


class TraceFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._data = _unpacked(path)
        head = list(itertools.islice(self._lines(), _HEAD_LINES))
        plain = [line for _, line in head if not _COMMENT.match(line)]
        self._delimiter = max(_DELIMITERS, key=lambda each: sum(_is_row(x, each) for x in plain))
        self._header: list[str] = []
        self._first_line, self.columns = self._named(head) or self._unnamed(head)

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """Each with the words that say where it is."""
        width, warned = self.columns.width, False
        for number, line in self._lines():
            if _COMMENT.match(line):
                if not warned and re.match(r"[#%]\w", line) and self._reads_as_message(line):
                    warned = True
                    self._warn(number, "is a comment; quote a sender that starts with # or %")
                continue
            if number < self._first_line:
                continue
            try:
                row = _split(line, self._delimiter)
            except csv.Error:
                raise self._refusal(number, 'a quote (") is not closed on this line') from None
            if any(row[width:]) or (len(row) < width and self._delimiter == " "):
                raise self._refusal(
                    number, f"{len(row)} values for {width} columns; complete, quote or delete some"
                )
            if row[:width] != self._header:
                yield f"line {number}", row + [""] * (width - len(row))

    def _lines(self) -> Iterator[tuple[int, str]]:
        text = io.TextIOWrapper(io.BytesIO(self._data), encoding="utf-8-sig")
        try:
            for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == _MAX_LINE_CHARACTERS:
                    raise self._refusal(number, f"over {_MAX_LINE_CHARACTERS:,} characters long")
                if line.strip(_BLANK):
                    yield number, line.lstrip("\ufeff").rstrip("\n")
        except UnicodeDecodeError:
            raise InputError(f"{self._path} is not UTF-8 text; save it as that, or gzip") from None

    def _named(self, head: list[tuple[int, str]]) -> tuple[int, Columns] | None:
        """A header may be in a comment, but only if it is as wide as the row below."""
        plain = [(n, line) for n, line in head if not _COMMENT.match(line)]
        first_row = next((n for n, line in plain if _is_row(line, self._delimiter)), 0)
        comments = [each for each in head if each not in plain and each[0] < first_row]
        for number, line in [*plain, *reversed(comments)]:
            below = next((_cells(text, self._delimiter) for n, text in plain if n > number), [])
            if is_comment := _COMMENT.match(line):
                names = re.findall(r"[^\s,;|#%/]+", line.rpartition(":")[2])
            else:
                names = _cells(line, self._delimiter)
            may_be_prose = is_comment or (self._delimiter == " " and len(names) > 3)
            if may_be_prose and len(names) != len(below):
                continue
            try:
                columns = named_columns(names, below)
            except ValueError as error:
                raise self._refusal(number, str(error)) from None
            if columns:
                self._header, self.columns = names, columns
                if above := [n for n, text in plain if n < number and self._reads_as_message(text)]:
                    self._warn(above[0], f"is above the header in line {number}, and is left out")
                return number + 1, columns
        return None

    def _unnamed(self, head: list[tuple[int, str]]) -> tuple[int, Columns]:
        titles = []
        for number, line in head:
            if _COMMENT.match(line):
                continue
            if not _is_row(line, self._delimiter) and not line.lstrip()[0].isdigit():
                titles.append(number)
                continue
            for title in titles:
                self._warn(title, "is taken for a title, and is left out")
            try:
                if len(row := _cells(line, self._delimiter)) < 3:
                    raise ValueError("a row needs a sender, a receiver and a time")
                return number, unnamed_columns(row)
            except ValueError as error:
                raise self._refusal(number, str(error)) from None
        raise InputError(f"{self._path} has no rows of sender, receiver and time")

    def _reads_as_message(self, line: str) -> bool:
        row, place = _cells(line, self._delimiter), self.columns.time[0]
        return len(row) == self.columns.width and (is_number(row[place]) or is_date(row[place]))

    def _warn(self, line: int, what: str) -> None:
        warnings.warn(f"{self._path}, line {line} {what}", TeemsWarning, stacklevel=1)

    def _refusal(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._path}, line {line}: {problem}")


def _unpacked(path: Path) -> bytes:
    data = read_bounded(path, _MAX_BYTES)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file: {error}") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} unpacks to over the limit of {_MAX_BYTES >> 20} MiB")
    if b"\0" in data:
        raise InputError(f"{path} is not UTF-8 text; unpack it, or save it as CSV in UTF-8")
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_MESSAGES + _HEAD_LINES:
        raise InputError(f"{path} is over the limit of {MAX_MESSAGES:,} lines; take a part of it")
    return data


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [quoted or word for quoted, word in _WORD.findall(line)]
    cells = line.split(delimiter)
    if '"' in line:
        reader = csv.reader(
            [line.rstrip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True
        )
        cells = next(reader)
    return [cell.strip() for cell in cells]


def _cells(line: str, delimiter: str) -> list[str]:
    """Without the empty ones at the end, and whatever its quotes."""
    try:
        cells = _split(line, delimiter)
    except csv.Error:
        cells = line.split(delimiter)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_row(line: str, delimiter: str) -> bool:
    cells = _cells(line, delimiter)
    return len(cells) >= 3 and any(re.match(r"[-+.]?\d", cell) for cell in cells)
