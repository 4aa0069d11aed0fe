import os

import pytest
from stepped_fleet import SteppedFleet

from pyteems._client.store import Store


@pytest.fixture
def make_fleet(tmp_path, monkeypatch):
    """Makes fleets in memory. Nothing here outlives the process, so the disk is never flushed."""
    open_store = Store.__init__

    def open_without_flushing(store, path):
        open_store(store, path)
        store._db.execute("PRAGMA synchronous = OFF")

    monkeypatch.setattr(Store, "__init__", open_without_flushing)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    fleets = []

    def make(**options):
        fleets.append(SteppedFleet(tmp_path / f"fleet{len(fleets)}", **options))
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()


@pytest.fixture
def fleet(make_fleet):
    return make_fleet()
