"""A fleet's enclaves in one process, with function calls for a network."""

import itertools
import secrets
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from pyteems import _core
from pyteems._backend import open_enclave
from pyteems._formats import wire
from pyteems._formats.params import Params, clients_on, plan_of
from pyteems._formats.schedule import rounds_of

_PIECE_BYTES = 1 << 20
_KIND_NAMES = {kind.value: kind.name for kind in (*_core.Stage, *wire.Kind)}


class Frame(NamedTuple):
    """What the network saw of one frame. `link` is (sender, receiver), and `size` is in bytes."""

    link: tuple[str, str]
    round: str
    size: int


class Clients(Protocol):
    """The far end of a client link."""

    def feed(self, data: memoryview, /) -> int:
        """Takes whole frames."""

    def drain(self, out: memoryview, /) -> int:
        """Writes the frames that are due."""


class MemoryFleet:
    """Opens, pins and links the enclaves, anew or from `states`, and leaves them in `ingest`.

    `restore` brings back a server's board.
    """

    def __init__(
        self,
        params: Params,
        backend: str,
        states: Sequence[bytes] = (),
        restore: Callable[[int, _core.Enclave], None] = lambda server, enclave: None,
    ) -> None:
        self.params = params
        self._backend = backend
        self.frames: list[Frame] = []
        self._door_key = secrets.token_bytes(32)
        self._buffer = memoryview(bytearray(max(_PIECE_BYTES, plan_of(params).max_frame_bytes)))
        self._kind_names = _KIND_NAMES | {
            min(each.number, wire.LAST_KIND): each.name for each in rounds_of(params)
        }
        self._clients: dict[tuple[int, int], Clients] = {}
        self.enclaves: list[_core.Enclave] = []
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for server in range(params.servers):
                self.enclaves.append(self._open(server, states[server] if states else b""))
                restore(server, self.enclaves[server])
            self.keys = b"".join(enclave.report()[0] for enclave in self.enclaves)
            self._link()
            on_failure.pop_all()

    def invitation(self, first: int, count: int | None = None) -> bytes:
        """For `count` clients from the id `first`; by default all of that home server's."""
        count = clients_on(self.params, first) if count is None else count
        return wire.invitation(self._door_key, first, count)

    def join(self, home: int, clients: Clients) -> None:
        """Gives the clients a new link to their home server, and lets them enrol or attach."""
        link = next(
            at for at in itertools.count(self.params.servers) if (home, at) not in self._clients
        )
        self.enclaves[home].connect(link)
        self._clients = {at: each for at, each in self._clients.items() if each is not clients}
        self._clients[home, link] = clients
        while self._upload(home, link):
            self._download(home, link)

    def run_epoch(self, store: Callable[[], None] = lambda: None) -> None:
        """Takes the bundles in and the mailboxes out, and calls `store` if the fleet stores."""
        self.frames = []
        for home, link in self._clients:
            self._upload(home, link)
        for enclave in self.enclaves:
            enclave.close_batch()
        while (stage := self._work()) is not _core.Stage.release:
            if stage is _core.Stage.storing:
                store()
        for home, link in self._clients:
            self._download(home, link)
        self._work()

    def close(self) -> None:
        """Frees the enclaves and their threads."""
        for enclave in self.enclaves:
            enclave.close()

    def _open(self, server: int, state: bytes) -> _core.Enclave:
        return open_enclave(self.params, server, self._door_key, backend=self._backend, state=state)

    def _link(self) -> None:
        for enclave in self.enclaves:
            enclave.pin(self.keys)
        pairs = list(itertools.combinations(range(self.params.servers), 2))
        for low, high in pairs:
            self.enclaves[low].connect(high)
            self.enclaves[high].connect(low)
            self._between(high, low)
            self._between(low, high)
        while self._work() is not _core.Stage.ingest:
            pass

    def _work(self) -> _core.Stage:
        (stage,) = {enclave.work() for enclave in self.enclaves}
        for sender, receiver in itertools.permutations(range(self.params.servers), 2):
            self._between(sender, receiver)
        return stage

    def _between(self, sender: int, receiver: int) -> None:
        while size := self.enclaves[sender].drain(receiver, self._buffer):
            data = self._observe(f"server {sender}", f"server {receiver}", size)
            self.enclaves[receiver].feed(sender, data)

    def _upload(self, home: int, link: int) -> bool:
        moved = False
        while size := self._clients[home, link].drain(self._buffer):
            self.enclaves[home].feed(link, self._observe("clients", f"server {home}", size))
            moved = True
        return moved

    def _download(self, home: int, link: int) -> None:
        while size := self.enclaves[home].drain(link, self._buffer):
            self._clients[home, link].feed(self._observe(f"server {home}", "clients", size))

    def _observe(self, sender: str, receiver: str, size: int) -> memoryview:
        at = 0
        while at < size:
            _, kind, _, length = wire.FRAME.unpack_from(self._buffer, at)
            frame = Frame((sender, receiver), self._kind_names[kind], wire.FRAME.size + length)
            self.frames.append(frame)
            at += frame.size
        return self._buffer[:size]
