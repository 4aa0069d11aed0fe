"""How the command line and the chat show letters and notices."""

import heapq
from collections.abc import Iterable

from pyteems._client.records import Letter, Notice
from pyteems._client.safe_text import printable, printable_block
from pyteems._machine import format_bytes

UNATTESTED = "no attestation: the fleet's operator can see who writes to whom"


def content(letter: Letter) -> str:
    if letter.file_name is None:
        return printable_block(letter.text)
    unsaved = ", not saved yet" if letter.state == "received" and letter.path is None else ""
    return printable(f"[file, {letter.size:,} bytes{unsaved}] {letter.path or letter.file_name}")


def interleaved(letters: Iterable[Letter], notices: Iterable[Notice]) -> list[Letter | Notice]:
    """By time, except that the letters keep their order if the clock was set back."""
    lists: list[Iterable[Letter | Notice]] = [notices, letters]
    return list(heapq.merge(*lists, key=lambda entry: entry.time))


def quota(used: int, limit: int) -> str:
    return f"{format_bytes(used)} of {format_bytes(limit)}"


def notice_as_json(notice: Notice) -> dict[str, object]:
    return vars(notice) | {"time": notice.time.isoformat(timespec="seconds")}


def as_json(letter: Letter) -> dict[str, object]:
    return {
        "id": letter.id,
        "from" if letter.state == "received" else "to": letter.contact,
        "text": letter.text,
        "file": letter.file_name,
        "path": None if letter.path is None else str(letter.path),
        "size": letter.size,
        "time": letter.time.isoformat(timespec="seconds"),
        "state": letter.state,
    }
