"""A whole fleet and its clients in one process, stepped by hand."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from pyteems import _core
from pyteems._backend import check_backend, enclave_bytes
from pyteems._errors import InputError, TeemsError
from pyteems._formats import board, bundles, wire
from pyteems._formats.params import Params, check_body, encode, plan_of, whole_number
from pyteems._formats.tally import TallyRow
from pyteems._machine import available_memory_bytes, format_bytes
from pyteems._memory_fleet import Frame, MemoryFleet
from pyteems._simulated_board import Post, SimulatedBoard
from pyteems._simulated_tally import SimulatedTally

_FOR_EVER = 2**48 - 1
_Part = tuple[int, int, bytes]  # Client, place in its bundle, bytes.


@dataclass(frozen=True)
class Message:
    """A delivered message. The enclave vouches for its sender."""

    sender: int
    body: bytes
    channel: Literal["id", "token"]


@dataclass(frozen=True)
class Token:
    """Lets `sender` fill one slot of `receiver` when epoch % token_cycle == phase."""

    receiver: int
    sender: int
    slot: int
    phase: int
    last_epoch: int
    data: bytes = field(repr=False)


@dataclass
class _Bundle:
    parts: list[_Part] = field(default_factory=list)
    id_slots: int = 0
    token_slots: int = 0


class Simulation:
    """The real enclaves and ciphers, with no sockets. Clients are numbered from 0."""

    def __init__(self, params: Params, *, backend: str = "native") -> None:
        check_backend(backend)
        _check_memory(params, backend)
        self._params = params
        self._epoch = 0
        self._queued: dict[int, _Bundle] = {}
        self._offline: set[int] = set()
        self._stored: dict[int, list[Message]] = defaultdict(list)
        self._inboxes: dict[int, list[Message]] = {}
        self._grants: dict[tuple[int, int, int], Token] = {}  # By receiver, slot and phase.
        self._board = SimulatedBoard(params)
        self._posts: dict[int, list[Post]] = {}
        self._tally = SimulatedTally(params)
        self._groups: list[_core.ManualClients] = []
        self._stopped = ""
        self._fleet = MemoryFleet(params, backend)
        for home in range(min(params.servers, params.clients)):
            group = _core.ManualClients(
                encode(params), self._fleet.keys, home, self._fleet.invitation(home)
            )
            self._fleet.join(home, group)
            self._groups.append(group)
        self._fleet.frames = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the enclaves. The last epoch's inboxes stay readable."""
        self._stopped = "the simulation is closed"
        self._fleet.close()

    @property
    def params(self) -> Params:
        """The fleet's public parameters."""
        return self._params

    @property
    def epoch(self) -> int:
        """The number of the last epoch; 0 before the first."""
        return self._epoch

    def grant(self, receiver: int, sender: int, *, epochs: int | None = None) -> Token:
        """Has `receiver` ask for a token for `sender` that lasts `epochs` more, or for ever.

        Runs one epoch, in which nothing queued is sent. The token is valid in the next, and then
        in every `token_cycle`-th, unless that phase has no free slot left.
        """
        return self.grant_many([(receiver, sender)], epochs=epochs)[0]

    def grant_many(
        self, pairs: Iterable[tuple[int, int]], *, epochs: int | None = None
    ) -> list[Token]:
        """As `grant` for each (receiver, sender), with all receivers asking in the same epoch.

        A bundle holds one request, so a receiver that is named k times makes this take k epochs.
        If one pair cannot be granted, none is.
        """
        self._check_running()
        life = None if epochs is None else whole_number("epochs", epochs, 1, 2**47)
        asked: Counter[int] = Counter()
        planned: dict[tuple[int, int, int], Token] = {}
        by_epoch: dict[int, list[tuple[int, Token]]] = defaultdict(list)
        for place, (receiver, sender) in enumerate(pairs):
            receiver, sender = self._client("receiver", receiver), self._client("sender", sender)
            if receiver in self._offline:
                raise InputError(f"client {receiver} is offline, and cannot ask for a token")
            asked[receiver] += 1
            epoch = self._epoch + asked[receiver]
            last = _FOR_EVER if life is None else epoch + life
            slot, phase = self._grantable(receiver, sender, epoch, last, planned)
            token = planned[receiver, slot, phase] = Token(receiver, sender, slot, phase, last, b"")
            by_epoch[epoch].append((place, token))
        granted = {}
        for wanted in by_epoch.values():
            self._run([self._request(token) for _, token in wanted], posting=False)
            for place, token in wanted:
                data = bundles.read_notice(self._mailbox(token.receiver)).granted
                granted[place] = replace(token, data=data)
                self._grants[token.receiver, token.slot, token.phase] = granted[place]
        return [granted[place] for place in range(len(granted))]

    def set_online(self, client: int, online: bool) -> None:
        """From the next epoch on. An offline client sends no bundle, and what it queued waits.

        Mail for it is lost if `backlog` is 0, and otherwise arrives in its first `step` back.
        """
        self._check_running()
        client = self._client("client", client)
        if online not in (True, False):
            raise InputError(f"online must be True or False, not {online!r}")
        offset, home = divmod(client, self._params.servers)
        self._groups[home].set_absent(offset, not online)
        (self._offline.discard if online else self._offline.add)(client)

    def send(self, sender: int, receiver: int, body: bytes, token: Token | None = None) -> None:
        """Queues a message for the next `step`: with a token on that channel, otherwise by ID.

        The enclave alone judges the token, and turns a message with a bad one into padding.
        """
        self._check_running()
        params = self._params
        sender, receiver = self._client("sender", sender), self._client("receiver", receiver)
        body = _checked_body(params, body)
        if token is not None and not (
            isinstance(token, Token) and len(token.data) == wire.TOKEN_BYTES
        ):
            raise InputError(f"token must be one that grant() returned, not {token!r}")
        channel, limit = ("id", params.id_out) if token is None else ("token", params.token_out)
        bundle = self._queued.get(sender) or _Bundle()
        slot = bundle.id_slots if token is None else bundle.token_slots
        if slot == limit:
            raise InputError(
                f"client {sender} has no {channel} slot left in this epoch: "
                f"{channel}_out is {limit}"
            )
        if token is None:
            bundle.id_slots += 1
            slot += params.token_out
        else:
            bundle.token_slots += 1
            bundle.parts.append((sender, bundles.token_at(slot), token.data))
        message = bundles.pack_message(receiver, self._tag(receiver), body)
        bundle.parts.append((sender, bundles.sent_at(params, slot), message))
        self._queued[sender] = bundle

    def follow(
        self,
        client: int,
        reading_key: str,
        *,
        where: Mapping[int, tuple[int, int]] | None = None,
        after: int = 0,
    ) -> None:
        """From the next epoch on, has the client get a topic's kept posts after the stamp `after`.

        `where` gives attributes their least and greatest value. A bundle holds one change of a
        client's follows. For more it attaches again before the epoch, which is not in `observed`.
        """
        self._check_running()
        self._board.follow(self._client("client", client), reading_key, where or {}, after)

    def unfollow(self, client: int, reading_key: str) -> None:
        """Ends all the client's follows of this topic."""
        self._check_running()
        self._board.unfollow(self._client("client", client), reading_key)

    def post(
        self,
        client: int,
        posting_key: str,
        body: bytes,
        *,
        cell: int | None = None,
        attributes: Sequence[int] = (),
        lifetime: int | None = None,
    ) -> None:
        """Queues a post for the next `step`. It overwrites one of the client's own cells.

        Without a `cell` they are used in turn. It can be read in `lifetime` epochs, its own first.
        """
        self._check_running()
        client, body = self._client("client", client), _checked_body(self._params, body)
        self._board.post(client, posting_key, body, cell, attributes, lifetime)

    def report(self, client: int, key: bytes | str, value: int = 0) -> None:
        """Queues the client's one report of a window. The enclave clips the value to ±`bound`."""
        self._check_running()
        self._tally.report(self._client("client", client), key, value)

    def step(self) -> None:
        """Runs one epoch, in which every client that is online sends a bundle."""
        self._check_running()
        sending = [client for client in self._queued if client not in self._offline]
        parts = [part for client in sending for part in self._queued.pop(client).parts]
        at = bundles.report_at(self._params)
        parts += [(client, at, data) for client, data in self._tally.take_reports(self._offline)]
        self._run(parts)
        for client in [each for each in self._stored if each not in self._offline]:
            self._inboxes[client] = self._stored.pop(client) + self._inboxes.get(client, [])

    def inbox(self, client: int) -> list[Message]:
        """What the client received in the last epoch: token messages by slot, then ID messages.

        Mail that waited for it comes first, epoch by epoch.
        """
        return list(self._inboxes.get(self._client("client", client), ()))

    def inboxes(self) -> dict[int, list[Message]]:
        """The `inbox` of each client that received anything in the last epoch."""
        return {client: list(self._inboxes[client]) for client in sorted(self._inboxes)}

    def posts(self, client: int) -> list[Post]:
        """What the client downloaded from the board in the last epoch."""
        return list(self._posts.get(self._client("client", client), ()))

    def tally(self) -> list[TallyRow]:
        """The rows of the last window that has ended, from the highest count down."""
        return self._tally.rows()

    def observed(self) -> list[Frame]:
        """What the network saw in the last epoch: each frame's link, round and size."""
        return list(self._fleet.frames)

    def _check_running(self) -> None:
        if self._stopped:
            raise TeemsError(self._stopped)

    def _run(self, parts: list[_Part], *, posting: bool = True) -> None:
        self._stopped = "an epoch of this simulation was interrupted; start a new one"
        self._attach_again()
        uploads = self._board.take_uploads(self._offline, posting=posting)
        parts += [(client, bundles.posts_at(self._params), data) for client, data in uploads]
        for client, at, data in parts:
            offset, home = divmod(client, self._params.servers)
            self._groups[home].write(offset, at, data)
        for group in self._groups:
            group.begin_epoch()
        self._fleet.run_epoch()
        self._epoch += 1
        self._tally.end_epoch(self._epoch, self._fleet.enclaves[0])
        self._inboxes = {}
        for client, message in self._delivered():
            if client not in self._offline:
                self._inboxes.setdefault(client, []).append(message)
            elif self._params.backlog:
                self._stored[client].append(message)
        self._posts = {
            client: self._board.read(
                client, bundles.download_in(self._params, self._mailbox(client))
            )
            for client in self._board.readers() - self._offline
        }
        self._stopped = ""

    def _attach_again(self) -> None:
        servers = self._params.servers
        for home in {client % servers for client in self._board.must_attach(self._offline)}:
            for client, table in self._board.take_tables(home):
                self._groups[home].set_follows(client // servers, table)
            self._groups[home].reconnect()
            self._fleet.join(home, self._groups[home])

    def _delivered(self) -> Iterator[tuple[int, Message]]:
        """The messages in the last epoch's mailboxes, each with its receiver."""
        params = self._params
        for home, group in enumerate(self._groups):
            for offset, slot, (sender, body) in bundles.read_mailboxes(params, group.mailboxes()):
                message = Message(sender, body, "token" if slot < params.token_in else "id")
                yield offset * params.servers + home, message

    def _request(self, token: Token) -> _Part:
        tag = self._tag(token.sender)
        grant = bundles.Grant(token.sender, tag, token.slot, token.phase, token.last_epoch)
        return token.receiver, 0, bundles.pack_grant(grant)

    def _grantable(
        self,
        receiver: int,
        sender: int,
        granted_in: int,
        last_epoch: int,
        planned: dict[tuple[int, int, int], Token],
    ) -> tuple[int, int]:
        """A free slot and phase, the soonest first; failing that, one that the sender holds."""
        cycle = self._params.token_cycle
        renewable = []
        for epoch in range(granted_in + 1, min(granted_in + cycle, last_epoch) + 1):
            for slot in range(self._params.token_in):
                place = receiver, slot, epoch % cycle
                held = planned.get(place) or self._grants.get(place)
                if held is None or held.last_epoch <= granted_in:
                    return slot, epoch % cycle
                if held.sender == sender and held.last_epoch <= last_epoch:
                    renewable.append((slot, epoch % cycle))
        if not renewable:
            raise InputError(
                f"client {receiver} has no token slot left to grant: "
                f"token_in is {self._params.token_in} and token_cycle is {cycle}"
            )
        return renewable[0]

    def _client(self, name: str, client: int) -> int:
        return whole_number(name, client, 0, self._params.clients - 1)

    def _tag(self, client: int) -> int:
        offset, home = divmod(client, self._params.servers)
        return self._groups[home].tag(offset)

    def _mailbox(self, client: int) -> bytes:
        offset, home = divmod(client, self._params.servers)
        return self._groups[home].mailbox(offset)


def _checked_body(params: Params, body: bytes) -> bytes:
    if not isinstance(body, bytes | bytearray | memoryview):
        raise TypeError(f"body must be bytes, not {type(body).__name__}")
    return check_body(params, bytes(body))


def _check_memory(params: Params, backend: str) -> None:
    slots = params.token_out + params.id_out + params.token_in + params.id_in
    needed = params.clients * slots * params.msg_size  # The clients' own bundles and mailboxes.
    if needed <= available_memory_bytes():  # Otherwise there may not even be a plan.
        plan = plan_of(params)
        needed = params.servers * enclave_bytes(params, backend)
        needed += params.clients * (plan.bundle_bytes + plan.mailbox_bytes)
        needed += params.clients * params.follows * board.follow_bytes(params)
    if needed > (available := available_memory_bytes()):
        raise InputError(
            f"this simulation needs at least {format_bytes(needed)} of memory, "
            f"and {format_bytes(available)} is available"
        )
