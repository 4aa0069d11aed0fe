"""Everything that passes between this client and one contact, with no I/O."""

from dataclasses import dataclass, field

from pyteems._client.address import Address
from pyteems._client.layout import NO_TOKEN, Outgoing, terms
from pyteems._client.packets import Hello, Packet
from pyteems._client.ratchet import Ratchet
from pyteems._client.stream import Stream, Window

_LAST_GENERATION = 2**32 - 1
_MAX_HELLO_GAP = 32


@dataclass(frozen=True)
class Sent:
    """A packet on its way, and what follows once the fleet has committed it."""

    message: Outgoing
    packet: Packet

    @property
    def end(self) -> int:
        return self.packet.start + len(self.packet.data)


@dataclass
class Conversation:
    name: str
    address: Address
    write_key: bytes
    read_key: bytes
    lane: int  # The slot and phase that the contact may fill: phase * token_in + slot.
    number: int = 0  # Given by the store.
    blocked: bool = False
    generation: int = 0
    granted: bytes = NO_TOKEN  # Lets the contact write to us.
    passed_on: bytes = NO_TOKEN  # The newest of those that a committed packet carried.
    refusals: int = 0  # Requests for a token that failed in a row.
    held: bytes = NO_TOKEN  # Lets us write to the contact.
    held_failed: bool = False
    served_epoch: int = 0
    hello_epoch: int = 0  # When the next hello is due.
    hello_gap: int = 1
    stream: Stream = field(default_factory=Stream)
    ratchet: Ratchet = field(default_factory=Ratchet.fresh)

    def __post_init__(self) -> None:
        if not self.stream.written:
            self.stream.write(self.ratchet.keys_record())

    def can_write(self, epoch: int) -> bool:
        return not self.held_failed and epoch <= terms(self.held).last

    def has_room(self, window: Window) -> bool:
        return bool(self.ratchet.peer_keys) and self.stream.written < self.stream.limit(window)

    def write(self, piece: bytes, own: Address) -> bool:
        """Encrypts a piece into the stream, unless the contact's keys turn out to be unusable."""
        try:
            record = self.ratchet.encrypt(piece, leads=bytes(own) < bytes(self.address))
        except ValueError:
            self.ratchet.peer_keys = b""
            return False
        self.stream.write(record)
        return True

    def next_packet(self, window: Window, seen: int, in_flight: Sent | None) -> Sent | None:
        """What is worth sending next. This changes nothing, since the bundle may never leave."""
        stream = self.stream
        cursor, reported, passed_on = stream.committed, stream.reported, self.passed_on
        if in_flight is not None and in_flight.packet.generation == self.generation:
            reported, passed_on = in_flight.packet.received, in_flight.packet.token
            if in_flight.packet.start <= cursor:
                cursor = max(cursor, in_flight.end)
        start, data = stream.chunk_at(cursor, window)
        # A bare packet does not move `received`, so it is never acknowledged in turn.
        if not data and reported >= stream.received and passed_on == self.granted:
            return None
        packet = Packet(
            self.generation, self.granted, seen, stream.received, stream.acked, start, data
        )
        body = packet.seal(self.write_key, window.cell(start) if data else window.chunks)
        return Sent(Outgoing(self.address.client, self.address.tag, body, self.held), packet)

    def packet_included(self, sent: Sent, epoch: int, token_valid: bool) -> None:
        self.served_epoch = epoch
        if not token_valid:
            self.held_failed |= sent.message.token == self.held
            return
        self.passed_on = sent.packet.token
        if sent.packet.generation == self.generation:
            self.stream.reported = max(self.stream.reported, sent.packet.received)
            if sent.packet.data:
                self.stream.commit(sent.packet.start, sent.end, epoch)

    def receive(self, packet: Packet) -> list[bytes]:
        """Returns the pieces that this completes. The generation may change; see `restart`."""
        self._take_token(packet.token)
        if packet.generation < self.generation:
            self.stream.acknowledge(0, packet.seen)
            return []
        if packet.generation > self.generation:
            self._begin(packet.generation)
        if packet.received > self.stream.written or packet.acked > self.stream.received:
            self.restart()
            return []
        self.stream.acknowledge(packet.received, packet.seen)
        try:
            pieces = [self.ratchet.read(r) for r in self.stream.accept(packet.start, packet.data)]
        except ValueError:
            self.restart()
            return []
        return [piece for piece in pieces if piece is not None]

    def restart(self) -> None:
        """Begins new streams and keys, for when one side's home was restored from an old copy.

        The caller then writes every undelivered envelope again.
        """
        self._begin(min(self.generation + 1, _LAST_GENERATION))

    def _begin(self, generation: int) -> None:
        self.generation = generation
        self.stream, self.ratchet = Stream(), Ratchet.fresh()
        self.stream.write(self.ratchet.keys_record())

    def hello_due(self, epoch: int) -> bool:
        """Depends on our own tokens and clock alone: a hello is never an answer to one."""
        has_offer = epoch < terms(self.granted).last
        return has_offer and not self.can_write(epoch) and epoch >= self.hello_epoch

    def hello(self, own: Address) -> Outgoing:
        hello = Hello(self.generation, self.granted, self.ratchet.own_keys)
        return Outgoing(self.address.client, self.address.tag, hello.seal(self.write_key, own))

    def hello_included(self, epoch: int) -> None:
        self.hello_epoch = epoch + self.hello_gap
        self.hello_gap = min(2 * self.hello_gap, _MAX_HELLO_GAP)

    def receive_hello(self, hello: Hello, epoch: int) -> None:
        # While the token channel works, a hello changes nothing, so it cannot serve as a probe.
        if self.can_write(epoch):
            return
        self._take_token(hello.token)
        if hello.generation == self.generation and not self.ratchet.peer_keys:
            self.ratchet.peer_keys = hello.olm_keys

    def _take_token(self, token: bytes) -> None:
        if terms(token).granted > terms(self.held).granted:
            self.held, self.held_failed = token, False
            self.hello_gap = 1
