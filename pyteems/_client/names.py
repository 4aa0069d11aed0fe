"""The one space of names that contacts and groups share. The caller holds the transaction."""

import itertools
import unicodedata
from collections.abc import Iterator

from pyteems._client.home import Home
from pyteems._client.party import Party
from pyteems._client.safe_text import printable
from pyteems._errors import InputError

MAX_NAME_CHARACTERS = 40


def named(home: Home, name: str) -> Party | None:
    wanted = _folded(name)
    found = (number for number, known in _names(home) if known == wanted)
    return next((home.store.party(number) for number in found), None)


def find(home: Home, name: str) -> Party:
    party = named(home, name)
    if party is None:
        raise InputError(f"there is no contact named {name!r}; `teems user contacts` lists them")
    return party


def checked_name(name: str, what: str = "contact") -> str:
    name = name.strip()
    if not 1 <= len(name) <= MAX_NAME_CHARACTERS or printable(name) != name:
        place = ", and comes before the address" * (what == "contact")
        raise InputError(
            f"a {what}'s name has 1 to {MAX_NAME_CHARACTERS} printable characters{place}"
        )
    return name


def tamed(name: str) -> str:
    """A valid name, from one that another client chose."""
    return printable(name)[:MAX_NAME_CHARACTERS].strip() or "unnamed"


def free_name(home: Home, name: str) -> str:
    """That name, or else the first free one of name-2, name-3 and so on."""
    taken = {known for _, known in _names(home)}
    ends = (f"-{count}" * (count > 1) for count in itertools.count(1))
    tries = (tamed(name)[: MAX_NAME_CHARACTERS - len(end)] + end for end in ends)
    return next(each for each in tries if _folded(each) not in taken)


def _names(home: Home) -> Iterator[tuple[int, str]]:
    rows = home.store.run("SELECT number, name FROM conversations WHERE NOT removed").fetchall()
    return ((number, _folded(name)) for number, name in rows)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()
