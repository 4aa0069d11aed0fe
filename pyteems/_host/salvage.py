"""Rebuilds a server's database once SQLite finds its own structure damaged."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from pyteems._files import sync_folder

_TWINS = {"states": "spare_states", "spare_states": "states"}


def salvage(damaged: sqlite3.Connection, path: Path) -> Path:
    """Puts a copy of every readable row in the file's place, and returns where the old one is."""
    draft, kept = path.with_name(f".{path.name}.draft"), path.with_suffix(".damaged")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as sound:
            sound.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL; BEGIN")
            _copy(damaged, sound)
            sound.execute("COMMIT")
        damaged.close()
        # A link, so that the database is never missing, wherever a crash falls.
        kept.unlink(missing_ok=True)
        kept.hardlink_to(path)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
    return kept


def _copy(damaged: sqlite3.Connection, sound: sqlite3.Connection) -> None:
    schema = damaged.execute("SELECT type, name, sql FROM sqlite_master ORDER BY type DESC")
    tables = []
    for kind, name, statement in schema.fetchall():
        sound.execute(statement.decode())
        if kind == b"table":
            tables.append(name.decode())
    for table in tables:
        for source in (table, _TWINS.get(table, "")):
            for row in _readable_rows(damaged, source) if source in tables else ():
                places = ", ".join("?" * len(row))
                sound.execute(f"INSERT OR IGNORE INTO {table} VALUES ({places})", row)
    (version,) = damaged.execute("PRAGMA user_version").fetchone()
    sound.execute(f"PRAGMA user_version = {version}")


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[tuple[object, ...]]:
    """A scan ends at the first bad page, so the table and its index are read from both ends."""
    rowids: set[int] = set()
    orders = ["rowid", "rowid DESC"]
    if table not in _TWINS:
        orders += ["client", "client DESC"]
    for order in orders:
        with suppress(sqlite3.DatabaseError):
            # A callback, since Python reads one row ahead and drops the last before an error.
            db.create_function("seen", 1, rowids.add)
            db.execute(f"SELECT seen(rowid) FROM {table} ORDER BY {order}").fetchall()
    for rowid in sorted(rowids):
        with suppress(sqlite3.DatabaseError):
            yield from db.execute(f"SELECT * FROM {table} WHERE rowid = ?", [rowid]).fetchall()
