"""Two worlds on the board. The operator forks, rolls back, meddles with what it stores, and has
clients that post to and follow a topic which honest users share with them.

The worlds differ in all else that honest users post and follow, in their cells, and in which of
those who are present writes to the shared topic.
"""

import copy
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyteems import _core
from pyteems._audit.verdicts import CheckFailedError, demand
from pyteems._audit.worlds.servers import Servers, Snapshot, split_frames
from pyteems._audit.worlds.world import WorldsDifferError, demand_equal
from pyteems._client.session import Credentials, Joined, Mailbox, Session
from pyteems._formats import board, bundles
from pyteems._formats.params import Params, plan_of
from pyteems._formats.topic import label_keys

CAMPAIGNS = 24
_EPOCHS = 32
_CLIENTS = 7
_HOSTILE = (0, 1)
_HEADER_BYTES = 56  # Of an entry or a checkpoint.
_SHARED, *_PRIVATE = (
    label_keys(bytes([topic]) * 16, bytes([~topic % 256]) * 16) for topic in range(4)
)
_HABITS = ("skipping idle epochs", "a table of its follows alone", "sharing cells", "posting again")


@dataclass
class _History:
    """What the hosts and the clients have saved."""

    snapshot: Snapshot = field(default_factory=Snapshot)
    stored: dict[int, list[bytes]] = field(default_factory=dict)  # A checkpoint and entries.
    credentials: dict[int, Credentials] = field(default_factory=dict)
    tables: dict[int, list[board.Follow]] = field(default_factory=dict)


class _Hosts(Servers):
    """They leave the board's log to the campaign."""

    def __init__(self, campaign: "_Campaign") -> None:
        self._campaign = campaign
        super().__init__(campaign.params, campaign.moves, campaign.history.snapshot)

    def _log_posts(self) -> None:
        self._campaign.store()

    def _restore_board(self, server: int, enclave: _core.Enclave) -> None:
        self._campaign.restore(server, enclave)


class _Campaign:
    """`moves` decides what both worlds share, and `secrets` the rest. `habit` is a planted leak."""

    def __init__(self, seed: int, secret: int, habit: str) -> None:
        self.moves, self.secrets = random.Random(seed), random.Random(f"{seed} {secret}")
        self.habit = habit
        pick = self.moves.choice
        slots = dict.fromkeys(("token_out", "token_in", "id_out", "id_in"), pick([0, 0, 1]))
        self.params = Params(
            _CLIENTS, pick([1, 2, 3]), msg_size=64, backlog=1, post_out=2, post_in=pick([1, 3]),
            post_keep=pick([2, 5]), follows=3, filter_depth=pick([0, 4]), **slots,  # type: ignore[arg-type]
        )  # fmt: skip
        self.view: dict[str, list[object]] = defaultdict(list)
        self.pieces: list[bytes] = []  # All that was ever stored.
        self.past: list[_History] = []
        self.unconfirmed: dict[int, board.Upload] = {}
        self.shared_posts_read = 0
        self.start(_History())

    def play(self) -> None:
        for _ in range(_EPOCHS):
            if self.past and self.moves.random() < 0.25:
                self.stop()
                self.start(self.moves.choice([self.past[-1], self.moves.choice(self.past)]))
            self.run_epoch()
        self.stop()

    def start(self, history: _History) -> None:
        self.history = copy.deepcopy(history)
        self.sessions: dict[int, Session] = {}
        self.servers = _Hosts(self)

    def stop(self) -> None:
        self.view["the servers' frames"] += self.servers.frames
        self.view["the released values"] += self.servers.released
        for client, up, data in self.servers.recording:
            self.view["the clients' frames"].append((client, up, [*map(len, split_frames(data))]))
            self.demand_sealed(data)
        self.servers.close()

    def demand_sealed(self, data: bytes) -> None:
        for plain in (b"secret post", bytes(48), *(key for keys in _PRIVATE for key in keys)):
            if plain in data:
                raise WorldsDifferError(f"the operator sees {plain!r} in the clear")

    def restore(self, server: int, enclave: _core.Enclave) -> None:
        for client in range(server, _CLIENTS, self.params.servers):
            pieces = self.history.stored.get(client, [])
            wrong = self.moves.sample(pieces, len(pieces) // 2) + self.pieces[-1:]
            for each in (wrong, pieces[:-1], pieces):
                self.view["the verdicts"].append(enclave.restore_cells(client, b"".join(each)))

    def keep(self, piece: bytes) -> int:
        """Two pieces under one key would show where they are equal. Returns whose this is."""
        self.demand_sealed(piece[_HEADER_BYTES:])
        same = [each == piece for each in self.pieces if each.startswith(piece[:_HEADER_BYTES])]
        self.view["the log"].append((piece[:_HEADER_BYTES].hex(), len(piece), same))
        self.pieces.append(piece)
        return int.from_bytes(piece[4:8], "little")

    def store(self) -> None:
        size = plan_of(self.params).posts_bytes
        out = bytearray(_CLIENTS * size)
        for enclave in self.servers.enclaves:
            for at in range(0, enclave.seal_posts(0, out)[0], size):
                entry = bytes(out[at : at + size])
                self.history.stored.setdefault(self.keep(entry), []).append(entry)

    def run_epoch(self) -> None:
        moves, servers, epoch = self.moves, self.servers, self.servers.epoch
        for client in range(_CLIENTS):
            if epoch == 1 or moves.random() < (0.05 if client in self.sessions else 0.7):
                self.attach(client)
        due = [client for client, session in self.sessions.items() if session.epoch == epoch]
        admitted = [client for client in due if epoch == 1 or moves.random() < 0.8]
        # A draw follows from the writer's id, so only one side shares posts in an epoch.
        honest = [client for client in admitted if client not in _HOSTILE and epoch % 2 == 0]
        writer = self.secrets.choice(honest) if honest else None
        for client in due:
            bundle = self.bundle(client, shares=client == writer)
            if client in admitted and bundle:
                servers.feed(client, bundle)
        servers.compute()
        for client in due:
            mailbox = servers.drain(client)
            if moves.random() < 0.15:
                servers.disconnect(client)
                del self.sessions[client]
            else:
                self.receive(client, mailbox)
        client = moves.randrange(_CLIENTS)
        checkpoint = servers.enclaves[client % self.params.servers].seal_cells(client)
        self.history.stored[self.keep(checkpoint)] = [checkpoint]
        servers.reopen()
        self.history.snapshot = servers.snapshot()
        self.past.append(copy.deepcopy(self.history))

    def attach(self, client: int) -> None:
        """In version 1, which accepts any rollback."""
        history, servers = self.history, self.servers
        who = history.credentials.get(client) or servers.invite(client)
        session = servers.open_session(who, pace=self.moves.choice([1, 1, 2]))
        joined = session.next_event()
        assert isinstance(joined, Joined)
        history.credentials[client] = joined.credentials
        if client in _HOSTILE or client not in history.tables:
            history.tables[client] = [self.follow(client) for _ in range(self.params.follows)]
        table = board.pack_table(self.params, history.tables[client])
        if self.habit == "a table of its follows alone":
            used = sum(1 for each in history.tables[client] if each.key)
            used *= board.follow_bytes(self.params)
            session.send_table(table[:used])
            table = table[used:]
        session.send_table(table)
        servers.feed(client, session.take_output())
        self.sessions[client] = session

    def follow(self, client: int) -> board.Follow:
        if client in _HOSTILE:  # It also tries each private topic's posting key.
            return board.Follow(self.moves.choice([_SHARED[1], _SHARED[1], _PRIVATE[0][0]]))
        least = self.secrets.randrange(3) if self.params.filter_depth else 0
        key = self.secrets.choice([b"", *(keys[1] for keys in (_SHARED, *_PRIVATE))])
        return board.Follow(key, 0, ((least, board.LARGEST), *board.UNFILTERED[1:]))

    def bundle(self, client: int, shares: bool) -> bytes:
        """A shared post of an honest user has cell 0, and has expired before that is used again."""
        params, epoch = self.params, self.servers.epoch
        draws = self.moves if client in _HOSTILE else self.secrets
        posts = []
        if shares:
            posts.append(board.Upload(0, _SHARED[0], b"honest %d" % epoch, lifetime=2))
            self.unconfirmed[client] = posts[0]
        elif self.habit == "posting again" and client in self.unconfirmed:
            posts.append(self.unconfirmed[client])
        if client in _HOSTILE and epoch % 2 == 1:
            key = draws.choice([_SHARED, _PRIVATE[0]])[0]
            posts.append(board.Upload(draws.randrange(params.post_keep), key, b"hostile"))
        elif client not in _HOSTILE and draws.random() < 0.5:
            cell = 0 if self.habit == "sharing cells" else draws.randrange(1, params.post_keep)
            key, attributes = draws.choice(_PRIVATE)[0], (draws.randrange(3),) * board.ATTRIBUTES
            posts.append(board.Upload(cell, key, b"secret post", attributes, draws.randrange(4)))
        change = None
        if draws.random() < 0.3:
            change = draws.randrange(params.follows), self.follow(client)
        if self.habit == "skipping idle epochs" and not posts and epoch > 1:
            return b""
        upload = board.pack_upload(params, posts, change)
        self.sessions[client].send_bundle(0, bundles.bundle_body(params, posts=upload))
        return self.sessions[client].take_output()

    def receive(self, client: int, data: bytes) -> None:
        self.sessions[client].receive(data)
        mailbox = self.sessions[client].next_event()
        assert isinstance(mailbox, Mailbox)
        if mailbox.included:
            self.unconfirmed.pop(client, None)
        if client not in _HOSTILE:
            return
        plain = bundles.download_in(self.params, mailbox.delivery.plain)
        download = board.read_download(self.params, plain)
        # An honest post's draw is uniform whoever wrote it. The adversary's own must be equal.
        posts = [
            post._replace(stamp=board.epoch_of(self.params, post.stamp))
            if post.body.startswith(b"honest")
            else post
            for post in download.posts
        ]
        self.shared_posts_read += sum(post.body.startswith(b"honest") for post in posts)
        self.view[f"the downloads of intruder {client}"].append((posts, download.turn))
        if not posts:
            self.view[f"the empty downloads of intruder {client}"].append(plain[16:])


def compare(seed: int, habit: str = "") -> int:
    """Raises with the first thing that tells the worlds apart. Returns the shared posts read."""
    views: list[dict[str, Sequence[object]]] = []
    for secret in (0, 1):
        campaign = _Campaign(seed, secret, habit)
        campaign.play()
        views.append(dict(campaign.view))
    demand_equal(views)
    return campaign.shared_posts_read


def check() -> str:
    read = 0
    for seed in range(CAMPAIGNS):
        try:
            read += compare(seed)
        except CheckFailedError as error:
            raise CheckFailedError(f"campaign {seed} failed\n{error}") from None
    demand(read, "the adversary read no honest post, so nothing was tried")
    return f"the adversary read {read} honest posts in {CAMPAIGNS} campaigns, and learnt no more"


def control() -> str:
    for habit in _HABITS:
        try:
            for seed in range(CAMPAIGNS):
                compare(seed, habit)
        except WorldsDifferError:
            continue
        raise CheckFailedError(f"the planted leak '{habit}' was not caught")
    return f"caught the planted leaks {', '.join(_HABITS)}"
