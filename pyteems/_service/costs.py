"""What a fleet's settings cost in traffic and disk. None of it depends on the mail."""

from dataclasses import dataclass

from pyteems._formats.params import Params, has_board, plan_of
from pyteems._formats.wire import BATCH, FRAME, INCARNATION
from pyteems._host.board_log import LOG_TO_CELLS
from pyteems._host.stored_mail import fold_interval

_DAY_MS = 86_400_000
_MONTH_DAYS = 30
_PAGE_BYTES = 4096
_HISTORY_BYTES = 1024 * INCARNATION.size  # Of a state. A board seals only the part in use.
_PAGES_PER_COMMIT = 24  # SQLite's own tables and their journal, as measured on an empty fleet.


@dataclass(frozen=True)
class Costs:
    """The disk's figures are for all servers together."""

    user_bytes_a_month: float  # Up and down, for one who is always online.
    fixed_bytes_a_day: float  # Written however few users there are.
    user_bytes_a_day: float  # At most: for one who is away, or on a board for one online.
    user_bytes_kept: int
    idle_bytes_a_day: float | None = None  # On a board, with nobody online.

    @classmethod
    def of(cls, params: Params, epoch_ms: float) -> "Costs":
        plan, interval, epochs = plan_of(params), fold_interval(params), _DAY_MS / epoch_ms
        exchanged = 2 * (FRAME.size + BATCH.size) + plan.bundle_bytes + plan.mailbox_bytes
        if has_board(params):
            # The log ends in the middle of a page, and the status has one of its own.
            state = _in_pages(plan.state_bytes - _HISTORY_BYTES) + _PAGE_BYTES
            return cls(
                exchanged * epochs * _MONTH_DAYS,
                (params.servers * state + _PAGE_BYTES) * epochs,
                plan.posts_bytes * (1 + 1 / LOG_TO_CELLS) * epochs,
                plan.cells_bytes * (1 + LOG_TO_CELLS),
                (params.servers + 1) * _PAGE_BYTES * epochs,
            )
        commit = 2 * plan.state_bytes + _PAGES_PER_COMMIT * _PAGE_BYTES
        # The part of a parcel that shares a page with others is journalled when it is deleted.
        absent = plan.parcel_bytes + plan.folded_bytes / interval + 2 * _shared(plan.parcel_bytes)
        return cls(
            exchanged * epochs * _MONTH_DAYS,
            params.servers * commit * epochs,
            absent * epochs,
            plan.folded_bytes + interval * plan.parcel_bytes,
        )

    def describe(self, clients: int) -> str:
        most = self.fixed_bytes_a_day + clients * self.user_bytes_a_day
        if self.idle_bytes_a_day is not None:
            return (
                f"A user who stays online moves {decimal_bytes(self.user_bytes_a_month)} a month,"
                " or a K-th of that with --pace K. The servers write about"
                f" {decimal_bytes(self.idle_bytes_a_day)} a day to disk with nobody online, and"
                f" {decimal_bytes(most)} a day, in up to"
                f" {decimal_bytes(clients * self.user_bytes_kept)} of space, if all {clients} are."
            )
        return (
            f"A user who stays online moves {decimal_bytes(self.user_bytes_a_month)} a month."
            f" The servers write about {decimal_bytes(self.fixed_bytes_a_day)} a day to disk, and"
            f" {decimal_bytes(self.user_bytes_a_day)} more for each user who is away:"
            f" {decimal_bytes(most)} a day, in {decimal_bytes(clients * self.user_bytes_kept)} of"
            f" space, if all {clients} are. A longer --epoch-ms lowers the traffic and the writing"
            " in proportion."
        )


def _in_pages(size_bytes: int) -> int:
    return -(-size_bytes // _PAGE_BYTES) * _PAGE_BYTES


def _shared(row_bytes: int) -> int:
    return row_bytes % _PAGE_BYTES


def decimal_bytes(count: float) -> str:
    """In the decimal units in which data plans and drives are sold."""
    for unit in ("kB", "MB", "GB", "TB", "PB"):
        count /= 1000
        if count < 999.5 or unit == "PB":
            break
    return f"{count:.{1 if count < 9.95 else 0}f} {unit}"
