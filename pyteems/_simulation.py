"""A whole fleet and its clients in one process, stepped by hand."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, Self

from pyteems import _core
from pyteems._backend import check_backend, enclave_bytes
from pyteems._errors import InputError, TeemsError
from pyteems._formats import wire
from pyteems._formats.params import Params, encode, plan_of, whole_number
from pyteems._machine import available_memory_bytes, format_bytes
from pyteems._memory_fleet import Frame, MemoryFleet

_FOR_EVER = 2**48 - 1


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


class Simulation:
    """The real enclaves and ciphers, with no sockets. Clients are numbered from 0."""

    def __init__(self, params: Params, *, backend: str = "native") -> None:
        check_backend(backend)
        _check_memory(params, backend)
        self._params = params
        self._epoch = 0
        self._queued: list[tuple[int, int, bytes]] = []  # Client, place in its bundle, bytes.
        self._slots_used: Counter[tuple[int, str]] = Counter()
        self._grants: dict[tuple[int, int, int], Token] = {}  # By receiver, slot and phase.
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
        receiver, sender = self._client("receiver", receiver), self._client("sender", sender)
        last = _FOR_EVER
        if epochs is not None:
            last = self._epoch + 1 + whole_number("epochs", epochs, 1, 2**47)
        slot, phase = self._grantable(receiver, sender, last)
        request = wire.CONTROL.pack(0, sender + 1, slot, phase, self._tag(sender), last)
        self._run([(receiver, 0, request)])
        *_, data = wire.NOTICE.unpack_from(self._mailbox(receiver))
        token = self._grants[receiver, slot, phase] = Token(
            receiver, sender, slot, phase, last, data
        )
        return token

    def send(self, sender: int, receiver: int, body: bytes, token: Token | None = None) -> None:
        """Queues a message for the next `step`: with a token on that channel, otherwise by ID.

        The enclave alone judges the token, and turns a message with a bad one into padding.
        """
        params = self._params
        sender, receiver = self._client("sender", sender), self._client("receiver", receiver)
        if not isinstance(body, bytes | bytearray | memoryview):
            raise TypeError(f"body must be bytes, not {type(body).__name__}")
        body = bytes(body)
        if len(body) > params.max_body:
            raise InputError(
                f"a body of {len(body)} bytes does not fit: msg_size {params.msg_size} "
                f"leaves {params.max_body}"
            )
        if token is not None and not (
            isinstance(token, Token) and len(token.data) == wire.TOKEN_BYTES
        ):
            raise InputError(f"token must be one that grant() returned, not {token!r}")
        channel, limit = ("id", params.id_out) if token is None else ("token", params.token_out)
        slot = self._slots_used[sender, channel]
        if slot == limit:
            raise InputError(
                f"client {sender} has no {channel} slot left in this epoch: "
                f"{channel}_out is {limit}"
            )
        self._slots_used[sender, channel] += 1
        if token is None:
            slot += params.token_out
        else:
            self._queued.append((sender, wire.CONTROL.size + slot * wire.TOKEN_BYTES, token.data))
        at = wire.CONTROL.size + params.token_out * wire.TOKEN_BYTES + slot * params.msg_size
        header = wire.MESSAGE.pack(receiver + 1, len(body), self._tag(receiver))
        self._queued.append((sender, at, header + body))

    def step(self) -> None:
        """Runs one epoch, in which every client sends a bundle."""
        self._run(self._queued)
        self._queued = []
        self._slots_used.clear()

    def inbox(self, client: int) -> list[Message]:
        """What the client received in the last epoch: token messages by slot, then ID messages."""
        params = self._params
        mailbox = self._mailbox(self._client("client", client))
        messages = []
        for slot in range(params.token_in + params.id_in):
            at = wire.NOTICE.size + slot * params.msg_size
            sender, length, _ = wire.MESSAGE.unpack_from(mailbox, at)
            if sender:
                body = mailbox[at + wire.MESSAGE.size :][:length]
                messages.append(
                    Message(sender - 1, body, "token" if slot < params.token_in else "id")
                )
        return messages

    def observed(self) -> list[Frame]:
        """What the network saw in the last epoch: each frame's link, round and size."""
        return list(self._fleet.frames)

    def _run(self, parts: list[tuple[int, int, bytes]]) -> None:
        if self._stopped:
            raise TeemsError(self._stopped)
        self._stopped = "an epoch of this simulation was interrupted; start a new one"
        for client, at, data in parts:
            offset, home = divmod(client, self._params.servers)
            self._groups[home].write(offset, at, data)
        for group in self._groups:
            group.begin_epoch()
        self._fleet.run_epoch()
        self._epoch += 1
        self._stopped = ""

    def _grantable(self, receiver: int, sender: int, last_epoch: int) -> tuple[int, int]:
        """A free slot and phase, the soonest first; failing that, one that the sender holds."""
        cycle, granted_in = self._params.token_cycle, self._epoch + 1
        renewable = []
        for epoch in range(granted_in + 1, min(granted_in + cycle, last_epoch) + 1):
            for slot in range(self._params.token_in):
                held = self._grants.get((receiver, slot, epoch % cycle))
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


def _check_memory(params: Params, backend: str) -> None:
    slots = params.token_out + params.id_out + params.token_in + params.id_in
    needed = params.clients * slots * params.msg_size  # The clients' own bundles and mailboxes.
    if needed <= available_memory_bytes():  # Otherwise there may not even be a plan.
        plan = plan_of(params)
        needed = params.servers * enclave_bytes(params, backend)
        needed += params.clients * (plan.bundle_bytes + plan.mailbox_bytes)
    if needed > (available := available_memory_bytes()):
        raise InputError(
            f"this simulation needs at least {format_bytes(needed)} of memory, "
            f"and {format_bytes(available)} is available"
        )
