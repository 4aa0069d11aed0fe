import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing, suppress

import pytest
from service_support import SMALL, User, scrape, teems, two_contacts

from pyteems._client.refusals import RefusedError
from pyteems._formats.bundles import Incoming
from pyteems._formats.invitation import Invitation
from pyteems._host.stored_mail import fold_interval


def test_enrolments_grants_and_mail_outlive_kills(service):
    service.start(*SMALL)
    alice, bob, token = two_contacts(service)
    bob.leave()
    alice.send(bob, b"\0before", token)

    os.kill(service.folder.status()["servers"][1]["pid"], signal.SIGKILL)
    service.wait_for(lambda status: status["restarts"] and status["state"] == "running")
    alice.connect()
    alice.send(bob, b"\1between", token)
    service.stop(signal.SIGKILL)
    service.start()

    bob.connect()
    bob.commit()
    assert bob.mail == [Incoming(alice.who.client, body) for body in (b"\0before", b"\1between")]
    assert "server 1 was killed" in service.log.read_text()


def test_a_flood_displaces_no_one_and_the_download_stays_bounded(service):
    service.start(*SMALL)
    alice, bob, token = two_contacts(service)
    carol = User(service.manifest)
    flooding = bob.grant(carol, slot=1)
    bob.leave()
    alice.send(bob, b"\2only", token)
    for number in range(12):
        carol.send(bob, bytes([number]), flooding)
    interval = fold_interval(service.manifest.params)
    service.wait_epochs(2 * interval)

    bob.connect()
    bob.commit()
    assert [parcel.folded for parcel in bob.parcels[:2]] == [True, False]
    assert len(bob.parcels) <= 1 + interval
    assert sorted(message.body for message in bob.mail) == [
        b"\2only",
        b"\10",
        b"\11",
        b"\12",
        b"\13",
    ]

    for _ in range(2):
        bob.commit()
    bob.leave()
    bob.connect()
    bob.commit()
    assert bob.mail == []


def test_an_epoch_that_one_server_lacks_is_run_again(service):
    service.start(*SMALL)
    alice, bob, token = two_contacts(service)
    service.wait_epochs(3)
    assert service.stop() == 0
    stores = [sqlite3.connect(service.path / f"server-{n}.sqlite") for n in range(2)]
    last = [db.execute("SELECT max(epoch) FROM states").fetchone()[0] for db in stores]
    if last[0] == last[1]:
        with stores[0]:
            stores[0].execute("DELETE FROM states WHERE epoch = ?", [last[0]])
            stores[0].execute("DELETE FROM parcels WHERE epoch = ?", [last[0]])
    for db in stores:
        db.close()

    service.start()
    assert f"from epoch {max(last)}:" in service.log.read_text().rpartition("Serving")[2]
    alice.connect()
    alice.send(bob, b"again", token)
    bob.connect()
    bob.commit()
    assert [message.body for message in bob.mail] == [b"again"]


def test_stores_from_different_days_are_refused_and_left_alone(service, tmp_path):
    service.start(*SMALL)
    service.stop()
    old, store = tmp_path / "old", service.path / "server-1.sqlite"
    shutil.copy(store, old)
    service.start()
    service.wait_epochs(4)
    service.stop()
    store.rename(tmp_path / "new")
    assert "is missing" in teems("serve", "--dir", service.path).stderr
    shutil.copy(old, store)
    assert "all databases must be from one stop" in teems("serve", "--dir", service.path).stderr
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "has version 99" in teems("serve", "--dir", service.path).stderr
    shutil.copy(tmp_path / "new", store)
    service.start()


def test_an_invitation_works_once_and_strangers_stay_out(service):
    service.start(*SMALL, "--invite-only")
    with pytest.raises(RefusedError, match="needs an invitation"):
        User(service.manifest)
    first, second = map(
        Invitation.parse, teems("invite", "--dir", service.path, "--count", 2).stdout.split()
    )
    assert User(service.manifest, first.client % 2, first).who.client == first.client
    with pytest.raises(RefusedError, match="has been used"):
        User(service.manifest, first.client % 2, first)
    with pytest.raises(RefusedError, match="needs an invitation"):
        User(service.manifest, second.client % 2, Invitation(second.client, first.code))
    assert "only 6 of" in teems("invite", "--dir", service.path, "--count", 7).stderr


def test_status_metrics_and_a_second_start(service):
    service.start(*SMALL)
    user = User(service.manifest)
    service.wait_for(lambda status: status["servers"][0]["connected"] == 1)
    status = json.loads(teems("status", "--dir", service.path, "--json").stdout)
    assert status["metrics"].startswith("http://127.0.0.1:")
    metrics = scrape(status["metrics"])
    assert 'teems_enrolled{server="0"} 1.0' in metrics
    assert 'teems_up{backend="native"} 1.0' in metrics
    assert "already running" in teems("serve", "--dir", service.path).stderr
    user.leave()
    service.stop()
    stopped = teems("status", "--dir", service.path)
    assert (stopped.returncode, stopped.stdout.split()[0]) == (3, "stopped")
    assert (
        "created with --clients 8" in teems("serve", "--dir", service.path, "--clients", 9).stderr
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--epoch-ms", 0], "epoch_ms must be"),
        (["--backlog", 0], "backlog must be"),
        (["--address", "0.0.0.0"], "clients can reach"),
        (["--clients", "2^26"], "of memory"),
    ],
)
def test_bad_settings_get_one_line(tmp_path, flags, cause):
    refused = teems("serve", "--dir", tmp_path, *flags)
    assert refused.returncode == 1
    assert cause in refused.stderr
    assert len(refused.stderr.splitlines()) == 1
    assert not (tmp_path / "manifest.toml").exists()


def test_a_full_disk_stops_commits_and_corrupts_nothing(small_disk, service):
    service.start(*SMALL)
    alice, bob, token = two_contacts(service)
    bob.leave()
    alice.send(bob, b"kept", token)

    with (small_disk / "filler").open("wb", buffering=0) as filler:

        def fill_and_look(status):
            with suppress(OSError):
                filler.write(bytes(4 << 20))
            return "is full" in (status["problem"] or "")

        stuck = service.wait_for(fill_and_look)
    assert "is full" in service.log.read_text()
    (small_disk / "filler").unlink()
    service.wait_for(lambda status: status["epoch"] > stuck["epoch"])
    bob.connect()
    bob.commit()
    assert [message.body for message in bob.mail] == [b"kept"]
