"""Carries bytes between one socket and one link of the enclave.

An asyncio transport copies what a socket does not take, or from Python 3.12 keeps a view of it, and
neither suits a buffer that all links share. Here the enclave is drained when the socket has room.
"""

import select
import socket
from collections.abc import Callable

from pyteems import _core
from pyteems._formats.wire import FRAME
from pyteems._host.reactor import Reactor
from pyteems._host.sockets import reason

_HEADER_BYTES = FRAME.size


class Link:
    """One connection. Its owner sets the attributes below as it learns who is there."""

    def __init__(
        self, reactor: "Reactor[Link]", connection: socket.socket, frame_limit_bytes: int
    ) -> None:
        self.number = -1  # In the enclave, once it has one.
        # Gets the input in place of the enclave, and returns how much of it was used.
        self.intercept: Callable[[Link, memoryview], int] | None = None
        self.on_close: Callable[[Link, str], None] = lambda link, why: None
        self.frame_limit_bytes = frame_limit_bytes
        self.read_bytes = frame_limit_bytes

        self.socket = connection
        self.closed = False
        self.sent_bytes = self.received_bytes = 0
        self._reactor = reactor
        self._fd = connection.fileno()
        self._held = b""
        self._unsent = bytearray()
        self._reading, self._sending = True, False
        self._events: int | None = select.EPOLLIN  # None while the reactor does not watch it.
        self._sockets: _core.ClientSockets | None = None
        self._reads_itself = True
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reactor.links[self._fd] = self
        reactor.epoll.register(self._fd, select.EPOLLIN)

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    @property
    def held(self) -> bytes:
        return self._held

    def skip(self, size: int) -> None:
        """Drops held input that its owner has fed to the enclave, and offers the rest."""
        if self.closed:
            return
        self._keep(memoryview(self._held), size)
        if self._held:
            self.offer_held()

    def hand_over(self, sockets: _core.ClientSockets) -> None:
        """From now on this only queues what the socket does not take."""
        self._sockets = sockets
        sockets.add(self.number, self._fd)
        sockets.set_queueing(self.number, self._sending)
        if self._delays_input():
            return
        held, self._held, self._reading, self._reads_itself = self._held, b"", False, False
        self._reactor.holding.discard(self)
        self._update_interest()
        try:
            sockets.watch(self.number, held)
        except OSError as error:
            self.close(reason(error))

    def widen(self) -> None:
        """Lets a peer, or a link with many clients, send whole chunks."""
        self.frame_limit_bytes = self._reactor.max_frame_bytes
        self.read_bytes = self._reactor.chunk_bytes

    def offer_held(self) -> None:
        """Offers again what came too early."""
        self._offer(memoryview(self._held))

    def flush(self) -> None:
        """Sends what the enclave has for this link, now or as the socket takes it."""
        # After a full chunk the others get a turn, and the next one will find room.
        if not self._sending and self._send_chunk():
            self._set_sending(True)

    def queue_due(self) -> None:
        """Drains all that is due even if the socket is full, as the next `work` would lose it."""
        while self._send_chunk():
            pass

    def send(self, data: bytes | memoryview) -> None:
        """Sends whole frames after those already drained."""
        sent = 0 if self._unsent else self._send_some(data)
        if sent < len(data) and not self.closed:
            self._unsent += data[sent:]
            self._set_sending(True)

    def close(self, why: str) -> None:
        if self.closed:
            return
        reactor, self.closed = self._reactor, True
        if self._events is not None:
            reactor.epoll.unregister(self._fd)
        if self._sockets:
            self._sockets.remove(self.number)
        del reactor.links[self._fd]
        reactor.holding.discard(self)
        reactor.sending.discard(self)
        self.socket.close()
        self._held, self._unsent = b"", bytearray()
        self.on_close(self, why)
        reactor.notice()

    def read(self) -> None:
        """For the reactor, when the socket has input or has failed."""
        if not self._reading:
            self.close("reset by the other end")
            return
        buffer, held = self._reactor.incoming, len(self._held)
        try:
            size = self.socket.recv_into(buffer[held:] if held else buffer, self.read_bytes)
        except BlockingIOError:
            return
        except OSError as error:
            self.close(reason(error))
            return
        if not size:
            self.close("closed by the other end")
            return
        self.received_bytes += size
        if held:
            buffer[:held] = self._held
        self._offer(buffer[: held + size])

    def write(self) -> None:
        """For the reactor, when the socket has room."""
        if self._unsent:
            sent = self._send_some(self._unsent)
            del self._unsent[:sent]
        elif not self._send_chunk() and not self._unsent and not self.closed:
            self._set_sending(False)

    def _offer(self, data: memoryview) -> None:
        try:
            if self.intercept:
                used = self.intercept(self, data)
            else:
                used = self._reactor.enclave.feed(self.number, data)
        except _core.EnclaveError as error:
            self._refused(error)
            return
        if not self.closed and (used or len(data) != len(self._held)):
            self._keep(data, used)

    def _keep(self, data: memoryview, used: int) -> None:
        if used < len(data):
            self._hold(bytes(data[used:]))
        elif self._held:
            self._held = b""
            self._reactor.holding.remove(self)
        # The limit holds a whole frame, which came too early. More can wait in the kernel.
        reading = len(self._held) < self.frame_limit_bytes
        if reading != self._reading and not self.closed:
            self._reading = reading
            self._update_interest()

    def _hold(self, rest: bytes) -> None:
        self._held = rest
        self._reactor.holding.add(self)
        if len(rest) >= _HEADER_BYTES:
            length = FRAME.unpack_from(rest)[-1]
            if _HEADER_BYTES + length > self.frame_limit_bytes:
                self.close(f"it sent a frame of {length} bytes")

    def _send_chunk(self) -> bool:
        """Returns whether the enclave may have more. The buffer is a chunk and a frame long."""
        reactor = self._reactor
        try:
            size = reactor.enclave.drain(self.number, reactor.outgoing) if not self.closed else 0
        except _core.EnclaveError as error:
            self._refused(error)
            return False
        if size:
            self.send(reactor.outgoing[:size])
        return size > reactor.chunk_bytes and not self.closed

    def _send_some(self, data: bytes | bytearray | memoryview) -> int:
        try:
            sent = self.socket.send(data)
        except BlockingIOError:
            return 0
        except OSError as error:
            self.close(reason(error))
            return 0
        self.sent_bytes += sent
        return sent

    def _set_sending(self, sending: bool) -> None:
        if sending != self._sending:
            self._sending = sending
            self._reactor.sending ^= {self}
            if self._sockets:
                self._sockets.set_queueing(self.number, sending)
            self._update_interest()

    def _wants_input(self) -> bool:
        return self._reading

    def _delays_input(self) -> bool:
        return False

    def _update_interest(self) -> None:
        epoll = self._reactor.epoll
        events = select.EPOLLIN * self._wants_input() | select.EPOLLOUT * self._sending
        if events or self._reads_itself:
            (epoll.register if self._events is None else epoll.modify)(self._fd, events)
            self._events = events
        elif self._events is not None:
            epoll.unregister(self._fd)
            self._events = None

    def _refused(self, error: _core.EnclaveError) -> None:
        if not isinstance(error, _core.LinkError):
            self._reactor.fail(error)
        self.close(str(error))
