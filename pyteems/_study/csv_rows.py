"""Finds the header and the rows of a CSV file, among titles, notes and empty lines."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyteems._errors import InputError, TeemsWarning
from pyteems._formats.text import plain_name, read_text

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 100
_MAX_LINE_CHARACTERS = 100_000
_MAX_VALUES = 1_000_000
_NUMERAL = re.compile(r"\d[\d.,]*")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!|#+)")


class CsvFile:
    def __init__(self, path: Path, required: Sequence[str]) -> None:
        self._path, self._required = path, required
        self._text = read_text(path)
        if max(map(len, self._lines()), default=0) > _MAX_LINE_CHARACTERS:
            raise InputError(f"{path} has a line of over {_MAX_LINE_CHARACTERS:,} characters")
        self.header_line, self.delimiter, self.header = self._find_header()
        self._width = max(place for place, name in enumerate(self.header, 1) if name)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Those that hold data, each with its first line."""
        values = 0
        for line, quoted, row in self._parse():
            if line == self.header_line or row == self.header:
                continue
            if line < self.header_line:
                if len(row) >= self._width and self._looks_like_data(row):
                    raise self._refusal(line, "is a row above the header; move the header up")
            elif self._holds_data(line, quoted, row):
                if (values := values + len(row)) > _MAX_VALUES:
                    raise InputError(f"{self._path} has over {_MAX_VALUES:,} values; split it")
                yield line, row

    def check_width(self, line: int, row: list[str]) -> None:
        if any(row[self._width :]):
            fix = f"put quotes around any value that contains {self.delimiter!r}"
            raise self._refusal(line, f"more values than the header has columns; {fix}")
        if len(row) < self._width:
            fix = f"complete the row, with {self.delimiter!r} between its values, or delete it"
            raise self._refusal(line, f"{len(row)} values for {self._width} columns; {fix}")

    def _lines(self) -> Iterator[str]:
        return io.StringIO(self._text)

    def _refusal(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._path}, line {line}: {problem}")

    def _find_header(self) -> tuple[int, str, list[str]]:
        """The first line that, with some delimiter, names the most required columns."""
        wanted = {plain_name(name) for name in self._required}
        most, best = 1, None
        for number, line in zip(range(1, _LINES_BEFORE_HEADER + 1), self._lines(), strict=False):
            for delimiter in _DELIMITERS:
                names = _split(line.lstrip("#"), delimiter)
                found = len(wanted.intersection(map(plain_name, set(names))))
                if found > most:
                    most, best = found, (number, delimiter, names)
        if best is None:
            example = ",".join(self._required)
            raise InputError(f"{self._path} has no header; add a line that names {example}")
        return best

    def _parse(self) -> Iterator[tuple[int, bool, list[str]]]:
        """Each row that is not empty, with its first line and whether it starts with a quote."""
        lines, blank = enumerate(self._lines(), 1), f"{self.delimiter} \n"
        for number, line in lines:
            if not line.strip(blank):
                continue
            if '"' not in line or number <= self.header_line or line.lstrip().startswith("#"):
                row = _split(line, self.delimiter)
            else:
                row = self._quoted_row(number, line, lines)
            yield number, line.lstrip().startswith('"'), row

    def _quoted_row(self, number: int, first: str, rest: Iterator[tuple[int, str]]) -> list[str]:
        """A value may span lines, unless it swallows a row's worth of delimiters on the way."""
        unclosed = self._refusal(number, 'a quote (") is not closed; close it or remove it')

        def lines() -> Iterator[str]:
            yield first
            yield from (line for _, line in rest)
            raise unclosed

        try:
            row = next(csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True))
        except csv.Error:  # The value outgrew the reader's limit.
            raise unclosed from None
        if any("\n" in cell and cell.count(self.delimiter) >= self._width - 1 for cell in row):
            raise unclosed
        return [cell.strip() for cell in row]

    def _holds_data(self, line: int, quoted: bool, row: list[str]) -> bool:
        """Not a comment, or a note in a single cell."""
        filled = [cell for cell in row if cell]
        if len(filled) <= 1:
            pieces = re.split(f"[{_DELIMITERS}]", "".join(filled))
            starts_as_number = pieces[0][:1].isdigit()
            return starts_as_number or (self._looks_like_data(pieces) and pieces[0][:1] != "#")
        if not row[0].startswith("#") or _SPREADSHEET_ERROR.fullmatch(row[0]):
            return not filled[0].startswith("#") or self._looks_like_data(row)
        if not self._looks_like_data(row) or row[0].startswith("# "):
            return False
        if not quoted:
            message = "starts with # and is left out; if it is no comment, quote its first value"
            warnings.warn(f"{self._path}, line {line}: {message}", TeemsWarning, stacklevel=1)
        return quoted

    def _looks_like_data(self, cells: list[str]) -> bool:
        numerals = sum(bool(_NUMERAL.fullmatch(cell.strip(' "'))) for cell in cells)
        return numerals >= len(self._required) - 1


def _split(line: str, delimiter: str) -> list[str]:
    """One line by itself, whatever its quotes."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
