"""A user's reports and budget, on every kind of fleet."""

import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from pyteems import Tally, TeemsError
from pyteems._audit.worlds.stepped_fleet import SMALL, SMALL_BOARD
from pyteems._cli import main
from pyteems._client import reports
from pyteems._formats.tally import read_release

EXACT = Tally(window=4, bound=10, rows=4, insecure_exact=True)
ALONE = replace(SMALL, token_out=0, token_in=0, id_out=0, id_in=0)


@pytest.fixture(params=[SMALL, SMALL_BOARD, ALONE], ids=["mail", "board", "alone"])
def fleet(make_fleet, request):
    return make_fleet(request.param, tally=EXACT)


def released(fleet, epochs):
    """The rows of each window that ends in these epochs, unless it has none."""
    found = []
    for _ in range(epochs):
        fleet.run()
        if (fleet.servers.epoch - 1) % EXACT.window == 0:
            rows = read_release(EXACT, fleet.servers.enclaves[0].tally()).rows
            found += [[(row.key.decode(), row.count, row.sum) for row in rows]] * bool(rows)
    return found


def states(user):
    with user._store.reading():
        return [report["state"] for report in reports.recent(user.home)]


def report(user, *words):
    return CliRunner().invoke(main, ["user", "report", "--home", str(user.home.folder), *words])


def test_each_report_leaves_once_and_in_a_window_of_its_own(fleet):
    user = fleet.user("ann")
    user.report("first words", -99, insecure_exact=True)
    user.report("second", 3, insecure_exact=True)
    user.go_online()
    assert released(fleet, 16) == [[("first words", 1, -10)], [("second", 1, 3)]]
    assert states(user) == ["included"] * 2
    assert sum(b"first words" in bundle for bundle in user.bundles) == 1
    assert not any(b"first words" in path.read_bytes() for path in user.home.folder.glob("user.*"))


@pytest.mark.parametrize("state", ["missed", "unconfirmed", "killed"])
def test_a_report_that_may_have_left_is_never_sent_again(fleet, state):
    user = fleet.user("ann")
    user.report("once", insecure_exact=True)
    user.loses_bundle = lambda: len(user.bundles) == 1
    user.go_online()
    {"missed": fleet.run, "unconfirmed": user.leave, "killed": user.go_offline}[state]()
    user.go_online()
    assert released(fleet, 8) == []
    assert states(user) == [state.replace("killed", "unconfirmed")]


def test_a_report_that_never_left_waits_for_the_next_visit(fleet):
    user = fleet.user("ann")
    user.go_online()
    user.report("later", insecure_exact=True)
    user.exchange.serve(user._handler)
    assert states(user) == ["offered"]
    user.leave()
    fleet.run()
    user.go_online()
    assert released(fleet, 8) == [[("later", 1, 0)]]


def test_a_restored_home_drops_what_the_newer_one_may_have_sent(fleet):
    user = fleet.user("ann")
    user.report("once", insecure_exact=True)
    copy = user.copy_home()
    user.go_online()
    assert len(released(fleet, 8)) == 1
    user.restore_home(copy)
    user.go_online()
    assert released(fleet, 8) == []


def test_the_budget_goes_by_the_users_clock_however_many_windows_pass(make_fleet, monkeypatch):
    fleet = make_fleet(tally=replace(EXACT, epsilon=0.1))
    user, now = fleet.user("ann"), time.time()
    user.set_budget(epsilon=0.3)
    user.go_online()
    for _ in range(3):
        user.report("key", insecure_exact=True)
    user.set_budget(epsilon=0.2)
    assert len(released(fleet, 24)) == 2
    user.set_budget(epsilon=0.3)
    assert len(released(fleet, 8)) == 1
    for hours in (-100, 23):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * 3600)
        with pytest.raises(TeemsError, match="with 3 in the last 24 hours"):
            user.report("key", insecure_exact=True)
    monkeypatch.setattr(time, "time", lambda: now + 25 * 3600)
    user.report("key", insecure_exact=True)
    assert len(released(fleet, 8)) == 1


def test_a_move_keeps_what_was_spent_and_drops_what_was_meant_for_the_old_fleet(make_fleet):
    old, fleet = make_fleet(tally=Tally(1, 0, 1, epsilon=2)), make_fleet(tally=EXACT)
    before, user = old.user("ann"), fleet.user("ann")
    before.report("sent")
    old.sync(before, 1)
    before.report("waiting")
    with before._store.reading(), user._store.writing():
        for row in reports.recent(before.home):
            user._store.run(f"INSERT INTO reports VALUES ({','.join('?' * len(row))})", *row)
    user.go_online()
    assert released(fleet, 8) == []
    assert "1 included; 2 left" in report(user).stdout


def test_the_command_shows_the_guarantee_and_keeps_to_the_budget(make_fleet):
    tally = Tally(60, 5, 2, epsilon=3, delta=1e-7, keys=["yes", "no\x1b[2J"])
    user = make_fleet(tally=tally).user("ann")
    shown = report(user).stdout
    assert "differentially private, with epsilon 3 and delta 1e-07" in shown
    assert "yes, no [2J" in shown
    assert "none; 1 left" in shown
    assert "not a key of this poll" in report(user, "maybe").stderr
    made = report(user, "yes", "-7")
    assert "1 queued; 0 left" in made.stdout
    assert "-7 is past the bound" in made.stderr
    assert "has no room for it" in report(user, "yes").stderr
    assert "2 queued; 0 left" in report(user, "yes", "--budget", "6").stdout
    assert "which is 2 reports" in report(user).stdout
    assert "must be from 0" in report(user, "--budget", "nan").stderr


@pytest.mark.parametrize(
    ("tally", "cause"),
    [
        (None, "has no tally"),
        (EXACT, "--insecure-exact"),
        (Tally(1, 1, 1, epsilon=20), "has no room"),
        (Tally(1, 1, 1, delta=0.1), "has no room"),
    ],
)
def test_a_weak_guarantee_needs_the_users_word(make_fleet, tally, cause):
    user = make_fleet(tally=tally).user("ann")
    refused = report(user, "key")
    assert (refused.exit_code, states(user)) == (1, [])
    assert cause in refused.stderr
    consent = "--insecure-exact", "--budget", "20", "--delta-budget", "0.1"
    assert report(user, "key", *consent).exit_code == (tally is None)
