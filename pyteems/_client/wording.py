"""How the command line and the chat show a letter."""

from pyteems._client.records import Letter
from pyteems._client.safe_text import printable, printable_block

UNATTESTED = "no attestation: the fleet's operator can see who writes to whom"


def content(letter: Letter) -> str:
    if letter.file_name is None:
        return printable_block(letter.text)
    return printable(f"[file, {letter.size:,} bytes] {letter.path or letter.file_name}")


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
