"""Received files, and the disk that each contact takes. The caller holds the transaction."""

import os

from pyteems._client.conversation import Conversation
from pyteems._client.envelope import Envelope
from pyteems._client.home import Home

_ROW_BYTES = 256
_FOLDER_AND_BLOCK_BYTES = 8192


def disk_bytes(size: int, file_name: str) -> int:
    """With its overhead, so that many empty letters count too."""
    return size + _ROW_BYTES + (_FOLDER_AND_BLOCK_BYTES if file_name else 0)


def save(home: Home, conversation: int, envelope: Envelope) -> str:
    """Returns why it failed, or nothing. A failure must not take the user offline."""
    try:
        home.save_download(conversation, envelope)
    except OSError as error:
        return error.strerror or str(error)
    return ""


def retry(home: Home) -> None:
    for row in home.store.letters("letters.number IN (SELECT letter FROM unsaved)"):
        content = home.store.unsaved_content(row["number"])
        if not save(home, row["conversation"], Envelope(content, row["file_name"], row["uid"])):
            home.store.forget_unsaved(row["number"])


def recount(home: Home, conversation: Conversation) -> None:
    """Files that the user has moved or deleted no longer count."""
    conversation.stored_bytes = 0
    for uid, size, file_name, unsaved in home.store.received_sizes(conversation.number):
        path = home.download_path(conversation.number, uid, file_name)
        is_gone = file_name and not unsaved and not os.path.lexists(path)
        conversation.stored_bytes += disk_bytes(0, "") if is_gone else disk_bytes(size, file_name)
