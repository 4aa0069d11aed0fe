"""The table of follows, as the home wants it and as the enclave has it."""

import struct
from typing import NamedTuple

from pyteems._formats.board import Follow, pack_table
from pyteems._formats.params import Params


class Table(NamedTuple):
    """By place. The number of an empty place is 0."""

    numbers: tuple[int, ...]
    follows: tuple[Follow, ...]
    turn: int


class Attachment:
    """Shared by the link and the mail handler. Each attribute has one writer, and is immutable."""

    def __init__(self, params: Params, wanted: Table) -> None:
        self.wanted = wanted  # From the mail handler.
        self.numbers: tuple[int, ...] | None = None  # Of the session's follows, once it has begun.
        self.history: tuple[tuple[bytes, int], ...] = ()
        self._params = params

    def begin(self, history: tuple[tuple[bytes, int], ...]) -> bytes:
        """The table for a new session. Its cursors may lag, which only repeats some posts."""
        wanted = self.wanted
        self.numbers, self.history = wanted.numbers, history
        return pack_table(self._params, wanted.follows, wanted.turn)

    def change(self, place: int, number: int) -> None:
        assert self.numbers is not None
        self.numbers = (*self.numbers[:place], number, *self.numbers[place + 1 :])

    def legend(self) -> bytes:
        """Is saved behind each mailbox, whose posts name only places."""
        return struct.pack(f"<{self._params.follows}I", *self.numbers or ())


def read_legend(params: Params, saved: bytes) -> tuple[int, ...]:
    legend = struct.Struct(f"<{params.follows}I")
    return legend.unpack_from(saved, len(saved) - legend.size)
