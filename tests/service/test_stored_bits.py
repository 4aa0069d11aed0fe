"""Flips bits all over a server's database, with the enclave but without the processes."""

import random
import re
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import pytest
from service_support import flipped

from pyteems import Params, TeemsError, _core
from pyteems._formats.params import encode
from pyteems._formats.wire import FRAME, PARCEL
from pyteems._host import database
from pyteems._memory_fleet import MemoryFleet
from pyteems._service.recovery import Recovery

PARAMS = Params(clients=8, servers=1, msg_size=256, token_in=2, backlog=8)
CLIENTS = range(PARAMS.clients)
STORED_EPOCHS = 13  # A fold and five parcels for each client.
PAGE_BYTES = 4096


class Host:
    """Does with one database what a server does."""

    def __init__(self, path, stack, create):
        self.said, self._stack = [], stack
        self.database = stack.enter_context(closing(database.Database(path, PARAMS, create=create)))
        recovery = Recovery(self.database, self._open)
        _, self.epoch = (0, 0) if create else recovery.newest()
        self.enclave, state = recovery.open(self.epoch)
        self.database.resume_after(self.epoch, state)

    def _open(self, state):
        self.fleet = self._stack.enter_context(closing(MemoryFleet(PARAMS, "native", [state])))
        return self.fleet.enclaves[0]

    def run(self, epochs):
        for _ in range(epochs):
            self.fleet.run_epoch(lambda: self.said.extend(self.database.save_epoch(self.enclave)))
            self.epoch += 1

    def lost_epochs(self, client):
        """All that is sent to the client must be in order, and open."""
        frames, epochs = self.database.waiting(client), []
        while frames:
            size = FRAME.size + FRAME.unpack_from(frames)[-1]
            self.enclave.fold(frames[:size])
            *_, first, last, _ = PARCEL.unpack_from(frames, FRAME.size)
            epochs += range(first, last + 1)
            frames = frames[size:]
        assert epochs == sorted(set(epochs))
        return sorted(set(range(1, self.epoch + 1)) - set(epochs))


@contextmanager
def hosting(path, create=False):
    with ExitStack() as stack:
        yield Host(path, stack, create)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_SETTINGS", database._SETTINGS.replace("FULL", "OFF"))
    path = tmp_path / "server-0.sqlite"
    with hosting(path, create=True) as host:
        clients = _core.ManualClients(encode(PARAMS), host.fleet.keys, 0, host.fleet.invitation(0))
        host.fleet.join(0, clients)
        clients.begin_epoch()
        host.run(1)
    with hosting(path) as host:
        host.run(STORED_EPOCHS - 1)
    return path


@pytest.mark.parametrize(
    ("table", "epoch", "lost"),
    [("parcels", 9, [9]), ("parcels", 11, [11]), ("parcels", 13, [13]), ("folds", 8, range(1, 9))],
)
def test_any_bit_of_a_parcel_costs_only_its_epochs(store, table, epoch, lost):
    original, row = store.read_bytes(), f"WHERE client = 3 AND epoch = {epoch}"
    for at in [*range(0, FRAME.size + PARCEL.size, 4), 100, -1]:
        store.write_bytes(original)
        with closing(sqlite3.connect(store)) as db, db:
            (frame,) = db.execute(f"SELECT frame FROM {table} {row}").fetchone()
            db.execute(f"UPDATE {table} SET frame = ? {row}", [flipped(frame, at)])
        with hosting(store) as host:
            host.run(12)
            assert [host.lost_epochs(client) for client in (2, 3, 4)] == [[], list(lost), []]
            (said,) = host.said
            assert said.startswith("client 3's stored mail")
            assert f"epoch {epoch} is damaged" in said


def test_a_client_that_comes_twice_for_a_damaged_parcel_need_not_wait_for_a_fold(store):
    with closing(sqlite3.connect(store)) as db, db:
        row = "WHERE client = 3 AND epoch = 10"
        (frame,) = db.execute(f"SELECT frame FROM parcels {row}").fetchone()
        db.execute(f"UPDATE parcels SET frame = ? {row}", [flipped(frame, -1)])
    with hosting(store) as host:
        assert host.database.waiting(3) == host.database.waiting(3)
        host.run(1)
        assert host.lost_epochs(3) == [10]


def carry_on(path):
    """Returns how many clients lost mail. A rebuilt database needs a new start."""
    for _ in range(3):
        try:
            with hosting(path) as host:
                assert host.epoch >= STORED_EPOCHS
                host.run(10)
                return sum(bool(host.lost_epochs(client)) for client in CLIENTS)
        except TeemsError as error:
            if "has been rebuilt" not in str(error):
                raise
    raise AssertionError("it is rebuilt again and again")


def test_a_flip_in_sqlites_own_structure_stops_nothing(store):
    original, draws = store.read_bytes(), random.Random(12)
    with closing(sqlite3.connect(store)) as db:
        roots = [page for (page,) in db.execute("SELECT rootpage FROM sqlite_master")]
    pages = [*roots * 4, *range(2, len(original) // PAGE_BYTES + 1)]
    affected = []
    for _ in range(80):
        # A page has its header and pointers at the start, and its first cells at the end.
        within = draws.choice([draws.randrange(24), PAGE_BYTES - 1 - draws.randrange(64)])
        at = (draws.choice(pages) - 1) * PAGE_BYTES + within
        store.write_bytes(flipped(original, at, draws.randrange(8)))
        affected.append(carry_on(store))
    assert store.with_suffix(".damaged").exists()
    assert 0 < sum(affected) < len(affected)


def test_a_flip_in_the_first_page_is_harmless_or_named(store):
    original, draws = store.read_bytes(), random.Random(13)
    schema = range(original.index(b"CREATE"), PAGE_BYTES)
    refusals = []
    for at in [*range(0, 108, 3), *draws.sample(schema, 30)]:
        store.write_bytes(flipped(original, at, draws.randrange(8)))
        try:
            assert carry_on(store) == 0
        except TeemsError as error:
            refusals.append(str(error))
    assert refusals
    assert all(re.search("sqlite.*(from a backup|has version)", words) for words in refusals)
