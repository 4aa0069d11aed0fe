"""Keeps what others wrote from acting on the terminal or the file system."""

import re

# Controls, line separators, surrogates, and the marks that reorder what follows them.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)
_MAX_NAME_BYTES = 200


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
