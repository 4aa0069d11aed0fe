"""Where the link and the mail handler leave things for each other. The link never waits here."""

import math
import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from pyteems._client.attachment import Attachment
from pyteems._client.board_handler import BoardHandler
from pyteems._client.home import Home
from pyteems._client.lease import Lease
from pyteems._client.mail_handler import MailHandler
from pyteems._client.planning import Flight, Outcome, Plan
from pyteems._client.session import Delivery, Mailbox
from pyteems._formats.bundles import bundle_body
from pyteems._formats.member_keys import member_key
from pyteems._formats.params import has_board, is_paced


class _LinkState(NamedTuple):
    serial: int  # Rises whenever plans made before would be wrong.
    in_flight: tuple[Flight, ...]


class _Prepared(NamedTuple):
    serial: int
    seen: int
    by_phase: dict[int, Plan]


class Exchange:
    def __init__(self, home: Home) -> None:
        params = home.manifest.params
        with home.store.reading():
            self.attachment = Attachment(params, home.board.table())
        self._is_board = has_board(params) or is_paced(params)
        self.member_key = member_key(home.identity.private_key, home.manifest.digest)
        self.changed = threading.Event()
        self._cycle = params.token_cycle
        self._padding = Plan(bundle_body(params))
        self._prepared = _Prepared(0, 0, {})
        self._state = self._published = _LinkState(0, ())
        self._outcomes: deque[Outcome] = deque()
        self._held_until: float = 0

    # For the link

    def take_plan(self, epoch: int) -> Plan:
        """What the mail handler has prepared, or else padding. It is then in flight."""
        prepared, (serial, in_flight) = self._prepared, self._state
        is_current = prepared.serial == serial and prepared.seen >= self._held_until
        plan = (prepared.by_phase if is_current else {}).get(epoch % self._cycle, self._padding)
        self._state = _LinkState(serial + 1, (*in_flight, Flight(epoch, plan)))
        return plan

    def hold_until(self, epoch: int | None) -> None:
        """Only padding leaves until the mail handler has seen that epoch, or one is named."""
        self._held_until = math.inf if epoch is None else epoch

    def annotated(self, mailbox: Mailbox) -> Delivery:
        """Its delivery as it is saved: on a board, with the follows that its places stand for."""
        delivery, in_flight = mailbox.delivery, self._state.in_flight
        if not self._is_board:
            return delivery
        if mailbox.included and (change := in_flight[0].plan.change):
            self.attachment.change(*change)
        return replace(delivery, plain=delivery.plain + self.attachment.legend())

    def report(self, mailbox: Mailbox | None) -> None:
        """Passes on the notice in a mailbox, and what is now in flight."""
        serial, in_flight = self._state
        if mailbox is not None and in_flight and in_flight[0].epoch == mailbox.delivery.epoch:
            notice = mailbox.included, mailbox.valid_tokens, mailbox.granted, True
            self._outcomes.append(Outcome(in_flight[0], *notice))
            in_flight = in_flight[1:]
        self._publish(_LinkState(serial, in_flight))

    def report_loss(self) -> None:
        """No notice will come for what is in flight."""
        serial, in_flight = self._state
        if in_flight:
            self._outcomes.extend(map(Outcome, in_flight))
            self._publish(_LinkState(serial + 1, ()))

    def _publish(self, state: _LinkState) -> None:
        self._state = self._published = state
        self.changed.set()

    # For the mail handler

    def make_handler(self, home: Home, lease: Lease) -> MailHandler | BoardHandler:
        """The fleet's manifest decides the transport."""
        return BoardHandler(home, self.attachment) if self._is_board else MailHandler(home, lease)

    def serve(self, handler: MailHandler | BoardHandler) -> None:
        """Has the mail handler catch up, and prepare the next bundle."""
        serial, in_flight = self._published
        handler.process([self._outcomes.popleft() for _ in range(len(self._outcomes))], in_flight)
        # A new link learns its epoch only when the bundle is due, so each phase gets one.
        first = 1 + (in_flight[-1].epoch if in_flight else handler.seen)
        epochs = range(first, first + (1 if in_flight else self._cycle))
        plans = {epoch % self._cycle: handler.plan(epoch, in_flight) for epoch in epochs}
        self._prepared = _Prepared(serial, handler.seen, plans)


def empty_spool(home: Home) -> None:
    """Processes the mail that is saved. The caller holds the lock on being online."""
    handler = Exchange(home).make_handler(home, Lease())
    handler.process([])
    handler.stop()
