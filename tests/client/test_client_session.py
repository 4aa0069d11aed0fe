"""The Python wire session against the C++ enclave."""

import pytest

from pyteems._client.layout import Grant, Outgoing, bundle_body, read_mail, terms
from pyteems._client.session import BrokenLinkError, Credentials, Refusal, RefusedError
from pyteems._invitation import Invitation
from pyteems._wire import ANY_ID, FRAME, Kind


def attach(table, user):
    session = table.join(user.link, user.home.identity.credentials)
    assert session.next_event().credentials == user.home.identity.credentials
    return session


def raw_epoch(table, user, session, body):
    session.send_bundle(0, body)
    table.enclave.feed(user.link, session.take_output())
    table.compute()
    frame = table.drain(user.link)
    table.reopen()
    return frame


def epoch(table, user, session, **contents):
    session.receive(raw_epoch(table, user, session, bundle_body(table.params, **contents)))
    return session.next_event()


def test_a_token_is_granted_and_spent(tabletop):
    table = tabletop(token_cycle=1)
    user = table.user("alice")
    session, tag = attach(table, user), user.home.address.tag
    granted = epoch(table, user, session, grant=Grant(user.id, tag, 1, 0, 99))
    assert terms(granted.granted) == (granted.delivery.epoch, 1, 99, 0)
    by_token = [Outgoing(user.id, tag, b"no token"), Outgoing(user.id, tag, b"a", granted.granted)]
    mailbox = epoch(table, user, session, by_token=by_token, by_id=[Outgoing(user.id, tag, b"b")])
    assert (mailbox.included, mailbox.valid_tokens) == (True, 0b10)
    mail = read_mail(table.params, mailbox.delivery.plain, folded=False)
    assert (mail.by_token, mail.by_id) == ([(user.id, b"a")], [(user.id, b"b")])


def test_a_notice_for_another_bundle_commits_nothing(table):
    user = table.user("alice")
    earlier = attach(table, user)
    earlier.send_bundle(0, bundle_body(table.params))
    table.enclave.feed(user.link, earlier.take_output())
    table.enclave.disconnect(user.link)
    session = attach(table, user)
    session.send_bundle(0, bundle_body(table.params))  # The host keeps this one back.
    table.compute()
    session.receive(table.drain(user.link))
    assert not session.next_event().included


def test_no_second_bundle_is_sealed_in_an_epoch(table):
    session = attach(table, table.user("alice"))
    session.send_bundle(0, bundle_body(table.params))
    with pytest.raises(RuntimeError, match="nonce"):
        session.send_bundle(0, bundle_body(table.params))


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
def test_bad_mailboxes_end_the_link(table, spoil, cause):
    user = table.user("alice")
    session = attach(table, user)
    first = raw_epoch(table, user, session, bundle_body(table.params))
    table.compute()
    session.receive(spoil(first, table.drain(user.link)))
    with pytest.raises(BrokenLinkError, match=cause):
        list(iter(session.next_event, None))


def test_frames_may_arrive_a_byte_at_a_time(table):
    user = table.user("alice")
    session, events = attach(table, user), []
    for byte in raw_epoch(table, user, session, bundle_body(table.params)):
        session.receive(bytes([byte]))
        events.append(session.next_event())
    assert events.pop().included
    assert not any(events)


def test_refusals_name_their_reason(table):
    table.user("alice")
    for who, reason in [
        (Invitation(ANY_ID, b""), Refusal.bad_invitation),
        (table.invitation(0), Refusal.taken),
        (Credentials(0, bytes(16), 0), Refusal.unknown_client),
        (table.invitation(100), Refusal.no_such_id),
    ]:
        with pytest.raises(RefusedError) as refused:
            table.join(5, who).next_event()
        assert refused.value.reason is reason
        table.enclave.disconnect(5)


def test_a_rolled_back_fleet_is_refused(table):
    user = table.user("alice")
    old_state = table.state
    user.visit(3)
    table.state = old_state
    table.parcels.clear()
    table.restart()
    with pytest.raises(BrokenLinkError, match="rolled back"):
        user.go_online()
