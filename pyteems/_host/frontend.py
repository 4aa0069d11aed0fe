"""The server's port, to which anyone can connect. It bounds what they can make it hold."""

import resource
import socket
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pyteems import _core
from pyteems._formats.wire import FRAME, VERSION, Kind
from pyteems._host.link import Link
from pyteems._host.reactor import Reactor
from pyteems._host.single_clients import SingleClients
from pyteems._host.sockets import fail_when_silent, set_buffers, wide_buffer_bytes

MOST_LINKS = 2**16  # Of attached clients, that an enclave has room for.
_HANDSHAKE_BYTES = 48
_HANDSHAKE_FRAME_BYTES = FRAME.size + _HANDSHAKE_BYTES
_PENDING_FRAME_BYTES = 256  # Holds a handshake or a request.
_CLIENT_BUFFER_BYTES = 2**16
_RESERVED_FILES = 32
# Even a full server lets clients replace their links, and tells others why not.
_LEAST_PENDING = 16
_ACCEPTS_AT_ONCE = 64
_TICK_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    """A connection is pending until it is a peer or an attached client."""

    pending: int = 1024
    join_seconds: float = 10  # For which a connection may be pending.
    grace_seconds: float = 0.5  # Before a pending one can lose its place to a newer one.
    sending_seconds: float = 30  # For a client to take any of what waits for it.
    behind_bytes: int = 2**18  # Of mailboxes queued for a client since it last caught up.
    bulk_buffer_bytes: int | None = None  # Socket buffers of peers and links with many clients.
    dead_seconds: int = 30  # Of silence from a client's kernel, where TCP would wait 15 minutes.

    def widen(self, link: Link) -> None:
        link.widen()
        set_buffers(link.socket, self.bulk_buffer_bytes or wide_buffer_bytes())


def files_needed(servers: int, clients: int) -> int:
    """The limit on open files under which a server can keep this many clients online."""
    return _RESERVED_FILES + _LEAST_PENDING + servers + clients


def most_clients(servers: int) -> int:
    """How many this process can keep online."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(max(files - files_needed(servers, 0), 1), MOST_LINKS)


class _Pending(NamedTuple):
    origin: str
    since: float


@dataclass
class _Client:
    first: int
    count: int
    behind_bytes: int = 0
    last_sent_bytes: int = 0
    stuck_seconds: float = 0


class Frontend:
    """Accepts connections, keeps the clients, and offers those that claim to be peers."""

    def __init__(
        self,
        reactor: Reactor[Link],
        plan: _core.Plan,
        servers: int,
        listener: socket.socket,
        limits: Limits,
        offer_peer: Callable[[Link, int, memoryview], bool],
        new_link: Callable[[socket.socket, int], Link],
    ) -> None:
        # Called with a link, its first id and its count, once the reply to its request is sent.
        self.on_attached: Callable[[Link, int, int], None] = lambda link, first, count: None
        self.clients: dict[Link, _Client] = {}
        self.pending: dict[Link, _Pending] = {}
        self._reactor, self._plan, self._limits = reactor, plan, limits
        self._listener, self._offer_peer, self._new_link = listener, offer_peer, new_link
        self._singles = SingleClients(reactor, plan)
        self._groups: set[Link] = set()  # The links with several clients.
        self._shaking: dict[Link, None] = {}  # With a handshake that waits for the others.
        self._joined: list[Link] = []  # With one client, and not yet among the singles.
        self._by_origin: dict[str, dict[Link, None]] = defaultdict(dict)  # Oldest first.
        self._by_first: dict[int, Link] = {}
        self._unused_numbers = iter(range(servers, servers + plan.client_links))
        self._free_numbers: list[int] = []
        self._most_clients = most_clients(servers)
        self.turned_away = 0
        # Counts ticks, so that the time that the server spends computing is held against no one.
        self._clock = 0.0
        self._accepting = False
        listener.setblocking(False)
        self._tick()

    def offer_held(self) -> None:
        """When the ingest opens, offers what came before it."""
        for link in list(self._reactor.holding):
            if not link.closed:
                link.offer_held()
        self._shake_hands()
        self._hand_over()
        self._singles.offer_held()

    def catch_up(self) -> None:
        """Feeds the handshakes and bundles that have been left to gather."""
        self._shake_hands()
        self._hand_over()
        self._singles.catch_up()

    def release(self) -> None:
        """Starts sending every attached link's mailboxes."""
        self._hand_over()
        for link in list(self._groups):
            link.flush()
        for link, rest in self._singles.send_mailboxes():
            client = self.clients[link]
            client.behind_bytes = client.behind_bytes + len(rest) if link.unsent_bytes else 0
            link.send(rest)
            if client.behind_bytes > max(self._limits.behind_bytes, 4 * self._plan.mailbox_bytes):
                link.close("it reads too slowly")

    def released(self) -> bool:
        """Whether the kernel has all mailboxes, but those queued for single slow clients."""
        return self._groups.isdisjoint(self._reactor.sending)

    def close_client(self, client: int, why: str) -> None:
        if link := self._by_first.get(client):
            link.close(why)

    def close(self) -> None:
        """Accepts no more. The listener stays open for its owner."""
        self._timer.cancel()
        self._singles.close()
        self._set_accepting(False)

    def _set_accepting(self, accepting: bool) -> None:
        if accepting and not self._accepting:
            self._reactor.loop.add_reader(self._listener, self._accept)
        elif self._accepting and not accepting:
            self._reactor.loop.remove_reader(self._listener)
        self._accepting = accepting

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_AT_ONCE):
            victim = None
            if self._full() and not (victim := self._victim(self._limits.grace_seconds)):
                self._set_accepting(False)  # Until the next tick. The kernel's queue holds them.
                return
            try:
                connection, (origin, *_) = self._listener.accept()
            except BlockingIOError:
                return
            except OSError:
                self._set_accepting(False)
                return
            if victim:
                victim.close("a newer connection took its place")
            link = self._new_link(connection, _PENDING_FRAME_BYTES)
            link.intercept, link.on_close = self._take_first, self._forget
            self.pending[link] = _Pending(origin, self._clock)
            self._by_origin[origin][link] = None

    def _full(self) -> bool:
        room = _LEAST_PENDING + max(self._most_clients - len(self.clients), 0)
        return len(self.pending) >= min(self._limits.pending, room)

    def _victim(self, older_than: float) -> Link | None:
        """The oldest pending link of the address with the most, so a flood displaces itself."""
        oldest = next(iter(max(self._by_origin.values(), key=len, default=())), None)
        if oldest and self._clock - self.pending[oldest].since >= older_than:
            return oldest
        return None

    def _take_first(self, link: Link, data: memoryview) -> int:
        if len(data) < FRAME.size:
            return 0
        version, kind, server, length = FRAME.unpack_from(data)
        is_handshake = kind in (Kind.handshake, Kind.peer_handshake)
        if version != VERSION or not is_handshake or length != _HANDSHAKE_BYTES:
            link.close("it sent no handshake")
            return 0
        size = _HANDSHAKE_FRAME_BYTES
        if len(data) < size:
            return 0
        if kind == Kind.peer_handshake:
            if self._offer_peer(link, server, data[:size]):
                self._end_pending(link)
            else:
                link.close("it is not a peer that is awaited")
            return size
        if (number := self._take_number()) is None:
            link.close("the server is full")
            return 0
        link.number, link.intercept = number, self._take_handshake
        self._reactor.enclave.connect(number)
        return self._take_handshake(link, data)

    def _take_handshake(self, link: Link, data: memoryview) -> int:
        """Leaves it held, so that the enclave's threads can share all that came together."""
        if not self._shaking:
            self._reactor.loop.call_soon(self._shake_hands)
        self._shaking[link] = None
        return 0

    def _shake_hands(self) -> None:
        links = [link for link in self._shaking if not link.closed]
        self._shaking.clear()
        inputs = [(link.number, link.held[:_HANDSHAKE_FRAME_BYTES]) for link in links]
        try:
            results = self._reactor.enclave.feed_many(inputs) if links else []
        except _core.EnclaveError as error:
            self._reactor.fail(error)
            return
        for link, (used, fault) in zip(links, results, strict=True):
            if fault:
                link.close(fault)
            elif used and not link.closed:
                link.intercept = self._take_request
                link.flush()
                link.skip(used)

    def _take_number(self) -> int | None:
        if not self._free_numbers:
            if (unused := next(self._unused_numbers, None)) is not None:
                return unused
            half_open = (
                [link for link in links if link.number >= 0] for links in self._by_origin.values()
            )
            if not (most := max(half_open, key=len)):
                return None
            most[0].close("a newer connection took its place")
        return self._free_numbers.pop()

    def _take_request(self, link: Link, data: memoryview) -> int:
        used = self._reactor.enclave.feed(link.number, data)
        if not used:
            return 0
        first, count = self._reactor.enclave.attached(link.number)
        if count == 1 and first not in self._by_first and len(self.clients) >= self._most_clients:
            self.turned_away += 1
            link.send(FRAME.pack(VERSION, Kind.full, 0, 0))
            link.close("the server has no room for another client")
            return used
        if count:
            self._attach(link, first, count)
        if count == 1:
            link.queue_due()
        else:
            link.flush()
        if count and not link.closed:
            self.on_attached(link, first, count)
        return used

    def _attach(self, link: Link, first: int, count: int) -> None:
        self._end_pending(link)
        if older := self._by_first.get(first):
            older.close("a newer link of its client replaced it")
        self.clients[link], self._by_first[first] = _Client(first, count), link
        link.intercept = None
        if count > 1:
            self._limits.widen(link)
            self._groups.add(link)
        else:
            link.frame_limit_bytes = link.read_bytes = self._plan.max_client_frame_bytes
            set_buffers(link.socket, _CLIENT_BUFFER_BYTES)
            fail_when_silent(link.socket, self._limits.dead_seconds)
            # The link has yet to settle the input that it is offering.
            if not self._joined:
                self._reactor.loop.call_soon(self._hand_over)
            self._joined.append(link)

    def _hand_over(self) -> None:
        joined, self._joined = self._joined, []
        for link in joined:
            if not link.closed:
                self._singles.add(link)

    def _end_pending(self, link: Link) -> None:
        if pending := self.pending.pop(link, None):
            del self._by_origin[pending.origin][link]
            if not self._by_origin[pending.origin]:
                del self._by_origin[pending.origin]

    def _forget(self, link: Link, why: str) -> None:
        self._end_pending(link)
        if client := self.clients.pop(link, None):
            del self._by_first[client.first]
            self._groups.discard(link)
            self._singles.forget(link)
        if link.number >= 0:
            self._reactor.enclave.disconnect(link.number)
            self._free_numbers.append(link.number)

    def _tick(self) -> None:
        self._timer = self._reactor.loop.call_later(_TICK_SECONDS, self._tick)
        self._clock += _TICK_SECONDS
        for link, pending in list(self.pending.items()):
            if self._clock - pending.since <= self._limits.join_seconds:
                break
            link.close("it did not join in time")
        for link in self._reactor.sending & self.clients.keys():
            client = self.clients[link]
            moved, client.last_sent_bytes = (
                link.sent_bytes != client.last_sent_bytes,
                link.sent_bytes,
            )
            client.stuck_seconds = 0 if moved else client.stuck_seconds + _TICK_SECONDS
            if client.stuck_seconds > self._limits.sending_seconds:
                link.close("it does not read")
        self._set_accepting(True)
