"""The times of a trace, as ISO 8601 or as numbers, in whole microseconds."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from pyteems._errors import InputError

MICROSECONDS = 10**6
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
UNIX_SECONDS = range(10**8, 10**10)  # From 1973 to 2286, in which no two units overlap.

_NUMBER = re.compile(r"[-+]?(?:\d{1,20}(?:[.,]\d{0,30})?|\.\d{1,30})(?:[eE][-+]?[01]?\d)?")
_ROUNDED = re.compile(r"\d[.,](\d+)E\+(\d+)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_SPREADSHEET_DAYS = range(32874, 54789)  # From 1990 to 2050.
_UNIX_START = datetime(1970, 1, 1, tzinfo=UTC)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_date(text: str) -> bool:
    return not is_number(text) and _date(text) is not None


def is_calendar_time(text: str) -> bool:
    """A date, or a number too large to be a weight or a small id."""
    return float(text.replace(",", ".")) >= UNIX_SECONDS.start if is_number(text) else is_date(text)


class Times:
    """Collects a column, since the unit of its numbers follows from all of them."""

    def __init__(self, unit: str | None) -> None:
        self._unit = unit
        self._millionths: list[int] = []
        self._are_dates = False

    def add(self, text: str) -> None:
        """Raises ValueError with the cause."""
        if is_number(text):
            value, is_a_date = _millionths(text), False
        elif date := _date(text):
            value, is_a_date = (date - _UNIX_START) // timedelta(microseconds=1), True
        else:
            raise ValueError(
                f"{text[:40]!r} is no time; write Unix seconds, or a date as 2004-04-15 14:56:01"
            )
        if self._millionths and is_a_date != self._are_dates:
            raise ValueError(f"{text!r} mixes dates and numbers; write all times one way")
        self._are_dates = is_a_date
        self._millionths.append(value)

    def since_first(self, name: str) -> list[int]:
        first, last = min(self._millionths), max(self._millionths)
        unit = "s" if self._are_dates else self._unit or _unit_of(name, first, last)
        if (last - first) // PER_SECOND[unit] > UNIX_SECONDS.stop * MICROSECONDS:
            raise InputError(f"{name} spans over 300 years; look at its first and last times")
        return [(each - first) // PER_SECOND[unit] for each in self._millionths]


def _millionths(text: str) -> int:
    if text.isdigit():
        return int(text) * MICROSECONDS
    if (rounded := _ROUNDED.fullmatch(text)) and len(rounded[1]) < int(rounded[2]):
        raise ValueError(f"a spreadsheet has rounded the time {text}; save it with all its digits")
    if _MAYBE_THOUSANDS.fullmatch(text):
        readings = " or ".join(text.replace(",", mark) for mark in ("", "."))
        raise ValueError(f"the time {text} could be {readings}; write one of those")
    return round(Decimal(text.replace(",", ".")) * MICROSECONDS)


def _date(text: str) -> datetime | None:
    if parts := _YEAR_FIRST.match(text):
        text = f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{text[parts.end() :]}"
    text = re.sub(r"(?<=[ T])(?=\d:)", "0", re.sub(r" (?=[-+Z])| UTC$", "", text.upper()))
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _unit_of(name: str, first: int, last: int) -> str:
    has_fractions = first % MICROSECONDS or last % MICROSECONDS
    first, last = first // MICROSECONDS, last // MICROSECONDS
    may_be_days = has_fractions and first in _SPREADSHEET_DAYS and last in _SPREADSHEET_DAYS
    if not may_be_days and not all(_COMPACT_DATE.fullmatch(str(each)) for each in (first, last)):
        if last < UNIX_SECONDS.stop:
            return "s"
        for unit, scale in PER_SECOND.items():
            if first // scale in UNIX_SECONDS and last // scale in UNIX_SECONDS:
                return unit
    raise InputError(
        f"{name} has times from {first} to {last}, whose unit is unclear; write dates as "
        "2004-04-15, or name the column time_s, time_ms, time_us or time_ns"
    )
