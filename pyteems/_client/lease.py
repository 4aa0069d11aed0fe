"""How long tokens last, and which of them can work in an epoch."""

from dataclasses import dataclass, field

from pyteems._formats.bundles import terms


@dataclass(frozen=True)
class Lease:
    """In epochs: how long a token lasts, and how often it is replaced."""

    lifetime: int = 2**22
    renewal: int = 128


@dataclass(frozen=True)
class TokenClock:
    """Public values alone."""

    epoch: int
    oldest_epoch: int = 0  # That the fleet remembers. 0 if it has not said, as in version 1.
    lease: Lease = field(default_factory=Lease)

    @property
    def oldest_grant(self) -> int:
        """No token that a client asked for before this epoch still works."""
        return max(1, self.oldest_epoch, self.epoch - self.lease.lifetime)

    def is_live(self, token: bytes, margin: int = 0) -> bool:
        """Whether its terms let it work now, and for `margin` more epochs."""
        granted, _, last, _ = terms(token)
        return granted >= self.oldest_grant and self.epoch + margin <= last

    def is_stale(self, token: bytes) -> bool:
        return not self.is_live(token, self.lease.lifetime - self.lease.renewal + 1)
