"""Standard streams that may be closed, full, a broken pipe or in any encoding.

A result that cannot be written is an error. A remark that cannot be written stops no work.
"""

import io
import os
import select
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from typing_extensions import Buffer


class OutputError(Exception):
    """Standard output refused a write. No OSError, which a command would blame on its files."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"cannot write to standard output: {cause.strerror}")
        self.reader_left = isinstance(cause, BrokenPipeError)


class _Writer(io.FileIO):
    """Standard error, or standard output, whose first failure is raised."""

    _failed = False

    def write(self, data: "Buffer", /) -> int:
        try:
            while (written := super().write(data)) is None:  # Another program left it non-blocking.
                select.select([], [self], [])
        except OSError as error:
            if self.fileno() == 1 and not self._failed:
                self._failed = True
                raise OutputError(error) from None
            return memoryview(data).nbytes
        return written


def guard_standard_streams() -> None:
    """Streams that a calling program has replaced stay as they are."""
    # A closed descriptor is taken, or the next file that we open would receive the stream.
    # Read-only, so that writes to it still fail.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(2, sys.stderr)


def _guarded(descriptor: int, original: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Writer(descriptor, "w", closefd=False)),
        encoding=original.encoding if original else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )
