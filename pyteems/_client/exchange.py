"""Where the link and the mail handler leave things for each other. The link never waits here."""

import threading
from collections import deque

from pyteems._client.layout import bundle_body
from pyteems._client.mail_handler import MailHandler, Outcome
from pyteems._client.planning import Plan
from pyteems._client.session import Mailbox
from pyteems._formats.params import Params


class Exchange:
    def __init__(self, params: Params) -> None:
        self.changed = threading.Event()
        self._cycle = params.token_cycle
        self._padding = Plan(bundle_body(params))
        self._ready: dict[int, Plan] = {}  # By phase.
        self._in_flight: tuple[int, Plan] | None = None  # With its epoch.
        self._outcomes: deque[Outcome] = deque()

    # For the link

    def take_plan(self, epoch: int) -> Plan:
        """What the mail handler has prepared, or else padding."""
        ready, self._ready = self._ready, {}
        return ready.get(epoch % self._cycle, self._padding)

    def report(self, mailbox: Mailbox | None, in_flight: tuple[int, Plan] | None) -> None:
        """Passes on the notice for the bundle that was in flight, and names the one that now is."""
        if mailbox is not None and mailbox.included and self._in_flight is not None:
            epoch, plan = self._in_flight
            self._outcomes.append(Outcome(plan, epoch, mailbox.valid_tokens, mailbox.granted))
        self._in_flight = in_flight
        self.changed.set()

    # For the mail handler

    def serve(self, handler: MailHandler) -> None:
        """Has the mail handler catch up, and prepare the next bundle."""
        in_flight = self._in_flight
        handler.process([self._outcomes.popleft() for _ in range(len(self._outcomes))])
        if in_flight is None:
            # A new link learns its epoch only when the bundle is due, so each phase gets one.
            epochs = range(handler.seen + 1, handler.seen + 1 + self._cycle)
            self._ready = {epoch % self._cycle: handler.plan(epoch, None) for epoch in epochs}
        else:
            epoch, plan = in_flight
            self._ready = {(epoch + 1) % self._cycle: handler.plan(epoch + 1, plan)}
