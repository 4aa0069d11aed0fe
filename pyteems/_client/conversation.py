"""Everything that passes between this client and one contact, with no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pyteems._client.address import Address
from pyteems._client.lease import TokenClock
from pyteems._client.packets import Hello, Packet, announcing_cell, seal_note
from pyteems._client.party import Peer, next_generation
from pyteems._client.pieces import Piece
from pyteems._client.ratchet import Ratchet
from pyteems._client.stream import Stream, Window
from pyteems._formats.bundles import NO_TOKEN, Outgoing, terms

MAX_HELLO_GAP = 32
_FRAMED = 0x80  # In a record's first byte.
_SPARE_PACKETS = 4  # For bundles that come late or are lost.


@dataclass(frozen=True)
class Sent:
    """A packet on its way, and what follows once the fleet has committed it."""

    message: Outgoing
    packet: Packet
    in_turn: bool = True

    @property
    def end(self) -> int:
        return self.packet.start + len(self.packet.data)


@dataclass
class Conversation(Peer):
    address: Address
    write_key: bytes
    read_key: bytes
    lane: int  # The slot and phase that the contact may fill: phase * token_in + slot.
    generation: int = 0
    granted: bytes = NO_TOKEN  # Lets the contact write to us.
    passed_on: bytes = NO_TOKEN  # The newest of those that a committed packet carried.
    refusals: int = 0  # Requests for a token that failed in a row.
    held: bytes = NO_TOKEN  # Lets us write to the contact.
    held_failed: bool = False
    served_epoch: int = 0
    hello_epoch: int = 0  # When the next hello is due.
    hello_gap: int = 1
    heard_epoch: int = 0  # When a hello was last acted on.
    allowance: int = 0  # Packets that may still leave outside the contact's turn.
    peer_upgraded: bool = False  # Whether the contact reads version 2 of packets, and frames.
    note_is_next: bool = False  # Hellos and the note take turns.
    stream: Stream = field(default_factory=Stream)

    def __post_init__(self) -> None:
        if not self.stream.written:
            self.stream.write(self.ratchet.keys_record())
            self.allowance = 1 + _SPARE_PACKETS

    def can_write(self, epoch: int) -> bool:
        return not self.held_failed and epoch <= terms(self.held).last

    @property
    def awaits_first_grant(self) -> bool:
        return self.granted == NO_TOKEN and self.allowance > 0

    def retired(self) -> "Conversation":
        """All that stays of a removed contact. No name can equal this one."""
        nobody = Address(self.number, 0, b"", b"")
        blank = Conversation(f"\n{self.number}", nobody, b"", b"", self.lane, granted=self.granted)
        return replace(blank, number=self.number, blocked=True, removed=True)

    # Writing

    def has_room(self, window: Window) -> bool:
        return bool(self.ratchet.peer_keys) and self.stream.written < self.stream.limit(window)

    def runs_short(self, window: Window, in_flight: int) -> bool:
        """A file is encrypted only as it is needed, so that a text has little to wait for."""
        return self.stream.written - self.stream.committed < (in_flight + 1) * window.chunk_bytes

    def write(self, piece: Piece, own: Address) -> bool:
        """Encrypts a piece into the stream, unless the contact's keys turn out to be unusable."""
        try:
            record = self.ratchet.encrypt(bytes(piece), leads=bytes(own) < bytes(self.address))
        except ValueError:
            self.ratchet.peer_keys = b""
            return False
        self.stream.write(bytes([record[0] | _FRAMED * piece.is_framed]) + record[1:])
        return True

    def allow_written(self, window: Window) -> None:
        """Lets all that is in the stream take free slots, once. Only the user may cause this."""
        unsent = self.stream.written - window.chunk_start(self.stream.committed)
        self.allowance = -(-unsent // window.chunk_bytes) + _SPARE_PACKETS

    def next_packet(
        self, window: Window, seen: int, in_flight: Sequence[Sent], in_turn: bool
    ) -> Sent | None:
        """What is worth sending next. This changes nothing, since the bundle may never leave."""
        stream = self.stream
        cursor, reported, passed_on = stream.committed, stream.reported, self.passed_on
        for sent in in_flight:
            if sent.packet.generation == self.generation:
                reported, passed_on = sent.packet.received, sent.packet.token
                cursor = max(cursor, sent.end) if sent.packet.start <= cursor else cursor
        start, data = stream.chunk_at(cursor, window)
        if in_turn:
            # While bytes are unacknowledged a bare packet asks for a receipt that may be lost.
            is_due = bool(stream.unacked) or reported < stream.received or passed_on != self.granted
        else:
            is_due = bool(data) and self._may_take_free_slot(in_flight)
        return Sent(*self._seal(window, seen, start, data), in_turn) if is_due else None

    def _may_take_free_slot(self, in_flight: Sequence[Sent]) -> bool:
        """Whether a slot is free depends on other contacts, so each try tells this one a little.

        It can have bytes repeated at will, and an operator can let it read a packet and then hide
        the commit behind a crash. So every try counts. Without a token, it could not answer.
        """
        tries = sum(not sent.in_turn for sent in in_flight)
        return tries < self.allowance and self.granted != NO_TOKEN

    def _seal(self, window: Window, seen: int, start: int, data: bytes) -> tuple[Outgoing, Packet]:
        stream = self.stream
        packet = Packet(
            self.generation, self.granted, seen, stream.received, stream.acked, start, data
        )
        if self.peer_upgraded:
            crcs = stream.crc_at(start), stream.received_crc
            packet = replace(packet, start_crc=crcs[0], received_crc=crcs[1])
        cell = announcing_cell(window.cell(start) if data else window.chunks, window.chunks + 1)
        body = packet.seal(self.write_key, cell)
        return Outgoing(self.address.client, self.address.tag, body, self.held), packet

    def packet_left(self, sent: Sent) -> None:
        if not sent.in_turn:
            self.allowance = max(self.allowance - 1, 0)

    def packet_included(self, sent: Sent, epoch: int, token_valid: bool) -> None:
        self.served_epoch = epoch
        if not token_valid:
            self.held_failed |= sent.message.token == self.held
            return
        self.passed_on, self.hello_gap = sent.packet.token, MAX_HELLO_GAP
        if sent.packet.generation == self.generation:
            self.stream.reported = max(self.stream.reported, sent.packet.received)
            if sent.packet.data:
                self.stream.commit(sent.packet.start, sent.end, epoch)
            if self.stream.committed == self.stream.written:
                self.allowance = 0

    # Reading

    def receive(self, packet: Packet) -> list[Piece]:
        """Returns the pieces that this completes. The generation may change; see `restart`."""
        self.peer_upgraded, self.note = packet.upgraded, ""
        self._take_token(packet.token, packet.seen)
        if packet.generation < self.generation:
            self.stream.acknowledge(0, packet.seen)
            self.stream.owe_receipt()
            return []
        if packet.generation > self.generation:
            self._begin(packet.generation)
        if not self.stream.agrees_with(packet):
            self.restart()
            return []
        self.stream.acknowledge(packet.received, packet.seen)
        # What is not acknowledged stays with the sender.
        records = self.stream.accept(replace(packet, data=b"") if self.is_over_quota else packet)
        try:
            pieces = [read_record(self.ratchet, record) for record in records]
        except ValueError:
            self.restart()
            return []
        return [piece for piece in pieces if piece is not None]

    def _take_token(self, token: bytes, seen: int) -> None:
        is_newer = terms(token).granted > terms(self.held).granted
        if is_newer or (token != NO_TOKEN and not self.can_write(seen)):
            self.held, self.held_failed = token, False

    # Starting again

    def restart(self, epoch: int = 0) -> None:
        """Begins new streams and keys, for when one side's home was restored from an old copy.

        The caller then writes every undelivered envelope again.
        """
        self._begin(next_generation(self.generation, epoch))

    def _begin(self, generation: int) -> None:
        self.generation = generation
        self.stream, self.ratchet = Stream(), Ratchet.fresh()
        self.stream.write(self.ratchet.keys_record())

    def forget_history(self) -> None:
        """After a rollback no token or commit can be relied on, nor any epoch's number."""
        self.granted = self.passed_on = NO_TOKEN
        self.held_failed = True
        self.refusals = self.served_epoch = self.hello_epoch = self.heard_epoch = 0
        self.hello_gap, self.allowance = MAX_HELLO_GAP, 0
        self.stream.committed, self.stream.committed_epoch = self.stream.acked, 0
        self.stream.owe_receipt()

    # Hellos

    @property
    def is_new_request(self) -> bool:
        """The first few hellos after the user's `add` need not wait for their turn."""
        return self.hello_gap < MAX_HELLO_GAP

    def hello_due(self, clock: TokenClock) -> bool:
        """Holding a token does not end them, or one that fails would show that it had arrived."""
        has_offer = clock.is_live(self.granted, clock.lease.lifetime // 2)
        is_linked = self.can_write(clock.epoch) and clock.is_live(self.passed_on)
        return has_offer and not is_linked and clock.epoch >= self.hello_epoch

    def hello(self, own: Address) -> Outgoing:
        hello = Hello(self.generation, self.granted, self.ratchet.own_keys)
        if self.note and self.note_is_next:
            body = seal_note(self.write_key, own, self.note)
        else:
            body = hello.seal(self.write_key, own)
        return Outgoing(self.address.client, self.address.tag, body)

    def hello_sent(self, epoch: int, included: bool) -> None:
        if included:
            self.hello_epoch = epoch + self.hello_gap
            self.note_is_next = bool(self.note) and not self.note_is_next
        self.hello_gap = min(2 * self.hello_gap, MAX_HELLO_GAP)

    def receive_hello(self, hello: Hello, clock: TokenClock) -> None:
        """The generation may change; see `restart`."""
        if not clock.is_live(hello.token) or not self._needs_hello(clock):
            return
        self.held, self.held_failed = hello.token, False
        self.heard_epoch = clock.epoch
        if hello.generation > self.generation:
            self._begin(hello.generation)
        if hello.generation == self.generation and not self.ratchet.peer_keys:
            self.ratchet.peer_keys = hello.olm_keys

    def _needs_hello(self, clock: TokenClock) -> bool:
        """Acting on a hello shows its sender that it was admitted, so it must be the only way.

        The contact can spoil our token whenever it likes. It cannot undo that it was given one
        of ours, with which it can mend that, nor that a hello of its own has been acted on.
        """
        if self.can_write(clock.epoch) and clock.is_live(self.held):
            return False
        if self.held_failed and not clock.oldest_epoch:
            return True  # In version 1 only a failure shows that the fleet has forgotten a token.
        return not clock.is_live(self.passed_on) and self.heard_epoch < clock.oldest_grant


def read_record(ratchet: Ratchet, record: bytes) -> Piece | None:
    """None for a record of keys. Raises ValueError for a bad record."""
    kind, *_ = record[:1]
    plain = ratchet.read(bytes([kind & ~_FRAMED]) + record[1:])
    if plain is None:
        return None
    return Piece.from_frame(plain) if kind & _FRAMED else Piece(plain, is_framed=False)
