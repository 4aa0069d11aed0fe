"""Spans of time as people write them."""

import re

from pyteems._errors import InputError

_UNITS = {"week": 7 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+)")


def parse_duration(text: str) -> int:
    """In seconds. A unit may be cut short, so that `m` is a minute."""
    if match := _DURATION.fullmatch(text.strip().lower()):
        word = match[2].replace("hr", "h").removesuffix("s") or "s"
        for unit, seconds in _UNITS.items():
            if unit.startswith(word) and match[2] != "ms":
                return round(float(match[1]) * seconds)
    raise InputError(f"{text!r} is no span of time; write one such as 30s, 10m, 8h, 7d or 4w")


def format_duration(seconds: int) -> str:
    """In the largest unit that divides it."""
    unit = next(unit for unit, size in _UNITS.items() if seconds % size == 0)
    count = seconds // _UNITS[unit]
    return f"{count} {unit}{'s' * (count != 1)}"
