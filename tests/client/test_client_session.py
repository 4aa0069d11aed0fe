"""The Python wire session against the C++ enclave."""

import pytest

from pyteems._client.refusals import BrokenLinkError, Refusal, RefusedError
from pyteems._client.session import Credentials
from pyteems._formats.bundles import Grant, Outgoing, bundle_body, read_mail, terms
from pyteems._formats.invitation import Invitation
from pyteems._formats.wire import ANY_ID, FRAME, Kind


def attach(fleet, user):
    session = fleet.servers.open_session(user.home.identity.credentials)
    assert session.next_event().credentials == user.home.identity.credentials
    return session


def raw_epoch(fleet, user, session, body):
    session.send_bundle(0, body)
    fleet.servers.feed(user.id, session.take_output())
    fleet.servers.compute()
    frame = fleet.servers.drain(user.id)
    fleet.servers.reopen()
    return frame


def epoch(fleet, user, session, **contents):
    session.receive(raw_epoch(fleet, user, session, bundle_body(fleet.params, **contents)))
    return session.next_event()


def test_a_token_is_granted_and_spent(make_fleet):
    fleet = make_fleet(token_cycle=1)
    user = fleet.user("alice")
    session, tag = attach(fleet, user), user.home.address.tag
    granted = epoch(fleet, user, session, grant=Grant(user.id, tag, 1, 0, 99))
    assert terms(granted.granted) == (granted.delivery.epoch, 1, 99, 0)
    by_token = [Outgoing(user.id, tag, b"no token"), Outgoing(user.id, tag, b"a", granted.granted)]
    mailbox = epoch(fleet, user, session, by_token=by_token, by_id=[Outgoing(user.id, tag, b"b")])
    assert (mailbox.included, mailbox.valid_tokens) == (True, 0b10)
    mail = read_mail(fleet.params, mailbox.delivery.plain, folded=False)
    assert (mail.by_token, mail.by_id) == ([(user.id, b"a")], [(user.id, b"b")])


def test_a_notice_for_another_bundle_commits_nothing(fleet):
    user = fleet.user("alice")
    earlier = attach(fleet, user)
    earlier.send_bundle(0, bundle_body(fleet.params))
    fleet.servers.feed(user.id, earlier.take_output())
    fleet.servers.disconnect(user.id)
    session = attach(fleet, user)
    session.send_bundle(0, bundle_body(fleet.params))  # The host keeps this one back.
    fleet.servers.compute()
    session.receive(fleet.servers.drain(user.id))
    assert not session.next_event().included


def test_no_second_bundle_is_sealed_in_an_epoch(fleet):
    session = attach(fleet, fleet.user("alice"))
    session.send_bundle(0, bundle_body(fleet.params))
    with pytest.raises(RuntimeError, match="nonce"):
        session.send_bundle(0, bundle_body(fleet.params))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda first, second: first + first, "instead of"),
        (lambda first, second: second, "instead of"),
        (lambda first, second: first[:-1] + bytes([first[-1] ^ 1]), "authentication"),
        (lambda first, second: b"\x02" + first[1:], "protocol 2"),
        (lambda first, second: FRAME.pack(1, Kind.mailboxes, 0, 2**32 - 1), "unexpected frame"),
    ],
    ids=["repeated", "skipped", "altered", "newer", "huge"],
)
def test_bad_mailboxes_end_the_link(fleet, spoil, cause):
    user = fleet.user("alice")
    session = attach(fleet, user)
    first = raw_epoch(fleet, user, session, bundle_body(fleet.params))
    fleet.servers.compute()
    session.receive(spoil(first, fleet.servers.drain(user.id)))
    with pytest.raises(BrokenLinkError, match=cause):
        list(iter(session.next_event, None))


def test_frames_may_arrive_a_byte_at_a_time(fleet):
    user = fleet.user("alice")
    session, events = attach(fleet, user), []
    for byte in raw_epoch(fleet, user, session, bundle_body(fleet.params)):
        session.receive(bytes([byte]))
        events.append(session.next_event())
    assert events.pop().included
    assert not any(events)


def test_refusals_name_their_reason(fleet):
    fleet.user("alice")
    for who, reason in [
        (Invitation(ANY_ID, b""), Refusal.bad_invitation),
        (fleet.servers.invite(0), Refusal.taken),
        (Credentials(0, bytes(16), 0), Refusal.unknown_client),
        (fleet.servers.invite(100), Refusal.no_such_id),
    ]:
        with pytest.raises(RefusedError) as refused:
            fleet.servers.open_session(who, link_of=4).next_event()
        assert refused.value.reason is reason
        fleet.servers.disconnect(4)
