"""Whole clients on a real enclave, an epoch at a time."""

import itertools
import random

import pytest

from pyteems._audit.worlds.user import introduce
from pyteems._client.envelope import Envelope
from pyteems._client.lease import Lease
from pyteems._client.pieces import Piece
from pyteems._errors import InputError
from pyteems._formats.bundles import bundle_body, terms

SHORT = Lease(lifetime=40, renewal=8)
COMMANDS = ["alice adds", "bob adds", "alice sends", "alice syncs", "bob syncs"]
ORDERS = [
    order
    for order in itertools.permutations(COMMANDS)
    if order.index("alice adds") < order.index("alice sends")
]


@pytest.mark.parametrize("order", ORDERS[::5], ids=", ".join)
def test_first_contact_in_any_order_without_ever_being_online_together(fleet, order):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    commands = {
        "alice adds": lambda: alice.add("bob", bob.address),
        "bob adds": lambda: bob.add("alice", alice.address),
        "alice sends": lambda: alice.send("bob", "hello"),
        "alice syncs": lambda: fleet.sync(alice, 5),
        "bob syncs": lambda: fleet.sync(bob, 5),
    }
    for command in order:
        commands[command]()
    for user in (alice, bob, alice, bob):
        fleet.sync(user, 5)
    assert bob.texts() == ["hello"]


def test_a_request_waits_and_gets_no_answer_until_it_is_accepted(fleet):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    alice.add("bob", bob.address)
    alice.send("bob", "hello")
    alice.go_online()
    bob.go_online()
    fleet.run(20)
    assert [(c.name, c.address, c.state) for c in bob.contacts()] == [
        (None, alice.address, "waiting")
    ]
    assert set(bob.bundles) == {bundle_body(fleet.params)}
    assert (alice.contacts()[0].state, alice.states()) == ("requested", ["queued"])
    bob.add("alice", alice.address)
    fleet.run_until(lambda: alice.states() == ["delivered"])
    assert bob.texts() == ["hello"]
    assert [c.state for c in alice.contacts() + bob.contacts()] == ["connected"] * 2


def test_a_first_letter_takes_six_epochs(make_fleet):
    fleet = make_fleet(msg_size=1024, token_in=16, token_cycle=2, backlog=16)
    alice, bob = fleet.user("alice"), fleet.user("bob")
    introduce(alice, bob)
    alice.send("bob", "hello")
    alice.go_online()
    bob.go_online()
    fleet.run(6)
    assert bob.texts() == ["hello"]


def test_acknowledgements_come_to_an_end(fleet):
    alice, bob = fleet.friends()
    alice.send("bob", "hello")
    fleet.run_until(lambda: alice.states() == ["delivered"])
    fleet.run(30)
    assert set(alice.bundles[-20:] + bob.bundles[-20:]) == {bundle_body(fleet.params)}


def test_no_text_reaches_the_enclave(fleet):
    alice, bob = fleet.friends()
    alice.send("bob", "a secret " * 10)
    fleet.run_until(bob.inbox)
    assert not any(b"secret" in bundle for bundle in alice.bundles)


def test_all_that_is_committed_outlasts_the_senders_absence_and_a_restart(make_fleet):
    fleet = make_fleet(backlog=8)
    alice, bob = fleet.friends()
    bob.go_offline()
    texts = [f"text {number}" for number in range(20)]
    for text in texts:
        alice.send("bob", text)
        fleet.run(3)
    fleet.run(200)
    committed = alice.states().count("committed")
    assert alice.states() == ["committed"] * committed + ["queued"] * (20 - committed)
    assert 4 <= committed < 20, "the backlog must fill for this test to mean anything"
    fleet.restart()
    fleet.sync(bob, 1)
    assert bob.texts() == texts[:committed]
    alice.go_online()
    bob.go_online()
    fleet.run_until(lambda: set(alice.states()) == {"delivered"})
    assert bob.texts() == texts


def test_short_texts_share_a_cell(make_fleet):
    fleet = make_fleet(msg_size=1024, backlog=3)
    alice, bob = fleet.friends()
    bob.go_offline()
    for number in range(8):
        alice.send("bob", str(number))
        fleet.run(5)
    assert alice.states() == ["committed"] * 8
    fleet.sync(bob, 1)
    assert bob.texts() == list("01234567")


@pytest.mark.parametrize(("cycle", "backlog"), [(1, 2), (1, 8), (2, 4), (3, 16)])
def test_nothing_is_lost_repeated_or_reordered_under_faults(make_fleet, cycle, backlog):
    rng = random.Random(cycle * 100 + backlog)
    fleet = make_fleet(lease=Lease(1000, 16), token_cycle=cycle, backlog=backlog, token_out=1)
    users = [fleet.user(name) for name in "abc"]
    for one, other in itertools.combinations(users, 2):
        introduce(one, other)
    sent = {pair: [] for pair in itertools.permutations(users, 2)}
    for user in users:
        user.loses_bundle = lambda: rng.random() < 0.15
    for step in range(200):
        user, draw = rng.choice(users), rng.random()
        if draw < 0.3:
            pair = rng.choice(list(sent))
            sent[pair].append(f"{step} " + "x" * rng.choice([0, 10, 300]))
            pair[0].send(pair[1].name, sent[pair][-1])
        elif draw < 0.45:
            user.go_offline()
        elif draw < 0.47:
            fleet.restart()
        elif draw < 0.53:
            fleet.servers.parcels[user.id].clear()  # A host can always lose stored mail.
        elif not user.session:
            user.go_online()
        fleet.run()
    for user in users:
        if not user.session:
            user.go_online()
    fleet.run_until(lambda: all(set(user.states()) == {"delivered"} for user in users), 2000)
    for (sender, receiver), texts in sent.items():
        assert [one.text for one in receiver.inbox() if one.contact == sender.name] == texts
    assert {user.conversation(place).generation for user in users for place in (0, 1)} == {0}


def test_a_file_is_rejoined_in_the_download_folder(make_fleet):
    fleet = make_fleet(msg_size=2048)
    alice, bob = fleet.friends()
    contents = [b"", random.Random(1).randbytes(3 * 4096 - 13 - len("../../evil"))]
    with alice.home.store.writing():
        for content in contents:
            alice.home.store.add_letter(1, Envelope(content, "../../evil"), outgoing=True)
    fleet.run_until(lambda: len(bob.inbox()) == 2)
    assert [letter.path.read_bytes() for letter in bob.inbox()] == contents
    for letter in bob.inbox():
        assert letter.path.resolve().parent.parent == bob.home.folder / "downloads"


def test_tokens_are_renewed_without_the_id_channel(make_fleet):
    fleet = make_fleet(lease=SHORT)
    alice, bob = fleet.friends()
    fleet.run(3 * SHORT.lifetime)
    alice.send("bob", "still here")
    fleet.run_until(bob.inbox, 12)
    id_rows = {bundle[-fleet.params.msg_size :] for bundle in alice.bundles[16:] + bob.bundles[16:]}
    assert id_rows == {bytes(fleet.params.msg_size)}


@pytest.mark.parametrize("fault", ["lapsed", "forgotten"])
def test_a_conversation_comes_back_when_neither_token_works(make_fleet, fault):
    fleet = make_fleet(lease=SHORT if fault == "lapsed" else Lease())
    alice, bob = fleet.friends()
    fleet.restart()
    if fault == "lapsed":
        fleet.run(SHORT.lifetime + 1)
    else:
        for _ in range(1025):
            fleet.run()
            fleet.restart()
    alice.send("bob", "back again")
    for user in (alice, bob) * 3:
        fleet.sync(user, 8)
    assert bob.texts() == ["back again"]


def test_a_hello_from_a_connected_contact_changes_nothing(fleet):
    alice, bob = fleet.friends()
    conversation = alice.conversation()
    conversation.held_failed = True
    alice.change(conversation)
    before = bob.conversation()
    fleet.run(40)  # More than the gap between two hellos, and a round of turns.
    assert any(any(bundle[-fleet.params.msg_size :]) for bundle in alice.bundles[-40:])
    assert set(bob.bundles[-40:]) == {bundle_body(fleet.params)}
    assert bob.conversation() == before


def test_blocking_drops_mail_and_frees_the_lane_once_the_token_lapses(make_fleet):
    fleet = make_fleet(lease=SHORT, token_in=1, token_cycle=1)
    alice, bob = fleet.friends()
    carol = fleet.user("carol")
    bob.block("alice")
    alice.send("bob", "unwanted")
    with pytest.raises(InputError, match="room for 1 contacts"):
        bob.add("carol", carol.address)
    with pytest.raises(InputError, match="blocked"):
        bob.send("alice", "no")
    fleet.run(SHORT.lifetime + 8)
    assert terms(alice.conversation().held).last < alice.epoch
    introduce(bob, carol)
    carol.send("bob", "wanted")
    carol.go_online()
    fleet.run_until(bob.inbox)
    assert bob.texts() == ["wanted"]
    assert [contact.state for contact in bob.contacts()] == ["blocked", "connected"]


def test_unblocking_fetches_what_was_dropped(make_fleet):
    fleet = make_fleet(lease=SHORT)
    alice, bob = fleet.friends()
    bob.block(alice.address)
    alice.send("bob", "sorry")
    fleet.run(12)
    assert (bob.texts(), alice.states()) == ([], ["committed"])
    bob.unblock("alice")
    fleet.run_until(lambda: bob.texts() == ["sorry"])


def test_a_blocked_request_stays_blocked(fleet):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    bob.block(alice.address)
    alice.add("bob", bob.address)
    fleet.sync(alice, 4)
    fleet.sync(bob, 1)
    assert [contact.state for contact in bob.contacts()] == ["blocked"]


def test_a_home_restored_from_an_old_copy_falls_back_into_step(make_fleet):
    fleet = make_fleet(lease=Lease(1000, 8))
    alice, bob = fleet.friends()
    bob.send("alice", "before the copy")
    copy = bob.copy_home()
    alice.send("bob", "lost with the newer home")
    fleet.run_until(lambda: alice.states() == bob.states() == ["delivered"])
    bob.restore_home(copy)
    alice.send("bob", "after")
    bob.go_online()
    fleet.run_until(lambda: set(alice.states() + bob.states()) == {"delivered"})
    assert (alice.texts(), bob.texts()) == (["before the copy"], ["after"])


def test_a_lane_that_is_still_lent_is_given_up(make_fleet):
    fleet = make_fleet(token_in=2, token_cycle=1)
    alice, bob = fleet.friends()
    carol = fleet.user("carol")
    with bob.home.store.writing():  # As if the home were older than the grant to alice.
        bob.home.store.run("DELETE FROM conversations")
    introduce(bob, carol)
    conversation = bob.conversation()
    conversation.lane = terms(alice.conversation().held).slot
    bob.change(conversation)
    carol.send("bob", "hello")
    carol.go_online()
    fleet.run_until(bob.inbox)


def test_malformed_records_and_pieces_do_not_stop_the_receiver(make_fleet):
    rng = random.Random(3)
    fleet = make_fleet(msg_size=512)
    alice, bob = fleet.friends()
    too_large = (2**31).to_bytes(4, "little") + bytes(20)
    records = [b"", b"\x01", b"\x02\x01x", b"\x09\x00", b"\x01\x00" + rng.randbytes(90)]
    faults = [("record", r) for r in records] + [("piece", p) for p in (b"", too_large)]
    for number, (kind, data) in enumerate(faults, 1):
        conversation = alice.conversation()
        if kind == "record":
            conversation.stream.write(data)
        else:
            conversation.write(Piece(data, is_framed=False), alice.home.address)
        alice.change(conversation)
        alice.send("bob", str(number))
        fleet.run_until(lambda: set(alice.states()) == {"delivered"})
        assert bob.conversation().generation == number
    assert bob.texts() == list("1234567")


def test_spooled_mail_is_taken_in_once_whenever_the_process_dies(fleet, monkeypatch):
    alice, bob = fleet.friends()
    alice.send("bob", "hello")
    bob.go_offline()
    fleet.run_until(lambda: alice.states() == ["committed"])
    for dying in ("pyteems._client.store.Store.add_letter", "pathlib.Path.unlink"):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
            patch.setattr(dying, lambda *_, **__: 1 / 0)
            bob.go_online()
        bob.go_offline()
        fleet.servers.parcels.clear()
    fleet.sync(bob, 1)
    assert bob.texts() == ["hello"]
    assert not bob.home.spool.waiting()
