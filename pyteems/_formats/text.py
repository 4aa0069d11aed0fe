"""What the readers of files that people write have in common."""

import difflib
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pyteems._errors import InputError
from pyteems._files import read_bounded

MAX_FILE_BYTES = 16 * 2**20


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    data = io.BytesIO(read_bounded(path, limit_bytes))
    try:
        return io.TextIOWrapper(data, encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def plain_name(name: str) -> str:
    """Makes `Msg-Size` and `msg size` equal to `msg_size`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_name(key) in plain:
            raise InputError(f"{key} is given in two spellings; keep one")
        plain[plain_name(key)] = value
    return plain


def closest(name: str, known: Iterable[str]) -> str | None:
    by_plain_name = {plain_name(each): each for each in known}
    matches = difflib.get_close_matches(plain_name(name), by_plain_name, n=1)
    return by_plain_name[matches[0]] if matches else None


def likely_fix(name: str, known: Iterable[str]) -> str:
    choices = list(known)
    match = closest(name, choices)
    return f"did you mean {match}?" if match else f"choose from {', '.join(choices)}"


def printable(text: str) -> str:
    """One line without the control characters that a terminal would obey."""
    return "".join(each if each.isprintable() else " " for each in text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
