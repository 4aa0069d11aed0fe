"""What every entry in a user's list has, whichever transport carries its letters."""

from dataclasses import KW_ONLY, dataclass, field

from pyteems._client.ratchet import Ratchet

DEFAULT_QUOTA_BYTES = 256 * 2**20
_LAST_GENERATION = 2**32 - 1


@dataclass
class Party:
    """The other end of a conversation."""

    name: str
    _: KW_ONLY
    number: int = 0  # Given by the store, and never given again.
    blocked: bool = False
    removed: bool = False  # The row stays for its number, and for a lane that is still lent.
    verified: bool = False
    lifetime: int = 0  # Seconds after which new letters disappear. 0 keeps them.
    note: str = ""  # That goes with our request.
    stored_bytes: int = 0  # What its letters take on disk.
    quota_bytes: int = DEFAULT_QUOTA_BYTES

    @property
    def is_over_quota(self) -> bool:
        return self.stored_bytes >= self.quota_bytes


@dataclass(kw_only=True)
class Peer(Party):
    """A contact."""

    peer_identity: bytes = b""  # Its Olm identity key, which outlasts a generation.
    ratchet: Ratchet = field(default_factory=Ratchet.fresh)

    def has_changed_identity(self) -> bool:
        """True once for each change."""
        known, self.peer_identity = (
            self.peer_identity,
            self.ratchet.peer_identity or self.peer_identity,
        )
        return bool(known) and known != self.peer_identity


def next_generation(generation: int, epoch: int = 0) -> int:
    """A home that knows itself to be a copy gives the epoch, which is above all that it forgot."""
    return min(max(generation + 1, min(epoch, 2**31)), _LAST_GENERATION)
