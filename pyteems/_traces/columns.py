"""Which columns of a trace hold the sender, the receiver and the time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyteems._traces.times import is_calendar_time, is_date

SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")

# The earlier name wins, so a table may have both `sender` and an unrelated `source`.
_SENDER = ("sender", "from", "src", "source", "caller", "author", "u", "i")
_RECEIVER = (
    *("receiver", "recipient", "to", "dst", "dest", "destination", "target", "tgt", "callee"),
    *("v", "j"),
)
_TIME = (
    *("timestamp", "unixts", "unixtime", "datetime", "time", "ts", "sentat", "createdat", "date"),
    *("sent", "when", "t"),
)
_OF_A_PERSON = "(?:node|user)?(?:id|name|address|email)?"
_OF_A_TIME = "(?:utc|(s|ms|us|ns)|sec|secs|seconds)?"
_CLOCK = re.compile(r"\d\d?:\d\d")


@dataclass(frozen=True)
class Columns:
    sender: int
    receiver: int
    time: tuple[int, ...]  # Two for a date and a time of day.
    width: int
    unit: str | None = None


def named_columns(header: Sequence[str], first_row: Sequence[str]) -> Columns | None:
    """None if this is no header. Of three columns, one may have a name that we do not know."""
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
    if any(name.isdigit() for name in names) or any(map(is_date, header)):
        return None
    time, unit = _find(names, _TIME, _OF_A_TIME)
    places = [_find(names, each, _OF_A_PERSON)[0] for each in (_SENDER, _RECEIVER)] + [time]
    if len(names) == 3 and places.count(None) == 1:
        (places[places.index(None)],) = {0, 1, 2}.difference(places)
    sender, receiver, time = places
    if sender is None or receiver is None or time is None:
        return None
    for place in (sender, receiver, time):
        if names.count(names[place]) > 1:
            raise ValueError(f"two columns are named {header[place]!r}; rename one")
    is_clock = time < len(first_row) and _CLOCK.match(first_row[time])
    times = (names.index("date"), time) if is_clock and "date" in names else (time,)
    return Columns(sender, receiver, times, len(names), unit)


def unnamed_columns(row: Sequence[str]) -> Columns:
    """Sender, receiver and time in that order, unless this first row says otherwise."""
    times = [place for place, cell in enumerate(row) if is_calendar_time(cell)]
    if len(row) == 3 and times == [0] and is_date(row[0]):
        return Columns(1, 2, (0,), 3)
    if len(row) == 3 and times != [0]:
        return Columns(0, 1, (2,), 3)
    if len(row) == 4 and is_date(row[2]) and _CLOCK.match(row[3]):
        return Columns(0, 1, (2, 3), 4)
    if len(later := [place for place in times if place >= 2]) == 1 and times[0] >= 2:
        return Columns(0, 1, (later[0],), len(row))
    raise ValueError(
        "it is unclear which column is which; add a header that names sender, receiver and time"
    )


def _find(names: list[str], known: Sequence[str], ending: str) -> tuple[int | None, str | None]:
    for stem in known:
        for place, name in enumerate(names):
            if match := re.fullmatch(stem + (ending if len(stem) > 1 else ""), name):
                return place, match[1] if match.lastindex else None
    return None, None
