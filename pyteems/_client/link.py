"""All that the network can see of a client. Nothing here depends on content or waits for it."""

import asyncio
import logging
import random
from collections.abc import Callable

from pyteems._client.connection import connect
from pyteems._client.exchange import Exchange
from pyteems._client.session import BrokenLinkError, Credentials, Delivery, Event, Joined, Mailbox
from pyteems._client.spool import Spool
from pyteems._errors import TeemsError
from pyteems._formats.manifest import Manifest

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0

log = logging.getLogger("pyteems.client")


class Courier:
    """Answers each event of a session, with no network of its own."""

    def __init__(self, exchange: Exchange, spool: Spool, saved: int, epochs: int | None) -> None:
        self.epochs_left = epochs
        self._exchange = exchange
        self._spool = spool
        self._saved = saved

    def handle(self, event: Event, send_bundle: Callable[[int, bytes], None]) -> None:
        if isinstance(event, Delivery):
            self._save(event)
            self._exchange.changed.set()
            return
        if isinstance(event, Joined):
            mailbox, epoch = None, event.epoch
            if epoch <= self._saved:
                raise BrokenLinkError(
                    f"the fleet is in epoch {epoch} but had finished {self._saved}: it has been "
                    "rolled back, and is refused until it has caught up"
                )
        else:
            mailbox, epoch = event, event.delivery.epoch + 1
            if self.epochs_left is not None:
                self.epochs_left -= 1
        # The bundle leaves before the disk is touched, so it reports the mailbox before this one.
        in_flight = None
        if self.epochs_left != 0:
            plan = self._exchange.take_plan(epoch)
            send_bundle(self._saved, plan.body)
            in_flight = (epoch, plan)
        if mailbox is not None:
            self._save(mailbox.delivery)
        self._exchange.report(mailbox, in_flight)

    def link_lost(self) -> None:
        self._exchange.report(None, None)

    def _save(self, delivery: Delivery) -> None:
        if delivery.epoch > self._saved:
            self._spool.save(delivery)
            self._saved = delivery.epoch


class Link:
    """Keeps a courier connected to its home server."""

    def __init__(self, manifest: Manifest, credentials: Credentials, courier: Courier) -> None:
        self._manifest = manifest
        self._credentials = credentials
        self._courier = courier
        self._trouble = ""
        self._pause = _FIRST_PAUSE_SECONDS

    async def run(self, timeout: float | None) -> None:
        """Until the courier's epochs are over, or none has ended for `timeout` seconds."""
        try:
            async with asyncio.timeout(timeout) as deadline:

                def extend() -> None:
                    if timeout is not None:
                        deadline.reschedule(asyncio.get_running_loop().time() + timeout)

                while self._courier.epochs_left != 0:
                    try:
                        await self._attend(extend)
                    except BrokenLinkError as error:
                        await self._back_off(str(error))
        except TimeoutError:
            cause = self._trouble or "the fleet has stalled, or its epochs are longer than that"
            raise TeemsError(f"no epoch ended in {timeout:g} seconds: {cause}") from None

    async def _attend(self, on_epoch: Callable[[], None]) -> None:
        home_server = self._credentials.client % self._manifest.params.servers
        async with connect(self._manifest, home_server, self._credentials) as connection:
            while self._courier.epochs_left != 0:
                event = await connection.next_event()
                self._courier.handle(event, connection.send_bundle)
                if isinstance(event, Mailbox):
                    on_epoch()
                    if self._trouble:
                        log.warning("connected again")
                    self._trouble, self._pause = "", _FIRST_PAUSE_SECONDS

    async def _back_off(self, trouble: str) -> None:
        self._courier.link_lost()
        if not self._trouble:
            log.warning("%s; trying again", trouble)
        self._trouble = trouble
        # The jitter spreads out the clients of a fleet that has just restarted.
        await asyncio.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
