"""Everything that passes between this client and one contact on a board, with no I/O.

Each side makes one offer in a generation, and two offers give the labels. A side that sees a higher
generation adopts it. One that sees a second offer, or a lower generation once it has labels, knows
that the contact has lost its state, and begins the next.
"""

import os
from dataclasses import dataclass, field

from pyteems._client.address import BoardAddress
from pyteems._client.board_keys import KEY_BYTES, OwnKeys, agree, derive_label, public_key
from pyteems._client.pair_posts import Chunk, PairHello
from pyteems._client.party import Peer, next_generation
from pyteems._client.pieces import Piece
from pyteems._client.ratchet import Ratchet

MOST_SWITCHES = 2**16 - 1


@dataclass
class Pair(Peer):
    address: BoardAddress
    write_key: bytes  # For hellos, like the next.
    read_key: bytes
    hellos: bytes  # The posting key for ours.
    kind: str = "pair"
    verify_key: bytes = b""
    has_met: bool = False  # In any generation, on any fleet.
    switches: int = 0
    peer_switches: int = 0
    waiting_hello: bytes = b""  # The contact's newest, until it is acted on.
    is_hello_due: bool = True
    hello_time: float = 0
    # The rest belongs to one generation.
    generation: int = 0
    ephemeral: bytes = field(default_factory=lambda: os.urandom(KEY_BYTES))  # Until it is used.
    own_offer: bytes = b""
    peer_offer: bytes = b""
    posting: bytes = b""
    posting_secret: bytes = b""
    reading: bytes = b""  # Before there are labels, empty or where the contact's hello will be.
    reading_secret: bytes = b""
    is_heard: bool = False  # A chunk has come, so the contact has our hello.
    written: int = 0
    written_crc: int = 0
    committed: int = 0
    acked: int = 0
    received: int = 0
    received_crc: int = 0
    reported: int = 0
    floor: int = 0

    def __post_init__(self) -> None:
        self.own_offer = self.own_offer or public_key(self.ephemeral)

    @property
    def gives_receipts(self) -> bool:
        return self.switches % 2 == 0

    @property
    def gets_receipts(self) -> bool:
        return self.peer_switches % 2 == 0

    def switch_receipts(self) -> None:
        self.switches += 1
        if self.is_heard:
            self.reported = -1
        else:
            self.is_hello_due, self.hello_time = True, 0

    # Shaking hands

    def hello(self, own: OwnKeys) -> PairHello:
        return PairHello(
            *(self.generation, self.switches, bool(self.peer_offer), self.own_offer),
            *(self.ratchet.own_keys, own.hellos.posting, own.signer.verify_key, self.note),
        )

    def receive_hello(self, hello: PairHello, own: OwnKeys) -> None:
        """`own_offer` changes if a generation begins; see `restart`."""
        self.hellos, self.verify_key = hello.hellos, hello.verify_key
        if hello.offer == self.peer_offer:
            self.peer_switches = max(self.peer_switches, hello.switches)
            return
        if hello.generation > self.generation:
            self._begin(hello.generation)
        if self.peer_offer:
            self.restart()
        elif hello.generation < self.generation:
            self.is_hello_due = True
        else:
            self._take_offer(hello, own)

    def _take_offer(self, hello: PairHello, own: OwnKeys) -> None:
        try:
            shared = agree(self.ephemeral, hello.offer)
        except ValueError:
            return
        start = b"pair" + own.fleet + self.generation.to_bytes(4, "little")
        ours = derive_label(shared + self.write_key, start + self.own_offer + hello.offer)
        theirs = derive_label(shared + self.read_key, start + hello.offer + self.own_offer)
        self.posting, self.posting_secret = ours.posting, ours.secret
        self.reading, self.reading_secret = theirs.reading, theirs.secret
        self.ephemeral, self.peer_offer, self.ratchet.peer_keys = b"", hello.offer, hello.olm_keys
        self.peer_switches, self.has_met, self.note = hello.switches, True, ""
        self.is_hello_due |= not hello.is_answer

    def restart(self, epoch: int = 0) -> None:
        """The caller then drops this generation's posts, and writes undelivered letters again."""
        self._begin(next_generation(self.generation, epoch))

    def _begin(self, generation: int) -> None:
        self.generation, self.ratchet = generation, Ratchet.fresh()
        self.ephemeral = os.urandom(KEY_BYTES)
        self.own_offer, self.peer_offer = public_key(self.ephemeral), b""
        if self.posting:
            self.posting = self.posting_secret = self.reading = self.reading_secret = b""
        self.is_hello_due, self.is_heard = True, False
        self.written = self.written_crc = self.committed = self.acked = 0
        self.received = self.received_crc = self.reported = self.floor = 0

    # Chunks

    def write(self, piece: Piece | None, floor: int, own: OwnKeys) -> Chunk:
        """With no piece, a bare receipt. Raises ValueError if the contact's keys are unusable."""
        leads = own.public < self.address.key
        record = b"" if piece is None else self.ratchet.encrypt(bytes(piece), leads)
        receipt = self.switches, self.received, self.received_crc
        chunk = Chunk(*receipt, self.written, self.written_crc, floor, record)
        self.written, self.written_crc = self.written + bool(record), chunk.end_crc
        self.reported = self.received
        return chunk

    def agrees_with(self, chunk: Chunk, acknowledged: Chunk | None) -> bool:
        """False if the contact has other chunks than ours, as when this home is an old copy."""
        is_same = acknowledged is None or acknowledged.end_crc == chunk.received_crc
        return chunk.received <= self.written and is_same

    def take_header(self, chunk: Chunk) -> None:
        if self.is_hello_due:  # All that it could still tell is a switch.
            self.reported = -1
        self.is_heard, self.is_hello_due = True, False
        self.peer_switches = max(self.peer_switches, chunk.switches)
        self.acked, self.floor = max(self.acked, chunk.received), max(self.floor, chunk.floor)

    def read(self, chunk: Chunk) -> Piece:
        """The next chunk, or the first after a gap. Raises ValueError if it does not fit."""
        if chunk.serial == self.received and chunk.start_crc != self.received_crc:
            raise ValueError("the contact has written other chunks before this one")
        self.received, self.received_crc = chunk.serial + 1, chunk.end_crc
        return Piece.from_frame(self.ratchet.read(chunk.record) or b"")
