"""A session on a socket."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator

from pyteems._client.session import BrokenLinkError, Credentials, Event, Session
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest

_CONNECT_SECONDS = 10
_KEEPALIVE_SECONDS = 30
_READ_BYTES = 1 << 16


class Connection:
    def __init__(
        self, session: Session, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._session = session
        self._reader = reader
        self._writer = writer

    async def next_event(self) -> Event:
        while (event := self._session.next_event()) is None:
            self._flush()
            try:
                await self._writer.drain()
                data = await self._reader.read(_READ_BYTES)
            except OSError as error:
                raise BrokenLinkError(f"lost the connection: {_reason(error)}") from None
            if not data:
                raise BrokenLinkError("the server closed the connection")
            self._session.receive(data)
        return event

    def send_bundle(self, saved: int, body: bytes) -> None:
        self._session.send_bundle(saved, body)
        self._flush()

    def _flush(self) -> None:
        if output := self._session.take_output():
            self._writer.write(output)


@contextlib.asynccontextmanager
async def connect(
    manifest: Manifest, home_server: int, who: Invitation | Credentials
) -> AsyncIterator[Connection]:
    """Every failure of the network, now or later, is a BrokenLinkError."""
    server = manifest.servers[home_server]
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(server.host, server.port)
    except (OSError, UnicodeError) as error:
        where = f"server {home_server} at {server.host}:{server.port}"
        raise BrokenLinkError(f"cannot reach {where}: {_reason(error)}") from None
    try:
        # The manifest does not say how long an epoch is, so only TCP can tell a dead link.
        with contextlib.suppress(OSError):
            link = writer.get_extra_info("socket")
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_SECONDS // 6)
        yield Connection(Session(manifest.params, manifest.digest, server.key, who), reader, writer)
    finally:
        writer.transport.abort()


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return str(error) or "no answer"
