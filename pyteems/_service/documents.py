"""The small JSON files of a fleet's folder, and the spare copies of those that cannot be remade."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyteems._errors import InputError, TeemsError
from pyteems._files import read_bounded, write_durably

Document = dict[str, Any]

_VERSION = 1
_MOST_BYTES = 2**20


class OtherVersionError(InputError):
    """Not damage, so nothing may be written over the file."""


def dumps(document: Document) -> bytes:
    return json.dumps({"version": _VERSION, **document}, indent=2).encode() + b"\n"


def read_document(path: Path) -> Document:
    data = read_bounded(path, _MOST_BYTES)
    try:
        document = dict(json.loads(data))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if type(version := document.pop("version", None)) is not int:
        raise InputError(f"{path} is damaged: it has no version")
    if version != _VERSION:
        raise OtherVersionError(f"{path} has version {version}, and this pyteems reads {_VERSION}")
    return document


def write_document(path: Path, document: Document) -> None:
    with file_errors(path):
        write_durably(path, dumps(document))


def read_spare(path: Path) -> Document | None:
    """The spare copy of this file, if it is there and as it was written."""
    with suppress(InputError, RecursionError):
        document = read_document(_spare_of(path))
        if document.pop("sha256", None) == _digest(document):
            return document
    return None


def write_spare(path: Path, document: Document) -> None:
    write_document(_spare_of(path), document | {"sha256": _digest(document)})


def set_aside(path: Path) -> str:
    """Renames a damaged file, and returns the words for where it went, if it was there."""
    kept = path.with_name(f"{path.name}.damaged")
    with file_errors(path), suppress(FileNotFoundError):
        path.replace(kept)
        return f"; the old one is {kept.name}"
    return ""


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TeemsError(f"cannot use {path}: {error.strerror}") from None


def _spare_of(path: Path) -> Path:
    return path.with_suffix(".spare.json")


def _digest(document: Document) -> str:
    return hashlib.sha256(dumps(document)).hexdigest()
