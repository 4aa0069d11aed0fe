"""One damaged item of a fleet's folder costs only that item, and the operator is told."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from service_support import SMALL, User, flipped, teems, two_contacts

from pyteems._service.door import Door


def damage(service, table, column, which, at=-20, server=1):
    with closing(sqlite3.connect(service.path / f"server-{server}.sqlite")) as db, db:
        found = db.execute(f"SELECT rowid, {column} FROM {table} WHERE {which}").fetchall()
        assert found
        for rowid, data in found:
            update = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
            db.execute(update, [flipped(data, at), rowid])


def test_a_damaged_parcel_is_set_aside_and_the_mail_around_it_arrives(service):
    service.start(*SMALL, "--backlog", 64)
    alice, bob, token = two_contacts(service)
    bob.leave()
    epochs = []
    for number in range(3):
        alice.send(bob, bytes([number]), token)
        epochs.append(alice.saved)
    service.stop()
    damage(service, "parcels", "frame", f"epoch = {epochs[1]}")

    service.start()
    status = service.wait_for(lambda status: status["restarts"] or status["epoch"] > epochs[2] + 70)
    assert (status["restarts"], status["servers"][1]["set_aside"]) == (0, 1)
    said = f"Server 1: client 1's stored mail of epoch {epochs[1]} is damaged"
    assert service.log.read_text().count(said) == 1
    assert "1 parcel set aside" in teems("status", "--dir", service.path).stdout
    bob.connect()
    bob.commit()
    assert [message.body for message in bob.mail] == [b"\0", b"\2"]


def test_a_damaged_state_gives_way_to_its_copy_and_then_to_the_epoch_before(service):
    service.start(*SMALL)
    alice, bob, token = two_contacts(service)
    service.stop()
    damage(service, "states", "sealed", "true")
    service.start()
    assert "was damaged, and the other is used" in service.log.read_text()
    assert "gone back" not in service.log.read_text()

    service.stop()
    service.start("--epoch-ms", 3_600_000)  # So that both stores end at the same epoch.
    last = service.folder.status()["epoch"]
    service.stop()
    for table in ("states", "spare_states"):
        damage(service, table, "sealed", f"epoch = {last}")
    service.start("--epoch-ms", 20)
    assert f"has gone back to epoch {last - 1}" in service.log.read_text()
    alice.connect()
    alice.send(bob, b"still", token)

    service.stop()
    for table in ("states", "spare_states"):
        damage(service, table, "sealed", "true")
    refused = teems("serve", "--dir", service.path).stderr
    assert "server-1.sqlite has no usable state" in refused
    assert "from a backup" in refused


def test_the_other_files_are_made_again(service):
    service.start(*SMALL, "--invite-only")
    first = teems("invite", "--dir", service.path).stdout
    service.stop()
    settings_path = service.path / "service.json"
    settings, manifest = settings_path.read_text(), service.manifest
    door_key, key = json.loads(settings)["door_key"], manifest.servers[1].key.hex()
    dotted = "a" + ".a" * 20_000 + " = 1"
    for new_settings, new_manifest in [
        (settings[:-40], dotted),
        (settings.replace(door_key, door_key[::-1]), manifest.dumps().replace(key, key[::-1])),
    ]:
        settings_path.write_text(new_settings)
        service.folder.manifest_path.write_text(new_manifest)
        service.start()
        service.stop()
        assert (settings_path.read_text(), service.manifest) == (settings, manifest)
        assert (service.path / "service.json.damaged").read_text() == new_settings
        assert (service.path / "manifest.toml.damaged").read_text() == new_manifest
    assert service.log.read_text().count("written again") == 4

    for name in ("service.json", "status.json", "serve.lock", "manifest.toml"):
        (service.path / name).unlink()
    for name in ("status.json", "serve.lock"):
        os.mkfifo(service.path / name)
    service.folder.manifest_path.symlink_to("/dev/zero")
    (service.path / "invitations.json").write_text("[" * 100_000)
    shutil.rmtree(service.folder.logs)
    service.folder.logs.touch()
    stopped = teems("status", "--dir", service.path)
    assert (stopped.returncode, stopped.stdout.split()[0]) == (3, "stopped")
    service.start()
    assert "cannot write logs" in service.log.read_text()
    assert teems("invite", "--dir", service.path, "--client", 7).stdout == first
    assert Door(service.folder).invite(1)[0].client == 6
    assert service.manifest == manifest


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path: path.write_text("[" * 100_000), "is damaged"),
        (lambda path: path.write_text('{"version": 1, "berths": 5}'), "is damaged"),
        (lambda path: path.write_text('{"version": 2}'), "has version 2"),
        (lambda path: path.write_bytes(bytes(2**20 + 1)), "over the limit"),
        (lambda path: path.symlink_to("/dev/zero"), "is a device"),
        (os.mkfifo, "is a pipe"),
    ],
)
def test_settings_without_a_spare_copy_get_one_line(tmp_path, change, cause):
    change(tmp_path / "service.json")
    refused = teems("serve", "--dir", tmp_path)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    assert "service.json" in refused.stderr
    assert cause in refused.stderr


def test_a_read_only_disk_is_named_and_can_still_be_read(small_disk, service):
    service.start(*SMALL)
    user = User(service.manifest)
    service.wait_epochs(1)
    service.stop()
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    for command in ("serve", "invite"):
        refused = teems(command, "--dir", service.path).stderr
        assert refused.endswith(": Read-only file system\n")
        assert len(refused.splitlines()) == 1
    assert "1 of 8 ids" in teems("status", "--dir", service.path).stdout
    assert teems("invite", "--dir", service.path, "--client", 3).returncode == 0
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    service.start()
    user.connect()
    assert user.commit().included
