"""Answers each event of a session, with no network of its own.

Nothing here depends on content or waits for it.
"""

import logging
import secrets
from collections.abc import Callable
from dataclasses import replace

from pyteems._client.connection import OLD_FLEET_WARNING
from pyteems._client.continuity import Claim, Continuity
from pyteems._client.exchange import Exchange
from pyteems._client.pace import Pace
from pyteems._client.refusals import OldFleetError, Refusal, RefusedError
from pyteems._client.session import Delivery, Event, Joined
from pyteems._client.spool import Spool

log = logging.getLogger("pyteems.client")


class SessionHandler:
    def __init__(
        self,
        exchange: Exchange,
        spool: Spool,
        continuity: Continuity,
        epochs: int | None,
        stride: int = 1,
    ) -> None:
        self.epochs_left = epochs
        self.pace = Pace(continuity.period_ms, stride)
        self.version = 0  # Of the last link that was attached.
        self._exchange = exchange
        self._spool = spool
        self._continuity = continuity
        self._instance = secrets.randbelow(2**32 - 1) + 1
        self._restored = False

    def claim(self) -> Claim:
        return Claim(self._continuity, self._instance, self.version > 0, self._exchange.member_key)

    def allow_version_1(self) -> None:
        """Raises once version 2 has worked, since it is the host that chooses the enclave."""
        if self._continuity.upgraded or self.version > 1:
            raise OldFleetError
        if not self.version:
            log.warning(OLD_FLEET_WARNING)

    def table(self, joined: Joined) -> bytes:
        """What a board needs before the first bundle. Elsewhere it is empty."""
        return self._exchange.attachment.begin(joined.history)

    def handle(self, event: Event, send_bundle: Callable[[int, bytes], None]) -> None:
        if isinstance(event, Delivery):
            self._save(event)
            self._exchange.changed.set()
            return
        if isinstance(event, Joined):
            self._join(event)
            mailbox, open_epoch = None, event.epoch
        else:
            mailbox, open_epoch = event, event.delivery.epoch + self.pace.stride
            if self.epochs_left is not None:
                self.epochs_left -= 1
        # The bundle leaves before the disk is touched, so it reports the mailbox before this one.
        if self.epochs_left is None or self.epochs_left > self.pace.lead:
            plan = self._exchange.take_plan(open_epoch + self.pace.lead * self.pace.stride)
            send_bundle(self._continuity.epoch, plan.body)
        if mailbox is not None:
            self._save(self._exchange.annotated(mailbox))
        self._exchange.report(mailbox)

    def link_lost(self) -> None:
        self._exchange.report_loss()

    def _join(self, joined: Joined) -> None:
        known = self._continuity
        # All that can be seen of a rollback in version 1.
        if known.is_anchored and joined.epoch <= known.epoch:
            raise RefusedError(Refusal.other_history)
        self.version = joined.version
        if self._is_old_copy(joined):
            self._restored = True
            self._exchange.hold_until(None)

    def _is_old_copy(self, joined: Joined) -> bool:
        return self._continuity.is_anchored and joined.reported > self._continuity.epoch

    def _save(self, delivery: Delivery) -> None:
        if delivery.epoch <= self._continuity.epoch:
            return
        stamp = replace(delivery.stamp, period_ms=self.pace.period_ms)
        self._spool.save(replace(delivery, stamp=stamp, restored=self._restored))
        self._continuity = self._continuity.after(delivery.epoch, stamp)
        if self._restored:
            self._restored = False
            self._exchange.hold_until(delivery.epoch)
