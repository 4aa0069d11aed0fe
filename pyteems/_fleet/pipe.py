"""A supervisor's end of a stream of lines. It never blocks, whatever the other end does."""

import os
import select
from collections import deque

from pyteems._fleet.messages import READ_BYTES, Lines


class Pipe:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        os.set_blocking(read_fd, False)
        os.set_blocking(write_fd, False)
        self.ended = False
        # The owner counts these. Unlike a clock, they stand still while it is itself held up.
        self.quiet_beats = 0
        self._read_fd, self._write_fd = read_fd, write_fd
        self._lines = Lines()
        self._unsent: deque[memoryview] = deque()

    def register(self, poll: "select.poll") -> None:
        poll.register(self._read_fd, select.POLLIN)
        if self._unsent:
            also_reads = select.POLLIN if self._write_fd == self._read_fd else 0
            poll.register(self._write_fd, select.POLLOUT | also_reads)

    def write(self, data: bytes) -> None:
        """Hands it to the kernel in one call if there is room, and never joined to other data."""
        self._unsent.append(memoryview(data))
        if len(self._unsent) == 1:
            self._flush()

    def exchange(self, ready: set[int]) -> list[bytes]:
        """Writes what is waiting, and returns the lines that have come."""
        if self._write_fd in ready:
            self._flush()
        if self._read_fd not in ready:
            return []
        try:
            data = os.read(self._read_fd, READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        self.ended = not data
        self.quiet_beats = 0
        return self._lines.feed(data)

    def _flush(self) -> None:
        try:
            while self._unsent:
                first = self._unsent[0]
                if rest := first[os.write(self._write_fd, first) :]:
                    self._unsent[0] = rest
                else:
                    self._unsent.popleft()
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The reader is gone, which the other direction will show.
