"""What a client shows of its mail and contacts."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

ContactState = Literal["waiting", "requested", "connected", "reconnecting", "blocked"]
NoticeKind = Literal["keys", "missing", "restored", "rollback", "quota", "download"]


@dataclass(frozen=True)
class Letter:
    """A text or a file. `text` is as it was sent, so escape it before printing it."""

    id: int  # Rises with each letter that this home sends or receives.
    contact: str
    state: Literal["received", "queued", "committed", "delivered"]
    time: datetime  # When it was queued or received here.
    text: str  # Empty for a file.
    file_name: str | None
    path: Path | None  # Of a received file, once it is in the download folder.
    size: int  # In bytes.


@dataclass(frozen=True)
class Contact:
    """A contact, or, without a name, someone who has asked to become one."""

    name: str | None
    address: str
    state: ContactState


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, and that is no letter."""

    id: int  # Rises with each notice. A new one replaces the last of its kind and contact.
    kind: NoticeKind
    contact: str | None
    time: datetime
    text: str
