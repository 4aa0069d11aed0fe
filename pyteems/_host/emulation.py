"""Links with a delay and a limited rate, which need no privileges.

Bytes cross the real socket, and the receiver holds them until they are due. Their time counts from
the kernel's stamp of their arrival, so they also travel while the enclave computes.
"""

import heapq
import itertools
import select
import socket
import struct
import time
from asyncio import Handle
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pyteems._formats.network import Network
from pyteems._host.link import Link
from pyteems._host.reactor import Reactor
from pyteems._host.sockets import reason

_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("ll")
_LOOP_LATENESS_SECONDS = 0.002  # The event loop rounds its timeouts up to milliseconds, twice.
_READ_AHEAD_SECONDS = 0.02  # Of a limited link's time. More waits in the kernel.
_LEAST_READ_BYTES = 2**14
_FASTEST_BYTES_A_SECOND = 2**32  # That one server reads.


def held_bytes(network: Network) -> int:
    """About the most that one server holds back, if its peers or clients send that much."""
    rate = min(network.link_gbps * 1e9 / 8 or _FASTEST_BYTES_A_SECOND, _FASTEST_BYTES_A_SECOND)
    from_peers = rate * (network.rtt_ms / 2000 + 2 * _READ_AHEAD_SECONDS)
    return int(max(from_peers, _FASTEST_BYTES_A_SECOND * network.client_rtt_ms / 1000))


@dataclass
class _Path:
    """What several links share on their way into a server."""

    delay_seconds: float
    bytes_a_second: float = 0  # 0 for no limit.
    busy_until: float = 0

    def carry(self, size: int, arrived: float) -> float:
        """Returns when the last byte has been put on the path."""
        if not self.bytes_a_second:
            return arrived
        self.busy_until = max(self.busy_until, arrived) + size / self.bytes_a_second
        return self.busy_until

    def read_bytes(self, most: int) -> int:
        share = max(int(self.bytes_a_second * _READ_AHEAD_SECONDS / 4), _LEAST_READ_BYTES)
        return min(share, most) if self.bytes_a_second else most


class Emulator:
    """Makes one server's links, and keeps their time."""

    def __init__(self, reactor: Reactor[Link], network: Network, servers: int) -> None:
        self._reactor, self._servers = reactor, servers
        self._from_peers = _Path(network.rtt_ms / 2000, network.link_gbps * 1e9 / 8)
        # Clients hear only from servers, so all of the round trip can lie on the way up.
        self._from_clients = _Path(network.client_rtt_ms / 1000)
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._serials = itertools.count()
        self._timer: Handle | None = None

    def link(self, connection: socket.socket, frame_limit_bytes: int) -> Link:
        return _EmulatedLink(self, self._reactor, connection, frame_limit_bytes)

    def path_of(self, link: Link) -> _Path | None:
        """None for a stranger, and where nothing is added."""
        path = self._from_peers if link.number < self._servers else self._from_clients
        return path if not link.intercept and (path.delay_seconds or path.bytes_a_second) else None

    def call_at(self, when: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._due, (when, next(self._serials), action))
        if self._due[0][2] is action:
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        early = self._due[0][0] - _LOOP_LATENESS_SECONDS
        self._timer = self._reactor.loop.call_at(early, self._run_due)

    def _run_due(self) -> None:
        if self._reactor.epoll.closed:
            return
        # This waits to the microsecond, and ends as soon as a socket needs serving.
        select.select([self._reactor.epoll], [], [], max(self._due[0][0] - time.monotonic(), 0))
        now = time.monotonic()
        while self._due and self._due[0][0] <= now:
            heapq.heappop(self._due)[2]()
        self._reactor.notice()
        if self._due:
            self._set_timer()


class _EmulatedLink(Link):
    def __init__(
        self,
        emulator: Emulator,
        reactor: Reactor[Link],
        connection: socket.socket,
        frame_limit_bytes: int,
    ) -> None:
        super().__init__(reactor, connection, frame_limit_bytes)
        connection.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._emulator = emulator
        self._arrived: deque[bytes] = deque()  # Due, and not yet offered. The end is empty.
        self._last_due = 0.0
        self._paused = False

    def read(self) -> None:
        path = self._emulator.path_of(self)
        if not path:
            super().read()
            return
        if not self._wants_input():
            self.close("reset by the other end")
            return
        try:
            data, stamps, *_ = self.socket.recvmsg(
                path.read_bytes(self.read_bytes), socket.CMSG_SPACE(_TIMESPEC.size)
            )
        except BlockingIOError:
            return
        except OSError as error:
            self.close(reason(error))
            return
        now = time.monotonic()
        carried = path.carry(len(data), now - (_age_seconds(stamps[0][2]) if stamps else 0))
        self._last_due = max(self._last_due, carried + path.delay_seconds)
        self._emulator.call_at(self._last_due, partial(self._arrive, data))
        if not data:
            self._set_paused(True)
        elif carried - _READ_AHEAD_SECONDS > now:
            self._set_paused(True)
            self._emulator.call_at(carried - _READ_AHEAD_SECONDS, partial(self._set_paused, False))

    def offer_held(self) -> None:
        super().offer_held()
        self._offer_arrived()

    def _delays_input(self) -> bool:
        return self._emulator.path_of(self) is not None

    def _wants_input(self) -> bool:
        return self._reading and not self._paused

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        if not self.closed:
            self._update_interest()

    def _arrive(self, data: bytes) -> None:
        self._arrived.append(data)
        self._offer_arrived()

    def _offer_arrived(self) -> None:
        while self._arrived and self._reading and not self.closed:
            if data := self._arrived.popleft():
                self.received_bytes += len(data)
                self._offer(memoryview(self._held + data))
            else:
                self.close("closed by the other end")


def _age_seconds(stamp: bytes) -> float:
    seconds, nanoseconds = _TIMESPEC.unpack(stamp)
    return max(float(time.time_ns() - seconds * 10**9 - nanoseconds) / 1e9, 0)
