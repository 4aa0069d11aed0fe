"""The messenger's work for contacts on a board. The caller holds the transaction.

A contact's follow and posts have its number as their tag. Its hello or receipt has no serial.
"""

import time

from pyteems._client import membership, reception
from pyteems._client.board_limits import OWNER, piece_bytes, shared_cells
from pyteems._client.home import Home
from pyteems._client.notices import Notices
from pyteems._client.pair import Pair
from pyteems._client.pair_posts import Chunk, PairHello
from pyteems._formats.board import Upload

_OF_PAIR = f"owner = '{OWNER}' AND tag = ?"
_CHUNKS_FOR_A_RECEIPT = 16  # While a letter is still arriving.
# A contact can call for a hello at will, and would time that in place of a receipt.
_HELLO_SECONDS_WITHOUT_RECEIPTS = 3600


class PairHandler:
    def __init__(self, home: Home, notices: Notices) -> None:
        self._home = home
        self._store, self._board, self._keys = home.store, home.board, home.keys
        self._params = home.manifest.params
        self._notices = notices
        self._midway: set[int] = set()  # Whose last chunk of this round left a letter unfinished.

    def begin_round(self) -> None:
        self._midway.clear()

    def restored(self, epoch: int) -> None:
        for pair in self._store.pairs():
            pair.hello_time = 0
            self._restart(pair, epoch)
            self._store.save_conversation(pair)

    # Hellos

    def receive_hello(self, body: bytes, epoch: int) -> None:
        sender = PairHello.claimed_sender(body)
        if sender is None or sender.key == self._keys.public:
            return
        try:
            hello = PairHello.open(self._keys.static_labels(sender.key)[1].secret, body)
        except ValueError:
            return
        if hello is None:
            return
        for pair in self._store.pairs("substr(address, 1, 32) = ?", sender.key):
            pair.address, pair.waiting_hello = sender, body
            self._store.save_conversation(pair)
            return
        self._store.add_request(sender, epoch, body=body, note=hello.note)

    def act_on_hellos(self) -> None:
        for pair in self._store.pairs("waiting_hello != x'' AND NOT blocked"):
            offer, hello = pair.own_offer, PairHello.open(pair.read_key, pair.waiting_hello)
            pair.waiting_hello = b""
            if hello is not None:
                pair.receive_hello(hello, self._keys)
            if pair.own_offer != offer:
                self._leave_generation(pair)
            if pair.has_changed_identity():
                self._notices.changed_keys(pair)
            self._store.save_conversation(pair)

    def hellos_due(self) -> list[int]:
        return self._numbers(
            "is_hello_due AND (switches % 2 = 0 OR abs(? - hello_time) >= ?)",
            *(time.time(), _HELLO_SECONDS_WITHOUT_RECEIPTS),
        )

    def post_hello(self, number: int) -> bool:
        (pair,) = self._store.pairs("number = ?", number)
        hello = pair.hello(self._keys)
        body = hello.seal(pair.write_key, self._home.board_address(), self._keys.signer)
        pair.is_hello_due, pair.hello_time = False, time.time()
        return self._post_in_own_cell(pair, pair.hellos, body)

    def _restart(self, pair: Pair, epoch: int = 0) -> None:
        pair.restart(epoch)
        self._leave_generation(pair)

    def _leave_generation(self, pair: Pair) -> None:
        self._board.release_all(_OF_PAIR, pair.number)
        self._store.rewind(pair.number)
        membership.tell_again(self._home, pair)

    # Reading

    def receive(self, number: int, body: bytes, epoch: int) -> None:
        for pair in self._store.pairs("number = ?", number):
            if not pair.reading_secret:
                self.receive_hello(body, epoch)
            elif chunk := Chunk.open(pair.reading_secret, body):
                try:
                    self._take_chunk(pair, chunk, epoch)
                except ValueError:
                    self._restart(pair)
                self._store.save_conversation(pair)

    def _take_chunk(self, pair: Pair, chunk: Chunk, epoch: int) -> None:
        store, number = self._store, pair.number
        last = self._board.posts(f"{_OF_PAIR} AND serial = ?", number, chunk.received - 1)
        acknowledged = Chunk.open(pair.posting_secret, last[0]["body"]) if last else None
        if not pair.agrees_with(chunk, acknowledged):
            raise ValueError("the contact has other chunks than ours")
        pair.take_header(chunk)
        self._board.release_all(f"{_OF_PAIR} AND serial < ?", number, pair.acked)
        store.mark_delivered(number, pair.acked)
        if not pair.gets_receipts:
            self._board.unpin(f"{_OF_PAIR} AND serial NOT NULL", number)
        if chunk.record and chunk.serial >= pair.received:
            store.keep_early(number, 0, chunk.serial, bytes(chunk), self._params.post_keep)
        while early := store.take_early(number, 0, max(pair.received, pair.floor)):
            self._read(pair, Chunk.from_bytes(early[1]), epoch)

    def _read(self, pair: Pair, chunk: Chunk, epoch: int) -> None:
        if chunk.serial > pair.received:
            self._store.drop_pieces(pair.number, 0)
            self._notices.gap(pair)
        arrival = self._store.add_piece(pair.number, pair.read(chunk))
        self._midway.discard(pair.number)
        if arrival is None:
            self._midway.add(pair.number)
        elif arrival.is_control:
            membership.receive(self._home, pair, arrival.envelope.content, epoch)
        else:
            reception.keep(self._home, self._notices, pair, arrival)

    # Writing

    def note_commits(self) -> None:
        """A rollback can take commits back."""
        self._store.run(
            "WITH now AS (SELECT number, coalesce((SELECT min(serial) FROM posts "
            "INDEXED BY posts_by_state WHERE state = 'queued' AND owner = ? "
            "AND tag = conversations.number), written) AS committed FROM conversations "
            "WHERE kind = 'pair' AND acked < written) "
            "UPDATE conversations SET committed = now.committed FROM now "
            "WHERE conversations.number = now.number AND conversations.committed != now.committed",
            OWNER,
        )
        self._store.finish(
            "EXISTS (SELECT 1 FROM conversations WHERE number = conversation "
            "AND peer_switches % 2 AND ends_at <= committed)",
            fate="committed",
        )

    def receipts_due(self) -> list[int]:
        rows = self._store.run(
            "SELECT number, received - reported FROM conversations WHERE kind = 'pair' "
            "AND NOT blocked AND is_heard AND reported < received AND (switches % 2 = 0 "
            "OR reported < 0)"
        )
        return [n for n, owed in rows if n not in self._midway or owed >= _CHUNKS_FOR_A_RECEIPT]

    def post_receipt(self, number: int) -> bool:
        (pair,) = self._store.pairs("number = ?", number)
        chunk = pair.write(None, self._floor(pair), self._keys)
        return self._post_in_own_cell(pair, pair.posting, chunk.seal(pair.posting_secret))

    def post_piece(self, pair: Pair, is_file: bool) -> bool:
        if not pair.posting or pair.is_hello_due or not self._has_cell(pair, is_file):
            return False
        outbound = self._store.next_piece(pair.number, is_file, piece_bytes(self._params, "pair"))
        assert outbound is not None
        try:
            chunk = pair.write(outbound.piece, self._floor(pair), self._keys)
        except ValueError:
            return False
        upload = Upload(0, pair.posting, chunk.seal(pair.posting_secret))
        self._board.post(OWNER, pair.number, upload, pinned=pair.gets_receipts, serial=chunk.serial)
        self._store.piece_written(outbound, pair.written)
        self._store.save_conversation(pair)
        return True

    def _has_cell(self, pair: Pair, is_file: bool) -> bool:
        needs_shared = pair.gets_receipts and self._lowest_serial(pair, "pinned") is not None
        if needs_shared and shared_cells(self._store, self._board, self._params, is_file) <= 0:
            return False
        return self._board.has_cell()

    def _floor(self, pair: Pair) -> int:
        lowest = self._lowest_serial(pair, "pinned OR state = 'queued'")
        return pair.written if lowest is None else lowest

    def _lowest_serial(self, pair: Pair, condition: str) -> int | None:
        query = f"SELECT min(serial) FROM posts WHERE {_OF_PAIR} AND ({condition})"
        lowest: int | None = self._store.run(query, pair.number).fetchone()[0]
        return lowest

    def _post_in_own_cell(self, pair: Pair, key: bytes, body: bytes) -> bool:
        earlier = self._board.posts(f"{_OF_PAIR} AND serial IS NULL", pair.number)
        replacing, upload = earlier[0]["number"] if earlier else None, Upload(0, key, body)
        if not self._board.post(OWNER, pair.number, upload, pinned=True, replacing=replacing):
            return False
        self._store.save_conversation(pair)
        return True

    def _numbers(self, condition: str, *values: object) -> list[int]:
        query = "SELECT number FROM conversations WHERE kind = 'pair' AND NOT blocked"
        return [number for (number,) in self._store.run(f"{query} AND {condition}", *values)]
