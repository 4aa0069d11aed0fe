"""`teems serve --succeeds`: who gets into the next fleet, and who does not."""

from dataclasses import replace

import pytest
from service_support import SMALL, SMALL_BOARD, User, contents, invite, teems

from pyteems import TeemsError
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._formats.member_keys import member_key, open_invitation, seal_invitations
from pyteems._service.door import Door
from pyteems._service.settings import BOARD_PARAMS


def enrol(service, *secrets):
    invitations = Door(service.folder).invite(len(secrets))
    users = [User(service.manifest, 0, *each) for each in zip(invitations, secrets, strict=True)]
    service.wait_epochs(2)
    return users


def invitation_in(new, old, secret):
    return open_invitation(new.manifest, secret, old.manifest.digest)


def test_members_keep_their_ids_and_the_evicted_stay_out(service, service_named):
    service.start(*SMALL, "--invite-only")
    enrol(service, b"ann", b"thief", None, b"late to move")
    Door(service.folder).evict(6)
    service.stop()
    before, new = contents(service.path), service_named("new")
    new.start("--board", "--succeeds", service.path, "--post-keep", 8, "--servers", 3)
    assert contents(service.path) == before
    assert "Took over 2 members" in new.log.read_text()
    assert new.manifest.succession.fleets == (service.manifest.digest,)
    assert (new.folder.status()["invite_only"], new.manifest.params.clients) == (True, 8)
    assert invitation_in(new, service, b"thief") is None
    ann = User(new.manifest, 0, invitation_in(new, service, b"ann"), b"ann")
    assert ann.who.client == 7
    assert [invite(new).client for _ in range(3)] == [6, 5, 3]

    new.wait_epochs(2)
    third = service_named("third")
    third.start("--board", "--succeeds", new.path, "--clients", 5)
    assert third.manifest.params == replace(new.manifest.params, clients=5)
    assert invitation_in(third, service, b"ann") is None
    moved = (invitation_in(third, new, b"ann"), invitation_in(third, service, b"late to move"))
    assert [User(third.manifest, 0, each).who.client for each in moved] == [3, 4]


def test_a_later_start_takes_over_what_has_changed_since(service, service_named):
    service.start(*SMALL_BOARD, "--invite-only")
    (thief,), new = enrol(service, b"thief"), service_named("new")
    new.start("--board", "--succeeds", service.path)
    moved = User(new.manifest, 0, invitation_in(new, service, b"thief"), b"thief")
    thief.key = member_key(b"another", service.manifest.digest)
    thief.connect()
    enrol(service, b"newcomer")
    Door(service.folder).evict(7)
    new.stop()
    new.start("--succeeds", service.path)
    assert "Took over 1 member" in new.log.read_text()
    new.wait_epochs(2)
    with pytest.raises(TeemsError, match="evicted"):
        moved.connect()
    assert invitation_in(new, service, b"another") is None

    new.stop()
    new.folder.manifest_path.unlink()
    new.start()
    assert User(new.manifest, 0, invitation_in(new, service, b"newcomer")).who.client == 6


def test_a_successor_that_cannot_be_is_refused_before_any_work(service, tmp_path):
    service.start(*SMALL_BOARD)
    enrol(service, b"a", b"b", b"c")
    service.stop()
    for folder, flags, cause in (
        (tmp_path / "new", [service.path], "needs --board"),
        (tmp_path / "new", [tmp_path, "--board"], "holds no fleet"),
        (tmp_path / "new", [service.path, "--board", "--clients", 2], "--clients 3 or more"),
        (service.path, [service.path], "another fleet"),
    ):
        assert cause in teems("serve", "--dir", folder, "--succeeds", *flags).stderr
    assert not (tmp_path / "new/service.json").exists()


def test_a_damaged_list_of_members_is_named_and_does_not_stop_the_fleet(service):
    service.start(*SMALL_BOARD)
    (service.path / "members.sqlite").write_bytes(b"x" * 4096)
    User(service.manifest, secret=b"ann")
    service.wait_epochs(3)
    assert service.log.read_text().count("members.sqlite is damaged") == 1
    (service.path / "members.sqlite").unlink()
    service.wait_epochs(2)
    assert [member.client for member in service.folder.members.all()] == [0]


def test_an_invitation_opens_only_in_the_manifest_that_it_was_sealed_for():
    old, invitation = bytes(32), Invitation(3, b"c" * 16)
    ours, theirs = (
        Manifest(replace(BOARD_PARAMS, servers=1), (ServerEntry("localhost", 1, key * 32),))
        for key in (b"1", b"2")
    )
    invited = [(member_key(b"ann", old), invitation), (bytes(32), invitation)]
    succession = seal_invitations(ours.digest, [old], invited)
    text = replace(ours, succession=succession).dumps()
    assert open_invitation(Manifest.loads(text), b"ann", old) == invitation
    assert open_invitation(replace(theirs, succession=succession), b"ann", old) is None
    assert open_invitation(ours, b"ann", old) is None
    with pytest.raises(TeemsError, match="succeeds: a value has been cut short"):
        Manifest.loads(text.replace(succession.sender.hex(), "00"))
