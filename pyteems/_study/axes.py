"""The values that one parameter of a sweep takes: numbers, words, lists and ranges."""

import re
from collections.abc import Iterable

from pyteems import _core
from pyteems._backend import BACKENDS
from pyteems._errors import InputError
from pyteems._formats.params import CHANNELS, ENGINES
from pyteems._formats.text import likely_fix

MAX_POINTS = 2000
WORDS = {"channel": CHANNELS, "engine": ENGINES, "traffic": _core.TRAFFIC, "backend": BACKENDS}

_ALWAYS_DOUBLING = ("clients", "msg_size")
_POWER = re.compile(r"(\d{1,9}) *(?:\^|\*\*) *(\d{1,2})")
_RANGE = re.compile(r"(.+?)(?:\.\.\.?|…)([^:]+)(?::(.+))?")


def values_of(name: str, given: object) -> list[int | str]:
    """Takes a value, a list, or text such as `4,8` or `2^15..2^20`."""
    if isinstance(given, str):
        items: Iterable[object] = [given]
    else:
        items = given if isinstance(given, Iterable) and not isinstance(given, dict) else [given]
    values: list[int | str] = []
    for item in items:
        pieces = re.split("[,;]", item) if isinstance(item, str) else [_whole(item)]
        for piece in filter(None, map(str.strip, pieces)):
            values += [_word(name, piece)] if name in WORDS else _numbers(name, piece)
            if len(values) > MAX_POINTS:
                raise InputError(f"has more than the limit of {MAX_POINTS} values")
    if not values:
        raise InputError("has no value; give one or leave it out")
    for place, value in enumerate(values):
        if value in values[:place]:
            raise InputError(f"repeats {value}; list it once, and use repeats to run it again")
    return values


def _whole(item: object) -> str:
    return str(int(item) if isinstance(item, float) and item.is_integer() else item)


def _word(name: str, text: str) -> str:
    if text.lower() not in WORDS[name]:
        raise InputError(f"{text!r} is not known; {likely_fix(text, WORDS[name])}")
    return text.lower()


def _numbers(name: str, text: str) -> list[int]:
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


def _number(text: str) -> int:
    text = text.strip()
    if power := _POWER.fullmatch(text):
        return int(int(power[1]) ** int(power[2]))
    if re.fullmatch(r"0\d\d", text):
        raise InputError(f"{text!r} looks like a group of thousands; commas separate values")
    if not re.fullmatch(r"\d{1,20}(_\d{3}){0,6}", text):
        raise InputError(f"{text!r} is not a whole number; write 4096, 2^12, 4,8 or 2^10..2^12")
    return int(text)
