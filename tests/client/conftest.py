import os

import pytest
from tabletop import Tabletop

from pyteems._client.store import Store


@pytest.fixture
def tabletop(tmp_path, monkeypatch):
    """Makes fleets in memory. Nothing here outlives the process, so the disk is never flushed."""
    open_store = Store.__init__

    def open_without_flushing(store, path):
        open_store(store, path)
        store._db.execute("PRAGMA synchronous = OFF")

    monkeypatch.setattr(Store, "__init__", open_without_flushing)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    tables = []

    def make(**options):
        tables.append(Tabletop(tmp_path / f"fleet{len(tables)}", **options))
        return tables[-1]

    yield make
    for table in tables:
        table.close()


@pytest.fixture
def table(tabletop):
    return tabletop()
