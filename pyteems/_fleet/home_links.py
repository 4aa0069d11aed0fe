"""The simulated clients' connections to one home server."""

import socket
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._formats.params import Params, clients_on, plan_of
from pyteems._host.errors import LinkLostError
from pyteems._host.reactor import CHUNK_BYTES
from pyteems._host.sockets import reason, set_buffers, wide_buffer_bytes

_JOINING_AT_ONCE = 128  # Well within what a server lets wait.
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)  # Or each session would hold its port for a minute.


def link_ranges(params: Params, home: int, link_clients: int) -> list[tuple[int, int]]:
    """The first id and the number of clients of each link."""
    clients = clients_on(params, home)
    return [
        (home + first * params.servers, min(link_clients, clients - first))
        for first in range(0, clients, link_clients)
    ]


@dataclass(eq=False, slots=True)
class _Link:
    first: int
    clients: int
    mailboxes: bytearray
    arrived_seconds: float = 0


class HomeLinks:
    """Its methods block, so they run on other threads, one at a time."""

    def __init__(
        self,
        swarm: _core.Swarm,
        params: Params,
        address: tuple[str, int],
        ranges: Sequence[tuple[int, int]],
    ) -> None:
        plan = plan_of(params)
        self.server = ranges[0][0]
        self.moved_bytes = 0  # Up and down, since the last upload began.
        self._swarm, self._address = swarm, address
        self._scratch_bytes = CHUNK_BYTES + plan.max_frame_bytes
        self._links = [
            _Link(first, count, bytearray(plan.mailbox_stream_bytes(count)))
            for first, count in ranges
        ]
        self._online: dict[_Link, socket.socket] = {}
        self._origin = 0.0

    @property
    def online_clients(self) -> int:
        return sum(link.clients for link in self._online)

    def enrol(self) -> None:
        self._join(self._links)

    def upload(self, origin: float) -> None:
        """`origin` is when the experiment's time was 0, by this host's `time.monotonic`."""
        self._origin, self.moved_bytes = origin, 0
        scratch = memoryview(bytearray(self._scratch_bytes))
        with self._errors():
            for link in self._online:
                self._send(link, scratch)

    def download(self) -> None:
        """Only copies the mailboxes, to leave the cores to the servers while they are timed."""
        with self._errors():
            for link in self._online:
                rest = memoryview(link.mailboxes)
                while rest:
                    rest = rest[self._receive(link, rest, socket.MSG_WAITALL) :]
                link.arrived_seconds = time.monotonic() - self._origin

    def check(self) -> None:
        for link in self._online:
            used = self._swarm.feed(link.first, link.mailboxes, link.arrived_seconds)
            if used != len(link.mailboxes) or not self._swarm.finished(link.first):
                raise TeemsError(f"server {self.server} sent something other than its mailboxes")

    def follow_sessions(self) -> None:
        """Leaves connected exactly those who are online in the next epoch."""
        wanted = [link for link in self._links if self._swarm.is_online_next(link.first)]
        for link in self._online.keys() - wanted:
            leaving = self._online.pop(link)
            leaving.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            leaving.close()
        self._reconnect(wanted)

    def fetch_stored_mail(self) -> None:
        self._reconnect(self._links)

    def _reconnect(self, wanted: list[_Link]) -> None:
        returning = [link for link in wanted if link not in self._online]
        for link in returning:
            self._swarm.reconnect(link.first)
        self._join(returning)

    def _join(self, links: list[_Link]) -> None:
        """Several at a time, so that their round trips overlap."""
        scratch = memoryview(bytearray(self._scratch_bytes))
        with self._errors():
            for start in range(0, len(links), _JOINING_AT_ONCE):
                unread = {link: bytearray() for link in links[start : start + _JOINING_AT_ONCE]}
                for link in unread:
                    self._connect(link)
                while unread:
                    for link in unread:
                        self._send(link, scratch)
                    for link, data in list(unread.items()):
                        data += scratch[: self._receive(link, scratch, 0)]
                        seconds = time.monotonic() - self._origin
                        del data[: self._swarm.feed(link.first, data, seconds)]
                        if self._swarm.joined(link.first):
                            del unread[link]

    def _connect(self, link: _Link) -> None:
        connection = self._online[link] = socket.create_connection(self._address)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if link.clients > 1:
            set_buffers(connection, wide_buffer_bytes())

    def _send(self, link: _Link, scratch: memoryview) -> None:
        while size := self._swarm.drain(link.first, scratch):
            self._online[link].sendall(scratch[:size])
            self.moved_bytes += size

    def _receive(self, link: _Link, into: memoryview, flags: int) -> int:
        if size := self._online[link].recv_into(into, 0, flags):
            self.moved_bytes += size
            return size
        raise ConnectionError("closed by the other end")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LinkLostError(f"lost its link to server {self.server}: {reason(error)}") from None
