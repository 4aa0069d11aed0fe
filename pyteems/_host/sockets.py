"""Listening, dialling and socket options."""

import asyncio
import errno
import functools
import os
import socket
from collections.abc import Sequence
from typing import Any

from pyteems._errors import TeemsError

Address = Sequence[Any]  # A host and a port.

_BACKLOG = 4096
_WIDE_BUFFER_BYTES = 4 * 2**20


def listen(address: str, ports: range | None = None) -> socket.socket:
    """Listens on this address alone, at the first free port of the range or else at any."""
    try:
        family = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM)[0][0]
        for port in ports or [0]:
            try:
                return socket.create_server((address, port), family=family, backlog=_BACKLOG)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
    except (OSError, UnicodeError) as error:
        raise TeemsError(
            f"cannot listen on {address}: {reason(error)}; give an address of that host"
        ) from None
    which = f"every port from {ports[0]} to {ports[-1]}" if ports else "every port"
    raise TeemsError(f"{which} on {address} is in use; free one or give other ports")


async def dial(address: Address) -> socket.socket:
    """Connects, or raises OSError."""
    host, port = address
    family, *_, target = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    connection = socket.socket(family)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, target)
    except BaseException:
        connection.close()
        raise
    return connection


@functools.cache
def wide_buffer_bytes() -> int | None:
    """The buffer size for bulk links, or None where the system's own tuning reaches higher.

    Asking for a size turns that tuning off, even if `rmem_max` then cuts the size down.
    """
    with socket.socket() as trial:
        set_buffers(trial, _WIDE_BUFFER_BYTES)
        options = (socket.SO_RCVBUF, socket.SO_SNDBUF)
        granted = min(trial.getsockopt(socket.SOL_SOCKET, option) for option in options)
    return _WIDE_BUFFER_BYTES if granted >= _WIDE_BUFFER_BYTES else None


def set_buffers(connection: socket.socket, size_bytes: int | None) -> None:
    if size_bytes is not None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size_bytes)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size_bytes)


def fail_when_silent(connection: socket.socket, dead_seconds: int) -> None:
    """Has the kernel fail a connection, idle or not, that takes nothing for this long."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        (socket.TCP_KEEPIDLE, max(dead_seconds // 2, 1)),
        (socket.TCP_KEEPINTVL, max(dead_seconds // 10, 1)),
        (socket.TCP_USER_TIMEOUT, dead_seconds * 1000),
    ):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


def reason(error: Exception) -> str:
    """The system's words for an error, without what Python adds."""
    if isinstance(error, socket.gaierror):
        return str(error.strerror)
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or "no answer"
