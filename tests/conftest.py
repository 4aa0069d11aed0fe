import random
import secrets
import signal
import subprocess
from collections import Counter
from dataclasses import replace

import pytest

from pyteems import TeemsError
from pyteems._audit.worlds.stepped_fleet import SMALL, SteppedFleet, without_flushing
from pyteems._backend import check_backend


def pytest_configure():
    # A test run in the background ignores SIGINT, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Files that ask for more time go first, so that no worker ends alone."""
    longest = Counter()
    for item in items:
        if mark := item.get_closest_marker("timeout"):
            longest[item.path] = max(longest[item.path], *mark.args)
    items.sort(key=lambda item: -longest[item.path])


@pytest.fixture(params=["native", "sgx-sim"])
def backend(request):
    try:
        check_backend(request.param)
    except TeemsError as error:
        pytest.skip(str(error))
    return request.param


@pytest.fixture
def make_fleet(tmp_path, monkeypatch):
    """Makes stepped fleets, with changes to the given parameters."""
    fleets = []

    def make(params=SMALL, lease=None, seed=0, **changes):
        monkeypatch.setattr(secrets, "choice", random.Random(seed).choice)  # It draws the lanes.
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


@pytest.fixture(scope="session")
def latin_1(tmp_path_factory):
    """The environment of a user whose locale is ISO-8859-1."""
    folder, name = tmp_path_factory.mktemp("locales"), "en_US.ISO-8859-1"
    subprocess.run(["localedef", "-i", "en_US", "-f", "ISO-8859-1", folder / name], check=True)
    return {"LOCPATH": str(folder), "LC_ALL": name, "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
