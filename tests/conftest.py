import signal
from dataclasses import replace

import pytest

from pyteems._audit.worlds.stepped_fleet import SMALL, SteppedFleet, without_flushing


def pytest_configure():
    # A test run in the background ignores SIGINT, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def make_fleet(tmp_path):
    """Makes stepped fleets, with changes to the given parameters."""
    fleets = []

    def make(params=SMALL, lease=None, seed=0, **changes):
        folder = tmp_path / f"fleet{len(fleets)}"
        fleets.append(SteppedFleet(folder, replace(params, **changes), lease, seed))
        return fleets[-1]

    with without_flushing():
        yield make
    for fleet in fleets:
        fleet.close()


@pytest.fixture
def fleet(make_fleet):
    return make_fleet()
