"""What every entry in a user's list has, whichever transport carries its letters."""

from dataclasses import KW_ONLY, dataclass

DEFAULT_QUOTA_BYTES = 256 * 2**20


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
