"""The values that one parameter of a sweep takes: numbers, words, lists and ranges."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pyteems import _engines
from pyteems._backend import BACKENDS
from pyteems._errors import InputError, TeemsWarning
from pyteems._fleet.spec import SOCKETS, TRAFFIC
from pyteems._formats.params import CHANNELS
from pyteems._formats.text import likely_fix

MAX_POINTS = 2000
WORDS = {"channel": CHANNELS, "traffic": TRAFFIC, "backend": BACKENDS, "sockets": SOCKETS}
# These take fractions.
DECIMALS = (
    "rtt_ms",
    "link_gbps",
    "client_rtt_ms",
    "load",
    "online",
    "tally_epsilon",
    "tally_delta",
)

_ALWAYS_DOUBLING = ("clients", "msg_size")
_TOO_MANY = f"has more than the limit of {MAX_POINTS} values"
_MAX_TEXT_CHARACTERS = 50_000
_MAX_RANGE_CHARACTERS = 100
# The parameters that may pass a thousand.
_LARGEST = {
    "clients": 2**26,
    "msg_size": 2**14,
    "epochs": 100_000,
    "epoch_ms": 3_600_000,
    "post_keep": 2**16,
    "tally_rows": 2**16,
    "tally_bound": 2**31,
    "tally_window": 2**30,
}
_THOUSANDS = re.compile(r"(?<![\d^*])[1-9]\d{0,2}(?:(?:,\d{3}){1,2}|\.000)(?![\d^*])")
_POWER = re.compile(r"(\d{1,9}) *(?:\^|\*\*) *(\d{1,2})")
_DECIMAL = re.compile(r"\d{0,20}\.\d{1,20}|\d{1,20}(\.\d{1,20})?[eE][-+]?\d{1,2}")
_RANGE = re.compile(r"(.+?)(?:\.\.\.?|…)([^:]+)(?::(.+))?")


def values_of(name: str, given: object, folder: Path = Path()) -> list[float | str]:
    """Takes a value, a list, or text such as `4,8` or `2^15..2^20`. Paths start at `folder`."""
    values: list[float | str] = []
    for item in items_of(given):
        text = _whole(item)
        if len(text) > _MAX_TEXT_CHARACTERS:
            raise InputError(f"is longer than the limit of {_MAX_TEXT_CHARACTERS:,} characters")
        pieces = re.split("[,;]", text) if isinstance(item, str) else [text]
        for piece in filter(None, map(str.strip, pieces)):
            if name == "engine":
                values.append(_engine(piece, folder))
            elif name in DECIMALS and not _RANGE.fullmatch(piece[:_MAX_RANGE_CHARACTERS]):
                values.append(_decimal(piece))
            else:
                values += [_word(name, piece)] if name in WORDS else _numbers(name, piece)
            if len(values) > MAX_POINTS:
                raise InputError(_TOO_MANY)
        warn_of_thousands(name, text)
    if not values:
        raise InputError("has no value; give one or leave it out")
    if len(set(values)) < len(values):
        value = Counter(values).most_common(1)[0][0]
        raise InputError(f"repeats {value}; list it once, and use repeats to run it again")
    return values


def items_of(given: object) -> Iterator[object]:
    """The items of a list, array or range, or else the one value. numpy's become plain ones."""
    single = isinstance(given, str | bytes | dict) or getattr(given, "ndim", None) == 0
    items: Iterable[Any] = [given] if single or not isinstance(given, Iterable) else given
    for count, item in enumerate(items, 1):
        if count > MAX_POINTS:
            raise InputError(_TOO_MANY)
        yield item.item() if getattr(item, "ndim", None) == 0 else item


def warn_of_thousands(name: str, text: str, where: str = "") -> None:
    """`32,768` is a list of two, and `32.000` is 32, though their writer may think otherwise."""
    for match in _THOUSANDS.finditer(text):
        parts = [int(part) for part in re.split("[,.]", match[0])]
        joined = int(re.sub("[,.]", "", match[0]))
        if joined <= _LARGEST.get(name, 0) and any(part.bit_count() != 1 for part in parts):
            read = " and ".join(str(part) for part in parts if part)
            message = (
                f"{where}{name}: {match[0]} is read as {read}; write {joined} if you meant that"
            )
            warnings.warn(message, TeemsWarning, stacklevel=1)
            return


def _whole(item: object) -> str:
    if isinstance(item, int) and item.bit_length() > 256:
        raise InputError("has a number that is far too large")
    return str(int(item) if isinstance(item, float) and item.is_integer() else item)


def _word(name: str, text: str) -> str:
    if text.lower() not in WORDS[name]:
        raise InputError(f"{text!r} is not known; {likely_fix(text, WORDS[name])}")
    return text.lower()


def _engine(text: str, folder: Path) -> str:
    """Compiles a file now, so that an error in it stops the sweep before any launch."""
    names = [engine.name for engine in _engines.engines()]
    if _engines.is_file_name(text):
        text = text if text.startswith("~") else str(folder / text)
    elif text.lower() not in names and not _engines.sha256_of(text):
        raise InputError(f"{text!r} is not known; {likely_fix(text, [*names, 'a .cpp file'])}")
    return _engines.find(_engines.pin(text)).pinned


def _numbers(name: str, text: str) -> list[int]:
    if len(text) > _MAX_RANGE_CHARACTERS:
        raise InputError(f"{text[:20]!r}... is too long for a number or a range")
    match = _RANGE.fullmatch(text)
    if not match:
        return [_number(text)]
    first, last = _number(match[1]), _number(match[2])
    if first > last:
        raise InputError(f"the range {text!r} runs backwards; put the smaller end first")
    if match[3] is None and (name in _ALWAYS_DOUBLING or _POWER.search(text)):
        if first == 0:
            raise InputError(f"the range {text!r} doubles, so it cannot start at 0")
        return [first << doublings for doublings in range((last // first).bit_length())]
    step = _number(match[3] or "1")
    if step == 0:
        raise InputError(f"the range {text!r} needs a step of at least 1")
    return list(range(first, last + 1, step)[: MAX_POINTS + 1])


def _decimal(text: str) -> float:
    if not _DECIMAL.fullmatch(text):
        if re.fullmatch(r"[\d^* _]{1,30}", text):
            return _number(text)
        raise InputError(f"{text[:20]!r} is not a number of 0 or more; write 40, 0.5 or 0..80:20")
    return float(text)


def _number(text: str) -> int:
    text = text.strip()
    if power := _POWER.fullmatch(text):
        return int(int(power[1]) ** int(power[2]))
    if re.fullmatch(r"0\d\d", text):
        raise InputError(f"{text!r} looks like a group of thousands; commas separate values")
    if not re.fullmatch(r"\d{1,20}(_\d{3}){0,6}", text):
        raise InputError(f"{text!r} is not a whole number; write 4096, 2^12, 4,8 or 2^10..2^12")
    return int(text)
