"""A proxy on loopback that records all that passes, and a launcher that routes a fleet by it."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pyteems._fleet.launcher import Connection
from pyteems._fleet.local import LocalLauncher
from pyteems._fleet.messages import READ_BYTES, Lines, Payloads, decode_line, encode_line, packets

LOOPBACK = "127.0.0.1"


@dataclass
class Recording:
    """One connection to a server."""

    server: str
    inward: bytearray = field(default_factory=bytearray)
    outward: bytearray = field(default_factory=bytearray)


class Proxy:
    """Records before it forwards, so all that was delivered is in `recordings`."""

    def __init__(self) -> None:
        self.recordings: list[Recording] = []
        self._sockets: list[socket.socket] = []

    def stand_before(self, server: str, port: int) -> int:
        """Returns a port that leads to the server's."""
        listener = socket.create_server((LOOPBACK, 0))
        self._sockets.append(listener)
        threading.Thread(target=self._accept, args=(listener, server, port), daemon=True).start()
        return int(listener.getsockname()[1])

    def close(self) -> None:
        """Ends all connections, and with them the threads."""
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self, listener: socket.socket, server: str, port: int) -> None:
        with suppress(OSError):
            while True:
                caller = listener.accept()[0]
                self._sockets.append(caller)
                callee = socket.create_connection((LOOPBACK, port))
                self._sockets.append(callee)
                record = Recording(server)
                self.recordings.append(record)
                for ends in (caller, callee, record.inward), (callee, caller, record.outward):
                    threading.Thread(target=_forward, args=ends, daemon=True).start()


def _forward(source: socket.socket, target: socket.socket, record: bytearray) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(READ_BYTES):
            record += data
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class ProxiedLauncher:
    """Local servers, each of which the controller believes to listen at the proxy."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy

    @contextmanager
    def launch(self, log_dir: Path) -> Iterator[Sequence[Connection]]:
        with LocalLauncher().launch(log_dir) as connections:
            yield [_Redirecting(connection, self._proxy) for connection in connections]


class _Redirecting:
    def __init__(self, connection: Connection, proxy: Proxy) -> None:
        self.host = connection.host
        self._connection, self._proxy = connection, proxy
        self._payloads, self._lines = Payloads(), Lines()

    def send(self, data: bytes) -> None:
        self._connection.send(data)

    def close_input(self) -> None:
        self._connection.close_input()

    def why_ended(self) -> str:
        return self._connection.why_ended()

    def receive(self) -> bytes:
        while data := self._connection.receive():
            if lines := self._lines.feed(self._payloads.feed(data)):
                return b"".join(packets(b"".join(map(self._redirect, lines))))
        return b""

    def _redirect(self, line: bytes) -> bytes:
        if line.startswith(b"server-"):
            server, message = decode_line(line)
            if message["kind"] == "listening":
                port = self._proxy.stand_before(server, message["address"][1])
                return encode_line(server, **{**message, "address": [LOOPBACK, port]})
        return line + b"\n"
