"""How the command line and the chat show letters and notices."""

import heapq
from collections.abc import Iterable

from pyteems._client.records import Contact, Group, Letter, Notice, Transfer
from pyteems._client.safe_text import printable, printable_block
from pyteems._formats.durations import format_duration, parse_duration
from pyteems._machine import format_bytes

UNATTESTED = "no attestation: the fleet's operator can see who writes to whom"


def content(letter: Letter) -> str:
    if letter.file_name is None:
        return printable_block(letter.text)
    is_unsaved = letter.state == "received" and letter.path is None
    unsaved = f", not saved, id {letter.id}" if is_unsaved else ""
    return printable(f"[file, {letter.size:,} bytes{unsaved}] {letter.path or letter.file_name}")


def interleaved(letters: Iterable[Letter], notices: Iterable[Notice]) -> list[Letter | Notice]:
    """By time, except that the letters keep their order if the clock was set back."""
    lists: list[Iterable[Letter | Notice]] = [notices, letters]
    return list(heapq.merge(*lists, key=lambda entry: entry.time))


def progress(transfer: Transfer) -> str:
    share = f"{min(100 * transfer.done // max(transfer.size, 1), 99)}%"
    if (seconds := transfer.seconds_left) is None:
        return share
    minutes = round(seconds / 60)
    left = f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min"
    return f"{share}, {left if seconds >= 60 else f'{max(round(seconds), 1)} s'} left"


def transfer(file: Transfer) -> str:
    return f"{printable(file.file_name)}, {format_bytes(file.size)}, {progress(file)}"


def parse_lifetime(text: str) -> int | None:
    return None if text.lower() in ("off", "0") else parse_duration(text)


def lifetime(seconds: int | None) -> str:
    if seconds is None:
        return "new letters are kept"
    return f"new letters disappear after {format_duration(seconds)}"


def remark(contact: Contact) -> str:
    return "verified" if contact.verified else contact.note and f"note: {printable(contact.note)}"


def company(group: Group) -> str:
    owner = f"from {group.owner}" if group.owner and not group.members else ""
    return group.address or ", ".join(group.members) or owner


def receipts(is_on: bool) -> str:
    return f"receipts are {'on' if is_on else 'off'}"


def quota(used: int, limit: int) -> str:
    return f"{format_bytes(used)} of {format_bytes(limit)}"


def notice_as_json(notice: Notice) -> dict[str, object]:
    return vars(notice) | {"time": notice.time.isoformat(timespec="seconds")}


def as_json(letter: Letter) -> dict[str, object]:
    return {
        "id": letter.id,
        "from" if letter.state == "received" else "to": letter.contact,
        "group": letter.group,
        "text": letter.text,
        "file": letter.file_name,
        "path": None if letter.path is None else str(letter.path),
        "size": letter.size,
        "time": letter.time.isoformat(timespec="seconds"),
        "state": letter.state,
    }
