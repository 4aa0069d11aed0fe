"""One start of a fleet's enclaves, and the hosts' part of an epoch, with no sockets or files."""

import contextlib
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyteems import _core
from pyteems._client.continuity import Claim
from pyteems._client.session import Credentials, Session
from pyteems._formats import wire
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._formats.params import Params, encode, has_board, plan_of
from pyteems._memory_fleet import MemoryFleet

_DOOR_KEY = bytes(range(32))
_KEY_BYTES = 32
_PARCELS_BEFORE_FOLDING = 3


@dataclass(frozen=True)
class Snapshot:
    """What the hosts had stored at the end of an epoch."""

    states: tuple[bytes, ...] = ()
    parcels: dict[int, tuple[bytes, ...]] = field(default_factory=dict)
    history: tuple[object, ...] = ()
    posts: dict[int, tuple[bytes, ...]] = field(default_factory=dict)  # Each client's entries.


class Servers(MemoryFleet):
    """Seeded native enclaves. Each client id has a link of its own, on its home server."""

    def __init__(self, params: Params, draws: random.Random, start: Snapshot) -> None:
        self._draws = draws
        self._posts = dict(start.posts)
        self._early: dict[int, bytes] = {}  # Bundles for later epochs, which a host holds.
        super().__init__(params, "native", start.states, self._restore_board)
        self._states = start.states
        self.parcels = defaultdict(list, {c: list(held) for c, held in start.parcels.items()})
        self.recording: list[tuple[int, bool, bytes]] = []  # Client, whether it sent, the bytes.
        self.released: list[object] = []
        self.history = start.history  # A new object for each completed epoch, whoever ran it.
        keys = (self.keys[at : at + _KEY_BYTES] for at in range(0, len(self.keys), _KEY_BYTES))
        self.manifest = Manifest(params, tuple(ServerEntry("127.0.0.1", 1, key) for key in keys))

    @property
    def epoch(self) -> int:
        """The one that is open."""
        return self.enclaves[0].progress().epoch

    def snapshot(self) -> Snapshot:
        parcels = {client: tuple(held) for client, held in self.parcels.items()}
        return Snapshot(self._states, parcels, self.history, dict(self._posts))

    def invite(self, client: int) -> Invitation:
        return Invitation(client, wire.invitation(_DOOR_KEY, client, 1))

    def open_session(
        self,
        who: Invitation | Credentials,
        link_of: int | None = None,
        claim: Claim | None = None,
        pace: int = 1,
    ) -> Session:
        """Returns a session whose next event is the reply. With no claim it is of version 1."""
        client = who.client if link_of is None else link_of
        key = self.manifest.servers[client % self.params.servers].key
        session = Session(self.params, self.manifest.digest, key, who, claim, pace)
        self.connect(client)
        self.feed(client, session.take_output())
        session.receive(self.drain(client))
        for _ in range(2 if claim else 1):
            session.next_event()
            self.feed(client, session.take_output())
            session.receive(self.drain(client))
        return session

    def connect(self, client: int) -> None:
        enclave, link = self._link_of(client)
        enclave.connect(link)
        self._early.pop(client, None)

    def disconnect(self, client: int) -> None:
        enclave, link = self._link_of(client)
        enclave.disconnect(link)
        self._early.pop(client, None)

    def feed(self, client: int, data: bytes) -> None:
        self.recording.append((client, True, data))
        self._offer(client, self._early.pop(client, b"") + data)

    def _offer(self, client: int, data: bytes) -> None:
        enclave, link = self._link_of(client)
        if rest := data[enclave.feed(link, data) :]:
            self._early[client] = rest

    def drain(self, client: int) -> bytes:
        enclave, link = self._link_of(client)
        output = b""
        while size := enclave.drain(link, self._buffer):
            output += self._buffer[:size]
        self.recording.append((client, False, output))
        return output

    def compute(self) -> None:
        """Runs an epoch up to the release of its mailboxes."""
        for enclave in self.enclaves:
            progress = enclave.progress()
            self.released.append((progress.epoch, progress.bundles, progress.enrolled))
            enclave.close_batch()
        self._work_until(_core.Stage.storing)
        if has_board(self.params):
            self._log_posts()
        self._states = tuple(enclave.seal_state() for enclave in self.enclaves)
        for enclave in self.enclaves:
            size, _ = enclave.seal_parcels(0, self._buffer)
            for parcel in split_frames(bytes(self._buffer[:size])):
                self.parcels[parcel_header(parcel)[0]].append(parcel)
                self.released.append((parcel_header(parcel), len(parcel)))
        self.released += map(len, self._states)
        self.history += (object(),)
        self._work_until(_core.Stage.release)

    def reopen(self) -> None:
        """Opens the next epoch, and deletes and folds parcels as a host does."""
        self._work_until(_core.Stage.ingest)
        for client in list(self._early):
            self._offer(client, self._early.pop(client))
        for waiting in self.parcels.values():
            saved = parcel_header(waiting[-1])[6] if waiting else 0
            waiting[:] = [parcel for parcel in waiting if parcel_header(parcel)[5] > saved]
            if len(waiting) > _PARCELS_BEFORE_FOLDING:
                with contextlib.suppress(_core.EnclaveError):  # A step's key may be gone.
                    waiting[:] = [self.fold(waiting)]

    def fold(self, parcels: Sequence[bytes]) -> bytes:
        enclave, _ = self._link_of(parcel_header(parcels[0])[0])
        return enclave.fold(b"".join(parcels))

    def _log_posts(self) -> None:
        entry_bytes = plan_of(self.params).posts_bytes
        for enclave in self.enclaves:
            size, _ = enclave.seal_posts(0, self._buffer)
            for at in range(0, size, entry_bytes):
                entry = bytes(self._buffer[at : at + entry_bytes])
                client = int.from_bytes(entry[4:8], "little")
                self._posts[client] = (*self._posts.get(client, ()), entry)
                self.released.append((client, len(entry)))

    def _restore_board(self, server: int, enclave: _core.Enclave) -> None:
        for client, entries in self._posts.items():
            if client % self.params.servers == server:
                enclave.restore_cells(client, b"".join(entries))

    def _open(self, server: int, state: bytes) -> _core.Enclave:
        enclave = _core.Enclave.with_insecure_seed(self.params.threads, self._draws.getrandbits(64))
        enclave.open(encode(self.params), server, _DOOR_KEY, False, state)
        return enclave

    def _link_of(self, client: int) -> tuple[_core.Enclave, int]:
        local, home = divmod(client, self.params.servers)
        return self.enclaves[home], self.params.servers + local

    def _work_until(self, stage: _core.Stage) -> None:
        while self._work() is not stage:
            pass


def split_frames(data: bytes) -> list[bytes]:
    frames, at = [], 0
    while at < len(data):
        end = at + wire.FRAME.size + wire.FRAME.unpack_from(data, at)[3]
        frames.append(data[at:end])
        at = end
    return frames


def parcel_header(frame: bytes) -> tuple[int, ...]:
    return wire.PARCEL.unpack_from(frame, wire.FRAME.size)
