"""Keeps what others wrote from acting on the terminal or the file system."""

import os
import re
import sys
from pathlib import Path
from urllib.parse import quote

# Controls, line separators, surrogates, and the marks that reorder what follows them.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)
_MAX_NAME_BYTES = 200


def is_control(character: str) -> bool:
    return _UNSAFE.match(character) is not None


def printable(text: str) -> str:
    """One line, with unsafe characters shown as escapes."""
    return _UNSAFE.sub(lambda found: ascii(found.group())[1:-1], text)


def printable_block(text: str) -> str:
    """Lines after the first are indented, so that none can pass for another message."""
    lines = re.split(r"\r?\n", text.expandtabs(4))
    return "\n    ".join(map(printable, lines))


def safe_file_name(name: str) -> str:
    """One path component that is neither hidden nor like an option."""
    last = re.split(r"[/\\]", name)[-1]
    cleaned = _UNSAFE.sub("_", last).encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return cleaned.lstrip(".- ") or "file"


def path_in(folder: Path, name: str) -> Path:
    """Where the file with this safe name lies, or will lie, in a folder of its own.

    The file may have been saved under another locale, so one that is there already counts.
    """
    if name.isascii():
        return folder / name
    return next(folder.glob("[!.]*"), folder / spelled(name))


def spelled(name: str) -> str:
    """A safe name, with the characters that the locale lacks spelled as in a URL."""
    encoding = sys.getfilesystemencoding()
    name = "".join(c if c.encode(encoding, "ignore") else quote(c) for c in name)
    while len(os.fsencode(name)) > _MAX_NAME_BYTES:
        name = name[1:]
    return safe_file_name(name)
