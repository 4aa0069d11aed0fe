"""What a client shows of its mail and contacts."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pyteems._formats.topic import TopicKey

ContactState = Literal["waiting", "requested", "connected", "reconnecting", "blocked"]
GroupKind = Literal["plain", "anonymous", "announce", "box", "thread", "tip"]
GroupState = Literal["invited", "member", "owner", "removed"]
NoticeKind = Literal[
    "keys", "missing", "restored", "rollback", "quota", "download", "outdated", "gap", "group"
]


@dataclass(frozen=True)
class Letter:
    """A text or a file. `text` is as it was sent, so escape it before printing it."""

    id: int  # Rises with each letter that this home sends or receives.
    contact: str  # In a group, the writer of a received letter.
    state: Literal["received", "queued", "committed", "delivered", "cancelled", "unconfirmed"]
    time: datetime  # When it was queued or received here.
    text: str  # Empty for a file.
    file_name: str | None
    path: Path | None  # Of a received file, once it is in the download folder.
    size: int  # In bytes.
    group: str | None = None


@dataclass(frozen=True)
class Contact:
    """A contact, or, without a name, someone who has asked to become one."""

    name: str | None
    address: str
    state: ContactState
    verified: bool = False  # The user has compared the safety number.
    note: str = ""  # That came with a request. Escape it before printing it.


@dataclass(frozen=True)
class Group:
    """A group, a tip `box`, one writer's `thread` in it, or that writer's own end: a `tip`."""

    name: str
    kind: GroupKind
    state: GroupState
    owner: str | None  # The contact who owns a group, or the box of a thread.
    members: tuple[str, ...]  # The others, as far as this user may know them.
    can_write: bool
    address: str | None = None  # Of a tip box.


@dataclass(frozen=True)
class Transfer:
    """A file that is on its way."""

    id: int | None  # Of the letter, if it is leaving. None for one that is arriving.
    contact: str
    file_name: str
    size: int
    done: int  # In bytes, like the size.
    seconds_left: float | None  # At full speed. None until an epoch has been timed.


@dataclass(frozen=True)
class Event:
    """What someone who has a topic's posting key published. Nothing in it names the publisher."""

    body: Any  # A JSON value, or bytes.
    epoch: int  # In which its last part was posted.


@dataclass(frozen=True)
class Question(Event):
    """What someone asked a service. Nothing in it names the asker."""

    _reply: TopicKey = field(repr=False)


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, and that is no letter."""

    id: int  # Rises with each notice. A new one replaces the last of its kind and contact.
    kind: NoticeKind
    contact: str | None
    time: datetime
    text: str
