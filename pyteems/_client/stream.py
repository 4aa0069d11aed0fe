"""Records that arrive exactly once and in order, over messages that may be lost or repeated.

Each direction is a byte stream cut at fixed offsets into chunks. A chunk always travels in the
same backlog cell, so a repeat takes no more room, and a chunk that has grown replaces itself.
"""

import struct
from dataclasses import dataclass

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

    @property
    def written(self) -> int:
        return self.acked + len(self.unacked)

    def limit(self, window: Window) -> int:
        """Bytes from here on would overwrite a cell that the peer may not have fetched."""
        return window.chunk_start(self.acked) + window.chunks * window.chunk_bytes

    def write(self, record: bytes) -> None:
        self.unacked += _LENGTH.pack(len(record)) + record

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
        self.unacked = self.unacked[received - self.acked :]
        self.acked = received
        # What it lacks although it has seen the epoch of the commit was lost, and goes again.
        if seen >= self.committed_epoch or self.committed < received:
            self.committed = received

    def accept(self, start: int, data: bytes) -> list[bytes]:
        """Returns the records that this completes. Data after a gap is dropped, and comes again."""
        if start > self.received:
            return []
        fresh = data[self.received - start :]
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
