"""One server's links and rounds. When an epoch closes, and what is stored, is up to its caller.

    enclave.pin(keys)
    server = Server(enclave, params, number, listener)
    await server.link_up(addresses)
    await server.advance()                    # to `ingest`
    while True:
        await server.wait_until(…)            # or sleep: clients are served meanwhile
        server.close_batch()
        await server.advance()                # to `release`; with a backlog first to `storing`
        server.release()
        await server.wait_until(server.released)
        await server.advance()                # to `ingest`

ECALLs run on the event loop's thread, so nothing is served while the enclave computes.
"""

import asyncio
import socket
from collections.abc import Callable, Sequence
from functools import partial

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._formats.network import Network
from pyteems._formats.params import Params, plan_of
from pyteems._host.emulation import Emulator
from pyteems._host.errors import LinkLostError
from pyteems._host.frontend import Frontend, Limits
from pyteems._host.link import Link
from pyteems._host.reactor import Reactor
from pyteems._host.sockets import Address, dial, reason

_FIRST_ROUND = _core.Stage.hello.value
_DIAL_SECONDS = 15
_REDIAL_SECONDS = 0.2


class Server:
    """Whatever waits raises LinkLostError once a peer is lost, or the enclave's AbortError.

    After either, close the server and open the enclave anew.
    """

    def __init__(
        self,
        enclave: _core.Enclave,
        params: Params,
        number: int,
        listener: socket.socket,
        limits: Limits | None = None,
        network: Network | None = None,
    ) -> None:
        plan = plan_of(params)
        self.enclave = enclave
        self._number, self._servers = number, params.servers
        self._limits = limits or Limits()
        self._reactor = Reactor[Link](enclave, plan, params.threads)
        self._peers: dict[int, Link] = {}
        self._send_order: list[Link] = []
        self._new_link: Callable[[socket.socket, int], Link] = partial(Link, self._reactor)
        if network:
            self._new_link = Emulator(self._reactor, network, params.servers).link
        self.frontend = Frontend(
            self._reactor,
            plan,
            params.servers,
            listener,
            self._limits,
            self._offer_peer,
            self._new_link,
        )

    @property
    def sent_to_peers_bytes(self) -> int:
        return sum(link.sent_bytes for link in self._peers.values())

    @property
    def received_from_peers_bytes(self) -> int:
        return sum(link.received_bytes for link in self._peers.values())

    @property
    def events(self) -> int:
        """Grows whenever a socket is read or written."""
        return self._reactor.events

    async def link_up(self, addresses: Sequence[Address], retry_seconds: float = 0) -> None:
        """Links to every peer. One that does not listen yet is tried for `retry_seconds`."""
        for peer in range(self._number):
            connection = await self._dial(peer, addresses[peer], retry_seconds)
            link = self._new_link(connection, self._reactor.max_frame_bytes)
            self.enclave.connect(peer)
            self._adopt(link, peer)
        await self.wait_until(self._round_is_over)
        # Each starts with its next neighbour, so that no one is everyone's first or last.
        others = range(self._number + 1, self._number + self._servers)
        self._send_order = [self._peers[peer % self._servers] for peer in others]

    def close_batch(self) -> None:
        """Ends the ingest, with every bundle that has reached a single client's socket."""
        self.frontend.catch_up()
        self.enclave.close_batch()

    async def advance(self, after_round: Callable[[], None] = lambda: None) -> _core.Stage:
        """Computes and exchanges rounds up to the next stage that is none, and returns it."""
        while (stage := self.enclave.work()).value >= _FIRST_ROUND:
            for link in self._send_order:
                link.flush()
            for link in self._reactor.holding.intersection(self._send_order):
                link.offer_held()
            await self.wait_until(self._round_is_over)
            after_round()
        if stage == _core.Stage.ingest:
            self.frontend.offer_held()
        return stage

    def release(self) -> None:
        """In `release`, starts sending the mailboxes."""
        self.frontend.release()

    def released(self) -> bool:
        """Whether the enclave can go on without losing a mailbox."""
        return self.frontend.released()

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        """Tests the condition whenever links have been served. For one caller at a time."""
        await self._reactor.wait_until(condition)

    def close(self) -> None:
        """Closes every connection. The enclave and the listener remain the caller's."""
        self.frontend.close()
        self._reactor.close()

    def _round_is_over(self) -> bool:
        progress = self.enclave.progress()
        if progress.awaited or progress.unsent:
            return False
        # What still waited here would be held up for as long as the enclave computes.
        return self._reactor.sending.isdisjoint(self._peers.values())

    async def _dial(self, peer: int, address: Address, retry_seconds: float) -> socket.socket:
        deadline = self._reactor.loop.time() + retry_seconds
        while True:
            try:
                async with asyncio.timeout(_DIAL_SECONDS):
                    return await dial(address)
            except OSError as error:
                if self._reactor.loop.time() >= deadline:
                    kind = LinkLostError if isinstance(error, ConnectionError) else TeemsError
                    raise kind(
                        f"cannot reach server {peer} at {address[0]} port {address[1]}:"
                        f" {reason(error)}; check the address and any firewall"
                    ) from None
            await asyncio.sleep(_REDIAL_SECONDS)

    def _offer_peer(self, link: Link, peer: int, handshake: memoryview) -> bool:
        """Anyone can claim to be a peer, so a claim never touches a link that is up."""
        if not self._number < peer < self._servers or peer in self._peers:
            return False
        self.enclave.connect(peer)
        try:
            self.enclave.feed(peer, handshake)
        except _core.LinkError:
            self.enclave.disconnect(peer)
            return False
        self._adopt(link, peer)
        return True

    def _adopt(self, link: Link, peer: int) -> None:
        link.number, link.intercept, link.on_close = peer, None, self._peer_lost
        self._peers[peer] = link
        self._limits.widen(link)
        link.flush()

    def _peer_lost(self, link: Link, why: str) -> None:
        self._reactor.fail(LinkLostError(f"lost its link to server {link.number}: {why}"))
