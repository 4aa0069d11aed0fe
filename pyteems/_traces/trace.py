"""A trace in memory, from a file, a table or any rows."""

import hashlib
import itertools
import os
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyteems._errors import InputError, TeemsWarning
from pyteems._traces.columns import SPREADSHEET_ERROR, Columns, named_columns
from pyteems._traces.times import Times
from pyteems._traces.trace_file import MAX_MESSAGES, TraceFile

MAX_EPOCH_MS = 10**10
Integers = NDArray[np.int64]
TraceSource = str | os.PathLike[str] | Iterable[Any]

_IN_ORDER = Columns(0, 1, (2,), 3)


@dataclass(frozen=True, eq=False)
class Trace:
    """Messages in the order of their times, and else as they were listed."""

    name: str
    users: list[str]  # In the order in which they appear. The arrays hold places in this.
    senders: Integers
    receivers: Integers
    times_us: Integers  # Since the first message.

    def epochs(self, epoch_ms: int) -> Integers:
        """Each message's, from 0."""
        return self.times_us // (epoch_ms * 1000)

    @cached_property
    def sha256(self) -> str:
        """Of the messages, however their file spells them."""
        arrays = (self.senders, self.receivers, self.times_us)
        return hashlib.sha256(b"".join(each.astype("<i8").tobytes() for each in arrays)).hexdigest()


def load_trace(source: TraceSource) -> Trace:
    if isinstance(source, str | os.PathLike):
        file = TraceFile(path := Path(source))
        return _collect(path.name, str(path), file.columns, file.rows())
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(f"a trace is a file, a DataFrame or rows, not {type(source).__name__}")
    columns = _IN_ORDER
    if hasattr(source, "itertuples"):
        columns, source = _of_table(source)
    rows = list(itertools.islice(source, MAX_MESSAGES + 1))
    if len(rows) > MAX_MESSAGES:
        raise InputError(f"the trace is over the limit of {MAX_MESSAGES:,} messages")
    return _collect("table", "the trace", columns, _as_text(rows, columns.width))


def _of_table(table: Any) -> tuple[Columns, Iterable[Any]]:
    header = [str(name) for name in table.columns]
    try:
        columns = named_columns(header, [str(each) for each in table.head(1).to_numpy().flat])
    except ValueError as error:
        raise InputError(f"the trace: {error}") from None
    if columns is None and len(header) != 3:
        raise InputError("the trace needs columns named sender, receiver and time")
    filled = table.astype(object).where(table.notna(), None)
    return columns or _IN_ORDER, filled.itertuples(index=False)


def _as_text(rows: list[Any], width: int) -> Iterator[tuple[str, list[str]]]:
    for number, row in enumerate(rows):
        if isinstance(row, str) or not isinstance(row, Iterable) or len(row := [*row]) != width:
            raise InputError(f"the trace, row {number}: give a sender, a receiver and a time")
        yield f"row {number}", ["" if each is None else str(each) for each in row]


def _collect(
    name: str, origin: str, columns: Columns, rows: Iterable[tuple[str, Sequence[str]]]
) -> Trace:
    numbers: dict[str, int] = {}
    ends: list[int] = []
    times = Times(columns.unit)
    for where, row in rows:
        try:
            for role, place in (("sender", columns.sender), ("receiver", columns.receiver)):
                if not row[place] or SPREADSHEET_ERROR.fullmatch(row[place]):
                    raise ValueError(f"the {role} is missing")
                ends.append(numbers.setdefault(row[place], len(numbers)))
            times.add(" ".join([row[place] for place in columns.time]))
        except ValueError as error:
            raise InputError(f"{origin}, {where}: {error}") from None
    if not ends:
        raise InputError(f"{origin} has no messages")
    _warn_of_lookalikes(origin, numbers)
    times_us = np.array(times.since_first(origin), np.int64)
    order = np.argsort(times_us, kind="stable")
    pairs = np.array(ends, np.int64).reshape(-1, 2)[order]
    by_appearance = np.argsort(np.unique(pairs, return_index=True)[1])
    pairs, names = np.argsort(by_appearance)[pairs], list(numbers)
    users = [names[each] for each in by_appearance]
    return Trace(name, users, pairs[:, 0], pairs[:, 1], times_us[order])


def _warn_of_lookalikes(origin: str, ids: Iterable[str]) -> None:
    """They stay apart, since case matters in some ids. pandas writes 7.0 in a column of floats."""
    first_spelling: dict[str, str] = {}
    for each in ids:
        plain = unicodedata.normalize("NFKC", each).casefold().removesuffix(".0")
        if (other := first_spelling.setdefault(plain, each)) != each:
            advice = "count as two users; if they are one, spell them alike"
            pair = f"{other[:40]!a} and {each[:40]!a}"
            warnings.warn(f"{origin}: {pair} {advice}", TeemsWarning, stacklevel=1)
            return
