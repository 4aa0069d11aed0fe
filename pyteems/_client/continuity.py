"""What ties one session to the next: a place in the fleet's history, and a chain of keys."""

import hashlib
import secrets
from dataclasses import dataclass, replace

NO_INCARNATION = bytes(16)


@dataclass(frozen=True)
class Stamp:
    """What a session knows about a delivery besides its mail. Version 1 knows none of it."""

    step: int = 0  # Of the parcel chain.
    incarnation: bytes = NO_INCARNATION  # The one that ran its last epoch.
    oldest_epoch: int = 0
    period_ms: int = 0


@dataclass(frozen=True)
class Continuity:
    """All of it follows from public events, so keeping it shows nothing about the mail."""

    chain: int
    chain_key: bytes
    step: int = 1
    epoch: int = 0  # All mail up to here is saved.
    incarnation: bytes = NO_INCARNATION
    incarnation_epoch: int = 0  # The last saved epoch that `incarnation` is known to have run.
    oldest_epoch: int = 0  # Tokens granted before it fail. 0 if the fleet has not said.
    period_ms: int = 0  # Between two epochs. 0 until it has been measured.
    upgraded: bool = False  # Version 2 has worked, so version 1 is never used again.

    @classmethod
    def fresh(cls) -> "Continuity":
        return cls(secrets.randbits(63), secrets.token_bytes(16))

    @property
    def is_anchored(self) -> bool:
        """False from an accepted rollback until the first delivery after it."""
        return self.epoch > 1 or self.incarnation != NO_INCARNATION

    def position(self) -> tuple[bytes, int]:
        """The incarnation and epoch that the fleet must have in its past."""
        if self.incarnation != NO_INCARNATION:
            return self.incarnation, self.incarnation_epoch
        return NO_INCARNATION, self.epoch if self.is_anchored else 0

    def at_step(self, step: int) -> "Continuity":
        """Forgets the keys of earlier steps."""
        key = self.chain_key
        for _ in range(self.step, step):
            key = hashlib.sha256(b"C" + key).digest()[:16]
        return replace(self, step=max(step, self.step), chain_key=key)

    def after(self, epoch: int, stamp: Stamp) -> "Continuity":
        """Once the delivery that ends with `epoch` is saved."""
        is_placed = stamp.incarnation != NO_INCARNATION
        return replace(
            self.at_step(stamp.step),
            epoch=epoch,
            incarnation=stamp.incarnation if is_placed else self.incarnation,
            incarnation_epoch=epoch if is_placed else self.incarnation_epoch,
            oldest_epoch=stamp.oldest_epoch or self.oldest_epoch,
            period_ms=stamp.period_ms or self.period_ms,
            upgraded=self.upgraded or stamp.step > 0,
        )

    def without_history(self) -> "Continuity":
        """Its epoch is 1 because a home with 0 is not enrolled."""
        return replace(
            self, epoch=1, incarnation=NO_INCARNATION, incarnation_epoch=0, oldest_epoch=0
        )


@dataclass(frozen=True)
class Claim:
    """What a client presents when it joins in version 2."""

    continuity: Continuity
    instance: int = 1  # Tells this run of the client from one on a copy of its home.
    resuming: bool = False  # Whether this run has been attached before.
    member_key: bytes = b""  # See `member_keys.member_key`.
