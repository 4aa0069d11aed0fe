"""`teems evict`, on both kinds of fleet."""

import json
import sqlite3
from contextlib import closing

import pytest
from service_support import POSTING, READING, SMALL, SMALL_BOARD, User, invite, teems

from pyteems._client.refusals import Refusal, RefusedError
from pyteems._service.door import Door


def refusal_of(action):
    with pytest.raises(RefusedError) as refused:
        action()
    return refused.value.reason


def test_an_evicted_user_is_out_for_good_and_its_id_goes_to_another(service):
    service.start(*SMALL_BOARD, "--invite-only")
    invitation = invite(service)
    thief = User(service.manifest, invitation=invitation)
    thief.post(POSTING, b"stays")
    said = teems("evict", "--dir", service.path, str(invitation).upper())
    assert said.stdout.startswith("The holder of id 7 is shut out, and")
    with pytest.raises(ConnectionError):
        thief.commit()
    assert refusal_of(thief.connect) == Refusal.unknown_client
    assert refusal_of(lambda: User(service.manifest, 0, invitation)) == Refusal.bad_invitation
    assert "void already" in teems("evict", "--dir", service.path, invitation).stderr

    again = invite(service)
    assert (again.client, invite(service).client) == (7, 6)
    heir = User(service.manifest, invitation=again, follows=[READING])
    heir.post(POSTING, b"overwrites nothing")
    service.stop()
    service.start()
    assert refusal_of(thief.connect) == Refusal.unknown_client
    heir.connect()
    assert heir.read_board() == [b"stays", b"overwrites nothing"]


def test_an_id_is_retired_once_its_server_has_no_spare_cells(service):
    service.start(*SMALL_BOARD)
    door, bodies = Door(service.folder), [b"%d" % holder for holder in range(5)]
    for body in bodies:
        User(service.manifest, invitation=door.invitation_for(0)).post(POSTING, body)
        assert door.evict(0) == {0: body != bodies[-1]}
        assert door.await_evictions()
    service.wait_epochs(2)
    service.stop()
    service.start()
    assert refusal_of(lambda: User(service.manifest, 0, door.invitation_for(0))) == Refusal.taken
    assert User(service.manifest, follows=[READING]).read_board() == bodies


def test_an_eviction_does_not_wait_for_a_slow_clock_and_holds_while_stopped(service):
    service.start(*SMALL_BOARD)
    first, second = User(service.manifest), User(service.manifest)
    service.stop()
    said = teems("evict", "--dir", service.path, first.who.client)
    assert "from the fleet's next epoch on" in said.stdout
    assert "--invite-only" in said.stderr
    service.start("--epoch-ms", 3_600_000)
    assert refusal_of(first.connect) == Refusal.unknown_client
    second.connect()
    assert teems("evict", "--dir", service.path, second.who.client).returncode == 0
    assert refusal_of(second.connect) == Refusal.unknown_client


def test_a_token_fleet_drops_the_mail_and_retires_the_id(service):
    service.start(*SMALL)
    writer, gone = User(service.manifest, 0), User(service.manifest, 1)
    token = gone.grant(writer)
    gone.leave()
    writer.send(gone, b"waits", token)
    assert "still hold tokens" in teems("evict", "--dir", service.path, 1).stdout
    writer.send(gone, b"goes nowhere", token)
    assert refusal_of(gone.connect) == Refusal.unknown_client
    service.stop()
    with closing(sqlite3.connect(service.path / "server-1.sqlite")) as db:
        assert not db.execute("SELECT * FROM parcels UNION SELECT * FROM folds").fetchall()
    service.start()
    assert [User(service.manifest, 1).who.client for _ in range(3)] == [3, 5, 7]
    assert refusal_of(lambda: User(service.manifest, 1)) == Refusal.taken
    assert 1 not in [each.client for each in Door(service.folder).invite(7)]


def test_bad_names_evict_nobody_and_a_damaged_list_has_its_spare(service):
    service.start(*SMALL_BOARD)
    service.stop()
    for names, cause in ((["2", "8"], "ids are 0 to 7"), (["alice"], "invitation")):
        refused = teems("evict", "--dir", service.path, *names)
        assert (refused.returncode, cause in refused.stderr) == (1, True)
    door = Door(service.folder)
    assert door.evictions().counts == {}
    door.evict(2, 2)
    assert json.loads(door.evictions_path.read_text())["counts"] == {"2": 1}
    door.evictions_path.write_text("{")
    assert door.evictions().counts == {2: 1}
    door.evictions_path.with_suffix(".spare.json").write_text("{")
    assert "evictions.json is damaged" in teems("serve", "--dir", service.path).stderr
