"""The adversary's own clients, which send what they are told to and note all that they get."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from pyteems._audit.worlds.servers import Servers
from pyteems._audit.worlds.stepped_fleet import SteppedFleet
from pyteems._client.address import FLEET_BYTES, Address
from pyteems._client.conversation import read_record
from pyteems._client.packets import Hello, Packet, pair_keys
from pyteems._client.ratchet import Ratchet
from pyteems._client.session import Credentials, Mailbox, Session
from pyteems._client.stream import Stream
from pyteems._formats.bundles import NO_TOKEN, Grant, Outgoing, bundle_body, read_mailboxes, terms

_FAR_FUTURE = 2**40
_KEYS_BYTES = 67  # The first record of a stream.
_ENDLESS_RECORD = b"\xff\xff"


class Sighting(NamedTuple):
    """One message in a mailbox. The slots of ID mail come after those of token mail."""

    epoch: int
    slot: int
    sender: int
    size: int
    content: object


class Intruder:
    """Stays online, and sends a bundle only in the epochs in which `send` is called."""

    def __init__(self, servers: Servers, credentials: Credentials, private_key: bytes) -> None:
        self.id = credentials.client
        self.servers = servers
        self.session: Session | None = None
        self.sightings: list[Sighting] = []
        self.notices: list[tuple[object, ...]] = []
        self.granted = NO_TOKEN
        self._credentials = credentials
        self._private_key = private_key
        key = X25519PrivateKey.from_private_bytes(private_key).public_key().public_bytes_raw()
        self.address = Address(self.id, credentials.tag, key, servers.manifest.digest[:FLEET_BYTES])

    def go_online(self) -> None:
        self.session = self.servers.open_session(self._credentials)
        self.session.next_event()

    def go_offline(self) -> None:
        if self.session:
            self.servers.disconnect(self.id)
        self.session = None

    close = go_offline

    def probe(self, receiver: Address) -> Outgoing:
        return Outgoing(receiver.client, receiver.tag, b"probe")

    def send(
        self,
        grant: Grant | None = None,
        by_token: Sequence[Outgoing] = (),
        by_id: Sequence[Outgoing] = (),
    ) -> None:
        assert self.session
        body = bundle_body(self.servers.params, grant, by_token, by_id)
        self.session.send_bundle(self.servers.epoch - 1, body)
        self.servers.feed(self.id, self.session.take_output())

    def take(self, data: bytes) -> None:
        assert self.session
        self.session.receive(data)
        mailbox = self.session.next_event()
        assert isinstance(mailbox, Mailbox)
        epoch, plain = mailbox.delivery.epoch, mailbox.delivery.plain
        self.notices.append((epoch, mailbox.included, mailbox.valid_tokens, terms(mailbox.granted)))
        if mailbox.granted != NO_TOKEN:
            self.granted = mailbox.granted
        for _, slot, (sender, body) in read_mailboxes(self.servers.params, plain):
            self.sightings.append(Sighting(epoch, slot, sender, len(body), self._read(body)))

    def _read(self, body: bytes) -> object:
        return body


class HostileContact(Intruder):
    """Speaks the end-to-end layer with one victim. Each field of a packet can be overridden."""

    def befriend(self, victim: Address) -> None:
        self.victim = victim
        self.name = f"hostile{self.id}"
        self.phase = 0  # In which the victim may write.
        self.held = NO_TOKEN
        self.pieces: list[bytes] = []
        self.withholds_receipts = False  # For all but the victim's keys.
        self._write_key, self._read_key = pair_keys(self._private_key, self.address, victim)
        self.begin(0)

    def begin(self, generation: int) -> None:
        self.generation = generation
        self._stream, self._ratchet = Stream(), Ratchet.fresh()
        self._stream.write(self._ratchet.keys_record())
        self._stream.unacked += _ENDLESS_RECORD

    @property
    def is_acknowledged(self) -> bool:
        return self._stream.acked > 0

    def grant(self, last: int | None = None) -> Grant:
        return Grant(self.victim.client, self.victim.tag, 0, self.phase, last or _FAR_FUTURE)

    def spoilt_token(self, last: int) -> bytes:
        """Like the newest, but with another last epoch, which its MAC does not cover."""
        phase = terms(self.granted).phase
        return self.granted[:8] + struct.pack("<Q", phase << 48 | last) + self.granted[16:]

    def packet(self, fresh_bytes: int = 0, **overrides: object) -> Outgoing:
        """Fresh bytes complete no record, but call for a receipt."""
        stream, params = self._stream, self.servers.params
        stream.unacked += bytes(fresh_bytes)
        data = stream.unacked[: params.max_body // 2]
        received = min(stream.received, _KEYS_BYTES) if self.withholds_receipts else stream.received
        offsets = self.servers.epoch - 1, received, stream.acked, stream.acked
        packet = Packet(self.generation, self.granted, *offsets, data, stream.acked_crc)
        body = replace(packet, **overrides).seal(self._write_key, 0)  # type: ignore[arg-type]
        return Outgoing(self.victim.client, self.victim.tag, body, self.held)

    def hello(self, token: bytes | None = None) -> Outgoing:
        hello = Hello(self.generation, token or self.granted, self._ratchet.own_keys)
        body = hello.seal(self._write_key, self.address)
        return Outgoing(self.victim.client, self.victim.tag, body)

    def _read(self, body: bytes) -> object:
        """Leaves out nonces, Olm's keys, its ciphertext and their CRCs, which no seed fixes."""
        if hello := Hello.open(self._read_key, body):
            self.held = hello.token
            return {"generation": hello.generation, "token": terms(hello.token)}
        packet = Packet.open(self._read_key, body)
        if packet is None:
            return body
        self.held = packet.token
        if packet.generation > self.generation:
            self.begin(packet.generation)
        pieces = self._take_in(packet) if packet.generation == self.generation else []
        self.pieces += pieces
        crcs = {name: value is None for name, value in vars(packet).items() if "crc" in name}
        return vars(packet) | crcs | {"token": terms(packet.token), "cell": body[0], "data": pieces}

    def _take_in(self, packet: Packet) -> list[bytes]:
        self._stream.acknowledge(packet.received, packet.seen)
        try:
            pieces = [read_record(self._ratchet, each) for each in self._stream.accept(packet)]
        except ValueError:  # A restored victim has used one generation twice.
            return [b"unreadable"]
        # Less the random id.
        return [bytes(replace(p, data=p.data[:4] + p.data[12:])) for p in pieces if p]


def make_contact(fleet: SteppedFleet, contacts: Sequence[HostileContact]) -> None:
    """Behaves well until the victims, who are online, have had each contact's keys."""

    def is_done() -> bool:
        for contact in contacts:
            if contact.granted == NO_TOKEN:
                contact.send(contact.grant())
            else:
                contact.send(by_token=[contact.packet()])
        return all(contact.is_acknowledged for contact in contacts)

    fleet.run_until(is_done)
    fleet.run()
