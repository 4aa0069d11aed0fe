"""Deleting letters, on request or when their time is up. The caller holds the transaction."""

import contextlib
import time

from pyteems._client import downloads
from pyteems._client.home import Home

_EXPIRED = "letters.number IN (SELECT number FROM letters WHERE expires <= ?)"


def is_due(home: Home) -> bool:
    return bool(home.store.letters(_EXPIRED, time.time(), newest=1))


def expire(home: Home) -> None:
    _erase(home, _EXPIRED, time.time())


def erase_conversation(home: Home, conversation: int) -> None:
    _erase(home, "letters.conversation = ?", conversation)


def _erase(home: Home, condition: str, value: object) -> None:
    store = home.store
    rows = store.letters(condition, value)
    for row in rows:
        store.erase(row["number"])
        store.scrub_after_commit()
        if not row["outgoing"]:
            store.remember_id(row["conversation"], row["uid"])
            freed = downloads.disk_bytes(row["size"], row["file_name"])
            store.add_stored_bytes(row["conversation"], -freed)
            # A download that cannot be removed must not take the user offline.
            with contextlib.suppress(OSError):
                if row["file_name"]:
                    home.remove_download(row)
    for conversation in {row["conversation"] for row in rows}:
        store.trim_ids(conversation)
