"""TOML from users' files, refused before parsing if it would cost more than any real file.

tomllib's time and memory grow with the square of a dotted key's parts, and it spends about a
kilobyte on each table and a hundred bytes on each digit of a number.
"""

import re
import tomllib
import unicodedata
from typing import Any

from pyteems._errors import InputError

MAX_TOML_BYTES = 2**20  # For a file that holds only settings.
_MAX_ITEMS = 200_000
_MAX_KEY_PARTS = 8
_MAX_WORD_CHARACTERS = 256
# A closing quote is optional, so that the scan never has to go back.
_ITEM = re.compile(
    r"""
      \#[^\n]*+
    | (?P<dot> \.[ \t]*+ )?
      (?: "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{0,5}
        | '{3} (?: [^']++ | '(?!'') )*+ '{0,5}
        | " (?: [^"\\\n]++ | \\. )*+ "?
        | ' [^'\n]*+ '?
        | (?P<word> [\w-]++ )
        | [\[{]
      )
    """,
    re.VERBOSE | re.DOTALL,
)


class TomlError(InputError):
    """Names the place, and leaves the file's name to the caller."""


def parse_toml(text: str) -> dict[str, Any]:
    _check_limits(text)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise TomlError(f"{error}{_odd_character(text, str(error))}") from None
    except RecursionError:
        raise TomlError("it nests too deeply") from None


def _odd_character(text: str, error: str) -> str:
    """Names one that came with pasted text, and that the user may not be able to see."""
    if not (place := re.search(r"at line (\d+), column (\d+)\)$", error)):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    name = "" if found.isascii() else unicodedata.name(found, "")
    return name and f", where it has the character {name}"


def _check_limits(text: str) -> None:
    parts = 0
    for count, item in enumerate(_ITEM.finditer(text), 1):
        parts = parts + 1 if item["dot"] else 1
        if parts > _MAX_KEY_PARTS:
            problem = f"a dotted key has more than {_MAX_KEY_PARTS} parts"
        elif len(item["word"] or "") > _MAX_WORD_CHARACTERS:
            problem = f"a key or number has more than {_MAX_WORD_CHARACTERS} characters"
        elif count > _MAX_ITEMS:
            problem = f"it has more than {_MAX_ITEMS:,} keys, values and comments"
        else:
            continue
        line = text.count("\n", 0, item.start()) + 1
        raise TomlError(f"{problem} (at line {line})")
