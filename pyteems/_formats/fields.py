"""The fields of a topic's events, and the attributes that the enclave filters them by.

An attribute never falls as its value rises, but several values may share one. So the enclave lets
through all that match and a few more, which the subscriber drops.
"""

import hashlib
import json
import math
import re
import struct
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pyteems._errors import InputError
from pyteems._formats.board import ATTRIBUTES, LARGEST
from pyteems._formats.text import likely_fix

NAME = r"[^\W\d]\w*(?:[.-]\w+)*"
Value = int | float | str  # A time is its seconds, and a truth value is 0 or 1.

_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "text": "text",
    "bool": "true or false",
    "time": 'a time such as "2030-01-31T12:00Z"',
}
_SYNONYMS = {
    "integer": "int",
    "number": "float",
    "str": "text",
    "string": "text",
    "boolean": "bool",
}
_ABSENT = 0
_MIDDLE = 2**31
_LARGEST_FLOAT32 = 3.4e38
_MOST_NAME_CHARACTERS = 64


class Field(NamedTuple):
    """A dot in the name leads into a nested object."""

    name: str
    type: str


def checked_fields(pairs: Iterable[tuple[str, str]]) -> tuple[Field, ...]:
    fields: list[Field] = []
    for name, spelt in pairs:
        if not (isinstance(name, str) and re.fullmatch(NAME, name[: _MOST_NAME_CHARACTERS + 1])):
            raise InputError(
                f"a field's name is a word, which may have dots and hyphens, not {shown(name)}"
            )
        if len(name) > _MOST_NAME_CHARACTERS:
            raise InputError(f"a field's name has at most {_MOST_NAME_CHARACTERS} characters")
        kind = str(getattr(spelt, "__name__", spelt)).strip().lower()
        if (kind := _SYNONYMS.get(kind, kind)) not in _WANTED:
            raise InputError(
                f"{name} has the unknown type {shown(kind)}; {likely_fix(kind, _WANTED)}"
            )
        if any(name == field.name for field in fields):
            raise InputError(f"the field {name} is given twice")
        fields.append(Field(name, kind))
    if len(fields) > ATTRIBUTES:
        raise InputError(f"a topic has at most {ATTRIBUTES} fields, not {len(fields)}")
    return tuple(fields)


def value_in(event: Any, field: Field) -> Value | None:
    """None if the event lacks the field, or has null for it."""
    if not isinstance(event, dict):
        raise InputError(
            f"an event with the field {field.name} is a JSON object, not {shown(event)}"
        )
    for step in [field.name] if field.name in event else field.name.split("."):
        if not isinstance(event, dict):
            return None
        alike = (key for key in event if key.strip().casefold() == step.casefold())
        if step not in event and (key := next(alike, None)):
            raise InputError(f"the event has {shown(key)}, but the field is spelt {shown(step)}")
        event = event.get(step)
    return None if event is None else comparable(event, field)


def comparable(value: Any, field: Field) -> Value:
    match field.type, value:
        case "bool", bool():
            return int(value)
        case _, bool():
            pass
        case "float", int() | float():
            return value
        case "int", int() | float() if value == int(value):
            return int(value)
        case "text", str():
            return unicodedata.normalize("NFC", value)
        case "time", str() if (seconds := _seconds_of(value)) is not None:
            return seconds
    raise InputError(f"{field.name} must be {_WANTED[field.type]}, not {shown(value)}")


def attribute_of(value: Value | None, field: Field, salt: bytes) -> int:
    """`salt` keeps a broken enclave from guessing texts."""
    if value is None:
        return _ABSENT
    if isinstance(value, str):
        digest = hashlib.sha256(b"TEEMS field" + salt + value.encode(errors="surrogatepass"))
        number = int.from_bytes(digest.digest()[:4], "little")
    elif field.type == "float":
        bounded = min(max(value, -_LARGEST_FLOAT32), _LARGEST_FLOAT32)
        magnitude = int.from_bytes(struct.pack("<f", abs(bounded)), "little")
        number = _MIDDLE + (magnitude if value > 0 else -magnitude)
    else:
        number = math.floor(value) + (0 if field.type == "time" else _MIDDLE)
    return min(max(number, _ABSENT + 1), LARGEST)


def shown(value: Any) -> str:
    """As JSON, and short enough for a message."""
    text = json.dumps(value, ensure_ascii=False, default=lambda other: type(other).__name__)
    return text if len(text) <= 40 else f"{text[:37]}..."


def _seconds_of(text: str) -> float | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
