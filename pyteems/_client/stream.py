"""Records that arrive exactly once and in order, over messages that may be lost or repeated.

Each direction is a byte stream cut at fixed offsets into chunks. A chunk always travels in the
same backlog cell, so a repeat takes no more room, and a chunk that has grown replaces itself.
"""

import struct
import zlib
from dataclasses import dataclass

from pyteems._client.packets import Packet

_LENGTH = struct.Struct("<H")


@dataclass(frozen=True)
class Window:
    chunk_bytes: int
    chunks: int  # That may be unacknowledged. The cell with this number is for bare packets.

    def cell(self, offset: int) -> int:
        return offset // self.chunk_bytes % self.chunks

    def chunk_start(self, offset: int) -> int:
        return offset - offset % self.chunk_bytes


@dataclass
class Stream:
    """Both directions between two clients, as one of them sees it. Offsets count bytes."""

    acked: int = 0
    committed: int = 0
    committed_epoch: int = 0
    unacked: bytes = b""
    received: int = 0
    reported: int = 0  # How much of `received` the peer has been told.
    partial: bytes = b""  # The start of a record.
    acked_crc: int = 0  # Of our stream up to `acked`.
    received_crc: int | None = 0  # Of the peer's. Unknown if version 1 carried some of it.

    @property
    def written(self) -> int:
        return self.acked + len(self.unacked)

    def limit(self, window: Window) -> int:
        """Bytes from here on would overwrite a cell that the peer may not have fetched."""
        return window.chunk_start(self.acked) + window.chunks * window.chunk_bytes

    def write(self, record: bytes) -> None:
        self.unacked += _LENGTH.pack(len(record)) + record

    def crc_at(self, offset: int) -> int:
        """Of our stream, up to an offset from `acked` to `written`."""
        return zlib.crc32(self.unacked[: offset - self.acked], self.acked_crc)

    def agrees_with(self, packet: Packet) -> bool:
        """False if the peer knows other streams, as when either home is an old copy."""
        is_in_range = packet.received <= self.written and packet.acked <= self.received
        return is_in_range and self._crcs_agree(packet)

    def _crcs_agree(self, packet: Packet) -> bool:
        """Offsets alone can agree although a restored home has written other bytes."""
        ours = self.crc_at(packet.received) if packet.received >= self.acked else None
        pairs = (ours, packet.received_crc), (self.received_crc, packet.crc_at(self.received))
        return all(None in pair or pair[0] == pair[1] for pair in pairs)

    def owe_receipt(self) -> None:
        self.reported = -1

    def chunk_at(self, cursor: int, window: Window) -> tuple[int, bytes]:
        """The start and bytes of the chunk that carries on from `cursor`; none if it cannot."""
        if cursor >= min(self.written, self.limit(window)):
            return cursor, b""
        boundary = window.chunk_start(cursor)
        start, end = max(boundary, self.acked), boundary + window.chunk_bytes
        return start, self.unacked[start - self.acked : end - self.acked]

    def commit(self, start: int, end: int, epoch: int) -> None:
        if start <= self.committed < end:
            self.committed, self.committed_epoch = end, epoch

    def acknowledge(self, received: int, seen: int) -> None:
        """Takes the peer's word that it had `received` bytes after its mail up to epoch `seen`."""
        if received < self.acked:
            return
        self.acked_crc = self.crc_at(received)
        self.unacked = self.unacked[received - self.acked :]
        self.acked = received
        # What it lacks although it has seen the epoch of the commit was lost, and goes again.
        if seen >= self.committed_epoch or self.committed < received:
            self.committed = received

    def accept(self, packet: Packet) -> list[bytes]:
        """Returns the records that this completes. Data after a gap is dropped, and comes again."""
        if packet.start > self.received:
            self.owe_receipt()
            return []
        self.reported = min(self.reported, packet.acked)
        fresh = packet.data[self.received - packet.start :]
        if self.received_crc is None:
            self.received_crc = packet.crc_at(self.received)
        if fresh and self.received_crc is not None:
            # A client of version 1 will start its checksum anew when it is upgraded.
            self.received_crc = zlib.crc32(fresh, self.received_crc) if packet.upgraded else None
        self.received += len(fresh)
        self.partial += fresh
        records = []
        while len(self.partial) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self.partial)[0]
            if len(self.partial) < end:
                break
            records.append(self.partial[_LENGTH.size : end])
            self.partial = self.partial[end:]
        return records
