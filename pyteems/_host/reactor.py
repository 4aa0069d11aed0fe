"""What the links of one server share: the enclave, two buffers, and one poll for all sockets."""

import asyncio
import select
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from pyteems import _core

CHUNK_BYTES = 2**20
_MOST_CHUNKS = 4


class Handler(Protocol):
    """What the reactor needs of a link."""

    closed: bool

    def read(self) -> None: ...
    def write(self) -> None: ...
    def close(self, why: str) -> None: ...


_Link = TypeVar("_Link", bound=Handler)


class Reactor(Generic[_Link]):
    """The event loop watches this one epoll, so its overhead is paid once for many frames."""

    def __init__(self, enclave: _core.Enclave, plan: _core.Plan, threads: int) -> None:
        self.enclave = enclave
        self.loop = asyncio.get_running_loop()
        # More threads need more at a time to be worth waking.
        self.chunk_bytes = max(CHUNK_BYTES * min(threads, _MOST_CHUNKS), plan.max_frame_bytes)
        self.max_frame_bytes = plan.max_frame_bytes
        self.incoming = memoryview(bytearray(self.chunk_bytes + plan.max_frame_bytes))
        self.outgoing = memoryview(bytearray(self.chunk_bytes + plan.max_frame_bytes))
        self.epoll = select.epoll()
        self.links: dict[int, _Link] = {}  # By file descriptor.
        self.holding: set[_Link] = set()  # With input that the enclave has not taken.
        self.sending: set[_Link] = set()  # With output that the kernel has not taken.
        self.events = 0
        self._failure: Exception | None = None
        self._condition: Callable[[], bool] | None = None
        self._waiter: asyncio.Future[None] = self.loop.create_future()
        self.loop.add_reader(self.epoll, self._serve)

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
        """Wakes the waiter if what has happened on the links is what it waits for."""
        self.events += 1
        if self._condition and (self._failure or self._condition()):
            self._condition = None
            if not self._waiter.done():
                self._waiter.set_result(None)

    def fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self.notice()

    def close(self) -> None:
        for link in list(self.links.values()):
            link.close("the server is stopping")
        if not self.epoll.closed:
            self.loop.remove_reader(self.epoll)
            self.epoll.close()

    def _serve(self) -> None:
        for fd, events in self.epoll.poll(0):
            # Serving one link can close another.
            if link := self.links.get(fd):
                if events != select.EPOLLOUT:
                    link.read()
                if events & select.EPOLLOUT and not link.closed:
                    link.write()
        self.notice()
