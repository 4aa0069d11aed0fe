"""Carries bytes between one socket and one link of the enclave.

It sits on the event loop's readiness callbacks rather than on a transport. A transport copies
what a socket does not take, or from Python 3.12 keeps a view of it, and neither suits a buffer that
all links share. Here the enclave is drained only when the socket has room.
"""

import asyncio
import socket
from collections.abc import Callable

from pyteems import _core
from pyteems._host.sockets import reason
from pyteems._wire import FRAME

CHUNK_BYTES = 2**20
_MOST_CHUNKS = 4


class Hub:
    """What the links of one server share."""

    def __init__(self, enclave: _core.Enclave, plan: _core.Plan, threads: int) -> None:
        self.enclave = enclave
        self.loop = asyncio.get_running_loop()
        # More threads need more at a time to be worth waking.
        self.chunk_bytes = max(CHUNK_BYTES * min(threads, _MOST_CHUNKS), plan.max_frame_bytes)
        self.max_frame_bytes = plan.max_frame_bytes
        self.incoming = memoryview(bytearray(self.chunk_bytes + plan.max_frame_bytes))
        self.outgoing = memoryview(bytearray(self.chunk_bytes + plan.max_frame_bytes))
        self.holding: set[Link] = set()  # With input that the enclave has not taken.
        self.sending: set[Link] = set()  # With output that the kernel has not taken.
        self.events = 0
        self._failure: Exception | None = None
        self._condition: Callable[[], bool] | None = None
        self._waiter: asyncio.Future[None] = self.loop.create_future()

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        """Serves the links until the condition holds, or raises what has failed."""
        try:
            while not self._failure and not condition():
                self._condition, self._waiter = condition, self.loop.create_future()
                await self._waiter
        finally:
            self._condition = None
        if self._failure:
            raise self._failure

    def notice(self) -> None:
        """Follows every event on a link."""
        self.events += 1
        if self._condition and (self._failure or self._condition()):
            self._condition = None
            if not self._waiter.done():
                self._waiter.set_result(None)

    def fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self.notice()


class Link:
    """One connection. Its owner replaces `take` and `on_close` as it learns who is there."""

    def __init__(self, hub: Hub, connection: socket.socket, frame_limit_bytes: int) -> None:
        self.number = -1  # In the enclave, once it has one.
        self.take: Callable[[Link, memoryview], int] = Link.feed
        self.on_close: Callable[[Link, str], None] = lambda link, why: None
        self.socket = connection
        self.closed = False
        self.sent_bytes = 0
        self.frame_limit_bytes = frame_limit_bytes
        self.read_bytes = frame_limit_bytes
        self._hub = hub
        self._fd = connection.fileno()
        self._held = b""
        self._unsent = bytearray()
        self._reading = True
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        hub.loop.add_reader(self._fd, self._read)

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    def widen(self) -> None:
        """Lets a peer, or a link with many clients, send whole chunks."""
        self.frame_limit_bytes = self._hub.max_frame_bytes
        self.read_bytes = self._hub.chunk_bytes

    def feed(self, data: memoryview) -> int:
        return self._hub.enclave.feed(self.number, data)

    def offer_held(self) -> None:
        """Offers again what came too early."""
        self._offer(memoryview(self._held))

    def flush(self) -> None:
        """Sends what the enclave has for this link, now or as the socket takes it."""
        if self not in self._hub.sending:
            self._pump()

    def queue_due(self) -> None:
        """Drains all that is due even if the socket is full, as the next `work` would lose it."""
        while size := self._drain():
            self.send(self._hub.outgoing[:size])

    def send(self, data: bytes | memoryview) -> None:
        """Sends whole frames after those already drained."""
        if self.closed:
            return
        sent = 0 if self._unsent else self._send_some(data)
        if sent < len(data) and not self.closed:
            self._unsent += data[sent:]
            self._await_room()

    def close(self, why: str) -> None:
        if self.closed:
            return
        hub, self.closed = self._hub, True
        hub.loop.remove_reader(self._fd)
        hub.loop.remove_writer(self._fd)
        hub.holding.discard(self)
        hub.sending.discard(self)
        self.socket.close()
        self._held, self._unsent = b"", bytearray()
        self.on_close(self, why)
        hub.notice()

    def _read(self) -> None:
        hub, held = self._hub, len(self._held)
        try:
            size = self.socket.recv_into(hub.incoming[held:], self.read_bytes)
        except BlockingIOError:
            return
        except OSError as error:
            self.close(reason(error))
            return
        if not size:
            self.close("closed by the other end")
            return
        if held:
            hub.incoming[:held] = self._held
        self._offer(hub.incoming[: held + size])
        hub.notice()

    def _offer(self, data: memoryview) -> None:
        try:
            used = self.take(self, data)
        except _core.EnclaveError as error:
            self._refused(error)
            return
        if not self.closed and (self._held or used < len(data)):
            self._hold(bytes(data[used:]))

    def _hold(self, rest: bytes) -> None:
        hub, self._held = self._hub, rest
        if rest:
            hub.holding.add(self)
        else:
            hub.holding.discard(self)
        if len(rest) >= FRAME.size:
            *_, length = FRAME.unpack_from(rest)
            if FRAME.size + length > self.frame_limit_bytes:
                self.close(f"it sent a frame of {length} bytes")
                return
        # This much holds a whole frame, which came too early. The rest can wait in the kernel.
        reading = len(rest) < self.frame_limit_bytes
        if reading and not self._reading:
            hub.loop.add_reader(self._fd, self._read)
        elif self._reading and not reading:
            hub.loop.remove_reader(self._fd)
        self._reading = reading

    def _pump(self) -> bool:
        """Drains into the socket. Returns whether nothing is left."""
        hub = self._hub
        while size := self._drain():
            self.send(hub.outgoing[:size])
            # After a full chunk the others get a turn, and the next one will find room.
            if not self.closed and (self._unsent or size >= hub.chunk_bytes):
                self._await_room()
                return False
        return True

    def _await_room(self) -> None:
        if self not in self._hub.sending:
            self._hub.sending.add(self)
            self._hub.loop.add_writer(self._fd, self._write)

    def _write(self) -> None:
        hub = self._hub
        if self._unsent:
            sent = self._send_some(self._unsent)
            del self._unsent[:sent]
        elif self._pump() and not self.closed:
            hub.sending.discard(self)
            hub.loop.remove_writer(self._fd)
        hub.notice()

    def _drain(self) -> int:
        if self.closed:
            return 0
        try:
            return self._hub.enclave.drain(self.number, self._hub.outgoing)
        except _core.EnclaveError as error:
            self._refused(error)
            return 0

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

    def _refused(self, error: _core.EnclaveError) -> None:
        if not isinstance(error, _core.LinkError):
            self._hub.fail(error)
        self.close(str(error))
