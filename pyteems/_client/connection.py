"""A session on a socket."""

import asyncio
import contextlib
import os
import socket
import sys
import time
from collections.abc import AsyncIterator

from pyteems._client.continuity import Claim
from pyteems._client.pace import Pace
from pyteems._client.proxy import open_connection
from pyteems._client.refusals import BrokenLinkError, UnreachableError
from pyteems._client.session import Credentials, Delivery, Event, Joined, Mailbox, Session
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest

OLD_FLEET_WARNING = (
    "the fleet runs an old release, with version 1 of the protocol: a rollback can pass "
    "unnoticed, and whoever seizes this home can open recorded traffic"
)
_CONNECT_SECONDS = 10
_KEEPALIVE_SECONDS = 5
_UNACKNOWLEDGED_MS = 8000
_READ_BYTES = 1 << 16


class Connection:
    def __init__(
        self,
        session: Session,
        pace: Pace,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._session = session
        self._pace = pace
        self._reader = reader
        self._writer = writer
        pace.begin_link()

    async def next_event(self) -> Event:
        while (event := self._session.next_event()) is None:
            is_asking, started = self._flush(), time.monotonic()
            self._session.receive(await self._read())
            if is_asking:
                self._pace.round_trip(time.monotonic() - started)
        if isinstance(event, Joined):
            self._pace.joined(event.epoch, may_lead=event.version > 1)
        elif isinstance(event, Mailbox):
            self._pace.mailbox(event.delivery.epoch, event.included, time.monotonic())
        if delay := self._pace.delay_of(not isinstance(event, Delivery), time.monotonic()):
            await asyncio.sleep(delay)
        return event

    def send_table(self, table: bytes) -> None:
        """It leaves with the first bundle."""
        self._session.send_table(table)

    def send_bundle(self, saved: int, body: bytes) -> None:
        self._session.send_bundle(saved, body, self._pace.lead)
        self._flush()

    def _flush(self) -> bool:
        if output := self._session.take_output():
            self._writer.write(output)
        return bool(output)

    async def _read(self) -> bytes:
        patience = self._pace.patience
        try:
            async with asyncio.timeout(patience) as watchdog:
                await self._writer.drain()
                data = await self._reader.read(_READ_BYTES)
        except OSError as error:
            if not watchdog.expired():
                raise BrokenLinkError(f"lost the connection: {_reason(error)}") from None
            self._pace.timed_out()
            raise BrokenLinkError(
                f"the server has been silent for {patience:.0f} seconds: the link is dead, or "
                "the fleet has stalled"
            ) from None
        if not data:
            raise BrokenLinkError("the server closed the connection")
        return data


@contextlib.asynccontextmanager
async def connect(
    manifest: Manifest,
    home_server: int,
    who: Invitation | Credentials,
    claim: Claim | None,
    pace: Pace,
    proxy: str = "",
) -> AsyncIterator[Connection]:
    """Every failure of the network, now or later, is a BrokenLinkError."""
    server = manifest.servers[home_server]
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            reader, writer = await open_connection(proxy, server.host, server.port)
    except (OSError, UnicodeError) as error:
        where = f"server {home_server} at {server.host}:{server.port}"
        raise UnreachableError(f"cannot reach {where}: {_reason(error)}") from None
    try:
        # With long epochs TCP finds a dead link well before a mailbox is overdue.
        with contextlib.suppress(OSError):
            link = writer.get_extra_info("socket")
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if sys.platform == "linux":  # Elsewhere `Pace.patience` alone finds it.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
        session = Session(manifest.params, manifest.digest, server.key, who, claim, pace.stride)
        yield Connection(session, pace, reader, writer)
    finally:
        writer.transport.abort()


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return str(error) or "no answer"
