"""Received files, and the disk that each contact takes. The caller holds the transaction.

An encrypted home keeps them in its database, as any home does with a file that it cannot write.
"""

import os
import sqlite3
from functools import partial
from pathlib import Path

from pyteems._client.envelope import MAX_FILE_BYTES, Envelope
from pyteems._client.home import Home
from pyteems._client.letter_store import UNSAVED
from pyteems._client.party import Party
from pyteems._client.safe_text import spelled
from pyteems._errors import InputError
from pyteems._files import read_bounded

_ROW_BYTES = 256
_FOLDER_AND_BLOCK_BYTES = 8192


def disk_bytes(size: int, file_name: str) -> int:
    """With its overhead, so that many empty letters count too."""
    return size + _ROW_BYTES + (_FOLDER_AND_BLOCK_BYTES if file_name else 0)


def content(home: Home, letter: sqlite3.Row) -> bytes:
    if letter["outgoing"] or not letter["file_name"]:
        raise InputError(f"letter {letter['number']} is not a file that you received")
    if letter["unsaved"]:
        return home.store.unsaved_content(letter["number"])
    return read_bounded(home.path_of(letter), MAX_FILE_BYTES)


def copy_out(home: Home, letter: sqlite3.Row, path: Path) -> Path:
    """It replaces nothing, since the contact chose the name."""
    data = content(home, letter)
    try:
        path = path / spelled(letter["file_name"]) if path.is_dir() else path
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            try:
                file.write(data)
                file.flush()
            except OSError:
                path.unlink()
                raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return path


def save(home: Home, conversation: int, envelope: Envelope) -> str:
    """Returns why it failed, or nothing. A failure must not take the user offline."""
    try:
        home.save_download(conversation, envelope)
    except OSError as error:
        return error.strerror or str(error)
    return ""


def take_in(home: Home) -> None:
    """Copies the downloads into the database."""
    for row in home.store.letters(f"NOT outgoing AND file_name != '' AND NOT {UNSAVED}"):
        if home.path_of(row).is_file():
            home.store.keep_unsaved(row["number"], content(home, row))


def review(home: Home) -> None:
    """Writes out the files in the database. The user may have made room for them."""
    for row in [] if home.is_encrypted else home.store.letters(UNSAVED):
        envelope = Envelope(content(home, row), row["file_name"], row["uid"])
        if not save(home, row["download_folder"], envelope):
            home.store.forget_unsaved(row["number"])


def recount(home: Home, party: Party) -> None:
    """Files that the user has moved or deleted no longer count."""
    party.stored_bytes = 0
    for row in home.store.letters("letters.conversation = ? AND outgoing = 0", party.number):
        size, file_name = row["size"], row["file_name"]
        is_gone = file_name and not row["unsaved"] and not os.path.lexists(home.path_of(row))
        party.stored_bytes += disk_bytes(0, "") if is_gone else disk_bytes(size, file_name)
