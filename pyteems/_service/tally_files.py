"""The file that gives a service its tally, and the one that gets the releases."""

import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from pyteems._errors import InputError, TeemsError
from pyteems._files import sync_folder
from pyteems._formats.params import Tally, tally_from_table
from pyteems._formats.tally import read_release
from pyteems._formats.text import plain_keys, read_text
from pyteems._formats.toml import MAX_TOML_BYTES, TomlError, parse_toml
from pyteems._service.documents import file_errors

_VERSION = 1
# Without the byte order mark, Excel takes UTF-8 for another encoding.
_HEADER = "\ufeffformat,time,epoch,key,count,sum,insecure_exact\n".encode()
_MOST_LINE_BYTES = 256
_MOST_UNWRITTEN_BYTES = 2**26
_SEPARATORS = re.compile(r'[\\,;"]')
# With a digit it may be a date. Spreadsheets or pandas read the other words as values.
_STAYS_TEXT = re.compile(
    r"(?!(true|false|nan?|n/a|null|none|inf|infinity)$)[^\W\d_]\D*(?<! )", re.I
)


def read_tally(path: Path) -> Tally:
    text = read_text(path, MAX_TOML_BYTES)
    try:
        table = plain_keys(parse_toml(text))
        if (version := table.pop("version", _VERSION)) != _VERSION:
            raise InputError(f"it has version {version!r}, and this pyteems reads {_VERSION}")
        if list(table) == ["tally"] and isinstance(table["tally"], dict):
            table = plain_keys(table["tally"])
        if isinstance(keys := table.get("keys"), list):
            table["keys"] = [str(key) if type(key) is int else key for key in keys]
        return tally_from_table(table)
    except TomlError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def key_text(key: bytes) -> str:
    """Any client can choose a key, so none may be a formula, or end a cell or a line."""

    def escaped(character: str) -> str:
        if character.isprintable() and not _SEPARATORS.match(character):
            return character
        return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))

    text = "".join(map(escaped, key.decode(errors="surrogateescape")))
    return text if _STAYS_TEXT.fullmatch(text) else f"'{text}"


class Releases:
    """A release cannot be made again, so one that the disk refuses waits in memory."""

    def __init__(self, folder: Path, tally: Tally, say: Callable[[str], None]) -> None:
        self._path, self._tally, self._say = folder / "tally.csv", tally, say
        self._unwritten = b""
        self._problem = ""

    def record(self, release: bytes) -> None:
        """Called in every epoch, with nothing in those that end no window."""
        if release and len(self._unwritten) < _MOST_UNWRITTEN_BYTES:
            epoch, rows = read_release(self._tally, release)
            start = f"{_VERSION},{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ},{epoch}"
            exact = str(self._tally.insecure_exact).lower()
            lines = (f"{start},{key_text(row.key)},{row.count},{row.sum},{exact}\n" for row in rows)
            self._unwritten += "".join(lines).encode()
        if not (release or self._unwritten):
            return
        try:
            with file_errors(self._path):
                self._append()
            self._unwritten, self._problem = b"", ""
        except TeemsError as error:
            if str(error) != self._problem:
                self._say(f"{error}. The tally's releases wait in memory until that is mended.")
            self._problem = str(error)

    def _append(self) -> None:
        self._set_aside_if_foreign()
        with self._path.open("a+b", buffering=0) as file:
            end = _whole_lines_bytes(file)
            file.truncate(end)
            rest = memoryview((b"" if end else _HEADER) + self._unwritten)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)
                raise
        if not end:
            sync_folder(self._path.parent)

    def _set_aside_if_foreign(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            if _HEADER.startswith(file.read(len(_HEADER))):
                return
        kept = self._path.with_name(f"tally-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.csv")
        self._path.rename(kept)
        self._say(f"{self._path} has been saved in another form, and is now {kept.name}.")


def _whole_lines_bytes(file: BinaryIO) -> int:
    """Without what a crash has left of a last line."""
    start = file.seek(max(file.seek(0, os.SEEK_END) - _MOST_LINE_BYTES, 0))
    return start + file.read().rfind(b"\n") + 1
