"""A conversation that has labels of its own: a group, or an end of a tip box."""

from dataclasses import dataclass

from pyteems._client.group_posts import NOBODY
from pyteems._client.party import Party
from pyteems._client.records import GroupKind, GroupState

MOST_MEMBERS = 256
JUST_NOW = -1  # In place of an epoch, until the client is online and knows one.


@dataclass
class GroupParty(Party):
    kind: GroupKind
    group_id: bytes
    standing: GroupState
    owner: int = 0  # The number of the owner's contact, or of a thread's box.
    verify_key: bytes = b""  # The owner's.
    generation: int = 0
    added_in: int = 0  # The generation in which this user was added.

    @property
    def is_anonymous(self) -> bool:
        return self.kind not in ("plain", "announce")

    @property
    def context(self) -> bytes:
        """What its posts sign. A member could make a group of its own under the same id."""
        return self.verify_key + self.group_id

    @property
    def is_active(self) -> bool:
        return self.standing in ("owner", "member")

    @property
    def can_write(self) -> bool:
        is_reader = self.kind == "box" or (self.kind, self.standing) == ("announce", "member")
        return self.is_active and not is_reader


@dataclass
class Label:
    """One generation of a group. A key that this user lacks, or has no use for, is empty."""

    conversation: int
    generation: int
    posting: bytes
    reading: bytes
    secret: bytes  # For the bodies. A box has its private key here, and a tip its thread's secret.
    number: int = 0
    box_key: bytes = b""
    departed: bytes = NOBODY
    began: int = JUST_NOW  # When the owner announced it.
    ended: int = 0  # When this home learnt of the next.
    is_drained: bool = False  # All has been read that was posted before then.
    roster: bytes = b""
    needs_rereading: bool = False  # A post came before the roster.
    written: int = 0

    @property
    def tag(self) -> int:
        """Of its follow and posts. Those of contacts are above 0."""
        return -1 - self.number
