"""The parcels that wait in a server's database. One that is damaged costs only its own epochs.

The host can check a parcel's shape. Only the enclave can check its contents, and a fold fails
without saying where, so a run that fails is folded again one parcel at a time.
"""

import sqlite3
from itertools import pairwise
from typing import NamedTuple

from pyteems import _core
from pyteems._formats.params import Params, plan_of
from pyteems._formats.wire import FRAME, PARCEL, VERSION, Kind

_PIECE_BYTES = 2**20
_LEAST_WAITING = 4  # An online client has up to three parcels that it has yet to report.
_LEAST_FOLDS = 16
_MOST_CHECKS = 4  # In one epoch.
_MOST_KEPT_ASIDE = 256
_ALL_EPOCHS = 2**62
_TABLES = ("folds", "parcels")


def fold_interval(params: Params) -> int:
    """How many parcels wait before a fold: about as many as the fold itself is large."""
    return max(params.token_cycle * params.backlog, _LEAST_WAITING)


class _Parcel(NamedTuple):
    table: str
    rowid: int
    first: int
    last: int
    frame: bytes


class StoredMail:
    """Its caller owns the transactions and the errors."""

    def __init__(self, db: sqlite3.Connection, params: Params) -> None:
        plan = plan_of(params)
        self._db, self._interval = db, fold_interval(params)
        self._frame_bytes = {"parcels": plan.parcel_bytes, "folds": plan.folded_bytes}
        self._buffer = memoryview(bytearray(max(_PIECE_BYTES, plan.parcel_bytes)))
        # What has been found since the last epoch, by client and last epoch: words and the frame.
        self._damage: dict[tuple[int, int], tuple[str, bytes]] = {}
        self._obsolete: set[tuple[str, int]] = set()  # Tables and rowids.
        self._oldest_sent: dict[int, int] = {}  # By client.
        self._to_check: dict[int, None] = {}  # Clients, in the order in which they came.

    def waiting(self, client: int) -> bytes:
        """Leaves out what has the wrong shape. Checking the rest costs as much as a fold."""
        runs = self._runs(client, 0, _ALL_EPOCHS)
        if runs:
            # A client that comes twice for one parcel may be unable to get past it.
            if self._oldest_sent.get(client) == runs[0][0].last:
                self._to_check[client] = None
            self._oldest_sent[client] = runs[0][0].last
        return b"".join(parcel.frame for run in runs for parcel in run)

    def count_set_aside(self) -> int:
        return int(self._db.execute("SELECT max(rowid) FROM set_aside").fetchone()[0] or 0)

    def save_epoch(self, enclave: _core.Enclave) -> list[str]:
        """Returns a sentence for each loss that is new."""
        progress = enclave.progress()
        epoch = progress.epoch
        saved = self._insert_parcels(enclave, epoch)
        for client, oldest in self._due_for_folding(epoch, progress.enrolled):
            if oldest > saved.get(client, 0):
                # This epoch stays out of the fold, since it may yet be forgotten.
                self._fold(enclave, client, saved.get(client, 0), epoch - 1)
        for client in list(self._to_check)[:_MOST_CHECKS]:
            del self._to_check[client]
            for run in self._runs(client, saved.get(client, 0), epoch - 1):
                self._fold_run(enclave, client, run)
        news = self._set_aside()
        # By rowid, which makes SQLite notice a damaged index instead of passing a row over.
        for table, rowid in sorted(self._obsolete):
            self._db.execute(f"DELETE FROM {table} WHERE rowid = ?", [rowid])
        self._obsolete.clear()
        for table in _TABLES:
            delete = f"DELETE FROM {table} WHERE client = ? AND epoch <= ?"
            self._db.executemany(delete, saved.items())
        return news

    def _insert_parcels(self, enclave: _core.Enclave, epoch: int) -> dict[int, int]:
        """Returns, for each client, the epoch up to which it has saved its mail."""
        saved: dict[int, int] = {}
        cursor, parcel_bytes = 0, self._frame_bytes["parcels"]
        while True:
            size, cursor = enclave.seal_parcels(cursor, self._buffer)
            if not size:
                return saved
            rows = []
            for at in range(0, size, parcel_bytes):
                client, *_, saved_epoch = PARCEL.unpack_from(self._buffer, at + FRAME.size)
                rows.append((client, epoch, self._buffer[at : at + parcel_bytes]))
                saved[client] = saved_epoch
            self._db.executemany("REPLACE INTO parcels VALUES (?, ?, ?)", rows)

    def _due_for_folding(self, epoch: int, enrolled: int) -> list[tuple[int, int]]:
        """At most twice the steady rate, or clients who left together would stall an epoch."""
        return self._db.execute(
            "SELECT client, min(epoch) FROM parcels GROUP BY client HAVING min(epoch) <= ?"
            " ORDER BY min(epoch) LIMIT ?",
            [epoch - self._interval, max(_LEAST_FOLDS, 2 * enrolled // self._interval)],
        ).fetchall()

    def _fold(self, enclave: _core.Enclave, client: int, saved: int, last: int) -> None:
        for run in self._runs(client, saved, last):
            folds = self._fold_run(enclave, client, run)
            for parcel in run:
                if parcel.table == "folds" and parcel.last in folds:
                    del folds[parcel.last]  # Nothing was added to it.
                else:
                    self._obsolete.add((parcel.table, parcel.rowid))
            rows = [(client, *fold) for fold in folds.items()]
            self._db.executemany("REPLACE INTO folds VALUES (?, ?, ?)", rows)

    def _fold_run(
        self, enclave: _core.Enclave, client: int, run: list[_Parcel]
    ) -> dict[int, bytes]:
        """By last epoch: one fold, or one for each stretch between damaged parcels."""
        if whole := _folded(enclave, b"".join(parcel.frame for parcel in run)):
            return {run[-1].last: whole}
        folds: dict[int, bytes] = {}
        for parcel in run:
            before = folds.get(parcel.first - 1)
            if before and (longer := _folded(enclave, before + parcel.frame)):
                del folds[parcel.first - 1]
                folds[parcel.last] = longer
            elif alone := _folded(enclave, parcel.frame):
                folds[parcel.last] = alone
            else:
                self._note_damaged(client, parcel)
        return folds

    def _runs(self, client: int, saved: int, last: int) -> list[list[_Parcel]]:
        """The parcels of the right shape after `saved` and up to `last`, cut at each gap."""
        runs: list[list[_Parcel]] = []
        for table in _TABLES:
            for rowid, epoch, frame in self._db.execute(
                f"SELECT rowid, epoch, CAST(coalesce(frame, '') AS BLOB) FROM {table}"
                " WHERE client = ? AND epoch > ? AND epoch <= ? ORDER BY epoch",
                [client, saved, last],
            ):
                if not (header := self._header(client, table, epoch, frame)):
                    self._note_damaged(client, _Parcel(table, rowid, epoch, epoch, frame))
                    continue
                first = header[4]
                if table == "folds" or not runs or runs[-1][-1].last + 1 != first:
                    runs.append([])
                runs[-1].append(_Parcel(table, rowid, first, epoch, frame))
        for before, after in pairwise(runs):
            if before[-1].last + 1 < after[0].first:
                gap = _epochs(before[-1].last + 1, after[0].first - 1)
                words = f"client {client}'s stored mail of {gap} is missing"
                self._damage.setdefault((client, after[0].first - 1), (words, b""))
        return runs

    def _header(self, client: int, table: str, epoch: int, frame: bytes) -> tuple[int, ...] | None:
        """None unless the frame is what its row says."""
        size = self._frame_bytes[table]
        start = FRAME.pack(VERSION, Kind.parcel, 0, size - FRAME.size)
        if len(frame) != size or not frame.startswith(start):
            return None
        header = PARCEL.unpack_from(frame, FRAME.size)
        owner, *_, first, last, _ = header
        spans_its_row = first <= last == epoch and (table == "folds" or first == last)
        return header if owner == client and spans_its_row else None

    def _note_damaged(self, client: int, parcel: _Parcel) -> None:
        span = f"{'up to' if parcel.table == 'folds' else 'of'} epoch {parcel.last}"
        words = (
            f"client {client}'s stored mail {span} is damaged or has lost its key, and has been"
            " set aside"
        )
        self._damage[client, parcel.last] = words, parcel.frame
        self._obsolete.add((parcel.table, parcel.rowid))

    def _set_aside(self) -> list[str]:
        news = []
        for key, (words, frame) in self._damage.items():
            insert = "INSERT OR IGNORE INTO set_aside VALUES (?, ?, ?)"
            if self._db.execute(insert, [*key, frame]).rowcount:
                news.append(words)
        self._damage.clear()
        if news:
            oldest = self.count_set_aside() - _MOST_KEPT_ASIDE
            self._db.execute("UPDATE set_aside SET frame = x'' WHERE rowid <= ?", [oldest])
        return news


def _folded(enclave: _core.Enclave, frames: bytes) -> bytes | None:
    try:
        return enclave.fold(frames)
    except _core.AbortError:
        raise  # The enclave is lost, which says nothing of the parcels.
    except _core.EnclaveError:
        return None


def _epochs(first: int, last: int) -> str:
    return f"epoch {last}" if first == last else f"epochs {first} to {last}"
