"""All that the network can see of a client. Nothing here depends on content or waits for it."""

import asyncio
import logging
import random
from collections.abc import Callable

from pyteems._client.connection import connect
from pyteems._client.continuity import Claim
from pyteems._client.refusals import BrokenLinkError, OldFleetError, UnreachableError
from pyteems._client.session import Credentials, Joined, Mailbox
from pyteems._client.session_handler import SessionHandler
from pyteems._errors import TeemsError
from pyteems._formats.manifest import Manifest

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0
_IF_MOVED = "if the fleet has moved, pass its new manifest with `sync --manifest FILE`"

log = logging.getLogger("pyteems.client")


class Link:
    """Keeps a session handler connected to its home server."""

    def __init__(
        self, manifest: Manifest, credentials: Credentials, handler: SessionHandler, proxy: str = ""
    ) -> None:
        self._proxy = proxy
        self._manifest = manifest
        self._credentials = credentials
        self._handler = handler
        self._trouble = ""
        self._pause = _FIRST_PAUSE_SECONDS

    async def run(self, timeout: float | None) -> None:
        """Until the handler's epochs are over, or none has ended for `timeout` seconds."""
        try:
            async with asyncio.timeout(timeout) as deadline:

                def extend() -> None:
                    if timeout is not None:
                        deadline.reschedule(asyncio.get_running_loop().time() + timeout)

                while self._handler.epochs_left != 0:
                    try:
                        await self._attend(extend)
                    except UnreachableError as error:
                        await self._back_off(f"{error} ({_IF_MOVED})")
                    except BrokenLinkError as error:
                        await self._back_off(str(error))
        except TimeoutError:
            cause = self._trouble or "the fleet has stalled, or its epochs are longer than that"
            raise TeemsError(f"no epoch ended in {timeout:g} seconds: {cause}") from None
        finally:
            self._handler.link_lost()

    async def _attend(self, on_epoch: Callable[[], None]) -> None:
        try:
            await self._hold_session(self._handler.claim(), on_epoch)
        except OldFleetError:
            self._handler.allow_version_1()
            await self._hold_session(None, on_epoch)

    async def _hold_session(self, claim: Claim | None, on_epoch: Callable[[], None]) -> None:
        manifest, who, pace = self._manifest, self._credentials, self._handler.pace
        home_server = who.client % manifest.params.servers
        async with connect(manifest, home_server, who, claim, pace, self._proxy) as connection:
            while self._handler.epochs_left != 0:
                event = await connection.next_event()
                if isinstance(event, Joined):
                    connection.send_table(self._handler.table(event))
                self._handler.handle(event, connection.send_bundle)
                if isinstance(event, Mailbox):
                    on_epoch()
                    if self._trouble:
                        log.warning("connected again")
                    self._trouble, self._pause = "", _FIRST_PAUSE_SECONDS

    async def _back_off(self, trouble: str) -> None:
        self._handler.link_lost()
        if not self._trouble:
            log.warning("%s; trying again", trouble)
        self._trouble = trouble
        # The jitter spreads out the clients of a fleet that has just restarted.
        await asyncio.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
