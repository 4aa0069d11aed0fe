"""Two bridges between a real fleet and a real Prosody. The tests share them."""

import asyncio
import contextlib
import dataclasses
import re
import shutil
import subprocess
import threading
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from xmpp_testbed import Bridge, Device, Prosody

from pyteems import Client
from pyteems._audit.tap import Tap
from pyteems._formats.manifest import Manifest
from pyteems._formats.wire import Kind
from tests.client.served import TEEMS, Served, stop, syncing, wait_for

pytestmark = pytest.mark.skipif(
    not (shutil.which("prosody") and shutil.which("go-sendxmpp")),
    reason="needs Prosody and go-sendxmpp",
)
TEXTS = ["Grüße <b> & 'co'", "Привет, мир", "你好，世界", "مرحبا بالعالم", "नमस्ते 👩‍👩‍👧"]  # noqa: RUF001
BOB, ALICE = "bob@alice.localhost", "alice@bob.localhost"  # As the other one knows them.


@contextlib.contextmanager
def tapped(client, manifest):
    fleet = Manifest.load(manifest)
    tap, loop = Tap(fleet.servers[0]), asyncio.new_event_loop()
    relay = loop.run_until_complete(tap.listen())
    server = dataclasses.replace(fleet.servers[0], port=relay.sockets[0].getsockname()[1])
    rerouted = manifest.parent.with_name("rerouted.toml")
    rerouted.write_text(dataclasses.replace(fleet, servers=(server,)).dumps())
    client.update_manifest(rerouted)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield tap
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            relay.close()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bridges")
    with contextlib.ExitStack() as stack:
        options = {"servers": 1, "clients": 8, "epoch_ms": 50, "token_in": 8, "token_cycle": 1}
        fleet = stack.enter_context(Served(folder / "fleet", **options))

        def enrol(name):
            made = Client.create(folder / name, fleet.manifest, insecure_no_attestation=True)
            return stack.enter_context(asyncio.run(made))

        alice, bob = enrol("alice"), enrol("bob")
        alice.add("Bob", bob.address)
        bob.add("alice", alice.address)
        tap = stack.enter_context(tapped(alice, fleet.manifest))
        prosody = Prosody(folder / "prosody")
        prosody.start()
        stack.callback(prosody.stop)
        bridges = [Bridge(prosody, folder / name) for name in ("alice", "bob")]
        for bridge in bridges:
            bridge.start(*bridge.options)
            stack.callback(bridge.stop)
        for bridge in bridges:
            bridge.wait_until_serving()
        yield SimpleNamespace(
            folder=folder,
            enrol=enrol,
            prosody=prosody,
            bridges=bridges,
            tap=tap,
            alice=alice,
            bob=bob,
        )


@pytest.fixture
def device(world):
    with contextlib.ExitStack() as stack:
        yield lambda *who: stack.enter_context(contextlib.closing(Device(world.prosody, *who)))


def test_stock_clients_exchange_texts_also_while_offline_and_on_two_devices(world, tmp_path):
    def send(name, to, text):
        command = world.prosody.sendxmpp(name, to)
        subprocess.run(command, input=text.encode(), check=True, timeout=60)

    def listen(name, device):
        with (tmp_path / device).open("w") as screen:
            listener = subprocess.Popen(world.prosody.sendxmpp(name, "-l"), stdout=screen)
        stack.callback(stop, listener)

    def shown(device, sender, count):
        def texts():
            lines = (tmp_path / device).read_text("utf-8").splitlines()
            found = [line.partition(f" {sender}: ")[2] for line in lines if sender in line]
            return len(found) >= count and found

        return wait_for(texts, f"{count} texts on {device}")

    with contextlib.ExitStack() as stack:
        send("alice", BOB, TEXTS[0])
        stored = world.prosody.folder / "localhost/offline/bob.list"
        wait_for(lambda: stored.exists() and "Grüße" in unescaped(stored), "the offline copy")
        listen("bob", "phone")
        assert shown("phone", ALICE, 1) == TEXTS[:1]
        with contextlib.closing(Device(world.prosody, "bob", "watch")) as watch:
            listen("bob", "desktop")
            others = set()
            while len(others) < 2:
                sender = watch.expect("presence").get("from")
                others |= {sender} - {"bob@localhost/watch"} if "bob@" in sender else set()
        for text in TEXTS[1:]:
            send("alice", BOB, text)
        assert shown("phone", ALICE, 5) == TEXTS
        assert shown("desktop", ALICE, 4) == TEXTS[1:]
        listen("alice", "laptop")
        send("bob", ALICE, "שלום")
        assert shown("laptop", BOB, 1) == ["שלום"]


def unescaped(path):
    """Prosody writes bytes above ASCII as Lua's decimal escapes."""
    return re.sub(rb"\\(\d{3})", lambda found: bytes([int(found[1])]), path.read_bytes()).decode()


def test_a_contact_joins_the_roster_and_delivery_is_a_receipt(world, device):
    phone = device("alice")
    assert phone.expect(f"presence[@from='{BOB}'][@type='subscribe']").findtext("nick") == "Bob"
    phone.send(f"<presence to='{BOB}' type='subscribed'/><presence to='{BOB}' type='subscribe'/>")
    phone.expect(f"presence[@from='{BOB}'][@type='subscribed']")
    assert phone.roster()[BOB] == "both"
    features = phone.ask(BOB, "<query xmlns='http://jabber.org/protocol/disco#info'/>")
    assert features.find("query/feature[@var='urn:xmpp:receipts']") is not None

    phone.say(BOB, "Did you get this?", "<request xmlns='urn:xmpp:receipts'/>", id="asking")
    phone.expect(f"message[@from='{BOB}']/received[@id='asking']")
    assert world.alice.outbox()[-1].state == "delivered"
    assert device("bob").text_from(ALICE) == "Did you get this?"


def test_requests_are_subscription_requests_in_both_directions(world, device):
    phone = device("alice")
    dave, eve, fred = map(world.enrol, ("dave", "eve", "fred"))
    jids = [f"{each.address}@alice.localhost" for each in (dave, eve, fred)]
    for asking in (dave, eve):
        asking.add("alice", world.alice.address)
    dave.send("alice", "May I?")
    with syncing(*(world.folder / name for name in ("dave", "eve"))):
        for jid, answer in zip(jids[:2], ("subscribed", "unsubscribed"), strict=True):
            phone.expect(f"presence[@from='{jid}'][@type='subscribe']")
            phone.send(f"<presence to='{jid}' type='{answer}'/>")
        assert phone.text_from(jids[0]) == "May I?"
    phone.send(f"<presence to='{jids[2]}' type='subscribe'/>")
    phone.expect(f"presence[@from='{jids[2]}'][@type='subscribed']")
    states = {contact.address: contact.state for contact in world.alice.contacts()}
    assert [states[each.address] for each in (dave, eve, fred)] == [
        "connected",
        "blocked",
        "requested",
    ]


def test_the_bridge_takes_commands_and_any_name(world, device):
    phone, gina = device("alice"), world.enrol("gina")
    phone.say("alice.localhost", "Address")
    assert phone.text_from("alice.localhost") == world.alice.address
    phone.say("alice.localhost", f"add Gina O'Neil/🙂 {gina.address}")
    offer = phone.expect(f"presence[@from='{gina.address}@alice.localhost'][@type='subscribe']")
    assert offer.findtext("nick") == "Gina O'Neil/🙂"
    phone.say(f"{gina.address}@alice.localhost", "Hello", id="blocked")
    phone.say("alice.localhost", "block nobody", id="wrong")
    assert "no contact named" in phone.expect("message[@id='wrong']").findtext("error/text")
    assert world.alice.outbox()[-1].contact == "Gina O'Neil/🙂"


def test_only_the_owners_plain_texts_go_upstream(world, device):
    phone, stranger = device("alice", "📱🫠"), device("carol")
    before = len(world.alice.outbox()), len(world.alice.contacts())
    for jid in (BOB, "nobody@alice.localhost", "alice.localhost"):
        stranger.send(f"<presence to='{jid}' type='subscribe'/><presence to='{jid}' type='probe'/>")
        stranger.say(jid, "address")
        stranger.expect(f"message[@from='{jid}']/error/forbidden")
        assert (
            stranger.ask(jid, "<ping xmlns='urn:xmpp:ping'/>").find("error/forbidden") is not None
        )
    assert not [each for each in stranger.seen if "alice.localhost" in each.get("from", "")]

    phone.send(f"<presence to='{BOB}'><show>away</show></presence>")
    for notice in ("composing xmlns='http://jabber.org/protocol/chatstates'", "body"):
        phone.send(f"<message type='chat' to='{BOB}'><{notice}/></message>")
    for jid, text, extra, cause in [
        (BOB, "https://upload", "<x xmlns='jabber:x:oob'/>", "teems user send --file"),
        (BOB, "I sent you OMEMO", "<encrypted xmlns='eu.siacs.conversations.axolotl'/>", "OMEMO"),
        (BOB, "x" * 70_000, "", "the limit is 65,536"),
        ("nobody@alice.localhost", "Hello", "", "nobody is not a contact"),
    ]:
        phone.say(jid, text, extra)
        assert cause in phone.expect("message[@type='error']").findtext("error/text")
    assert (len(world.alice.outbox()), len(world.alice.contacts())) == before


def test_what_xml_cannot_carry_and_files_arrive_as_text(world, device, tmp_path):
    phone = device("alice")
    (tmp_path / "notes.txt").write_text("notes")
    world.bob.send("alice", "\0\x1b[2J\uffff</body>]]>\n\ttwo")
    world.bob.send_file("alice", tmp_path / "notes.txt")
    assert phone.text_from(BOB) == "\\x00\\x1b[2J\\uffff</body>]]>\n\ttwo"
    assert phone.text_from(BOB) == f"[file, 5 bytes] {world.alice.inbox()[-1].path}"


def test_a_second_bridge_is_refused(world):
    command = [*TEEMS, "bridge", "xmpp", "--home", world.folder / "alice"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.endswith("has a bridge already\n")) == (1, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--secret-file", "wrong"], "it has another secret for carol.localhost"),
        (["--component", "teems.localhost"], "has no Component teems.localhost"),
    ],
)
def test_a_wrong_setting_ends_the_bridge_with_its_cause(world, options, cause, monkeypatch):
    monkeypatch.chdir(world.folder)
    Path("wrong").write_text("another")
    if not Path("carol").exists():
        world.enrol("carol")
    bridge = Bridge(world.prosody, world.folder / "carol")
    bridge.start(*bridge.options, *options)
    assert bridge.process.wait(60) == 1
    assert cause in bridge.log.read_text().splitlines()[-1]


def test_letters_outlast_a_server_that_is_down_or_refuses_them_and_a_killed_bridge(world, device):
    texts, bridge = ["one", "two", "three"], world.bridges[1]
    world.prosody.stop()
    for text in texts[:2]:
        world.alice.send("bob", text)
    wait_for(lambda: world.alice.outbox()[-1].state == "delivered", "the home to have them")
    world.prosody.start(offline_storage=False)
    wait_for(lambda: "refuses a letter" in bridge.log.read_text(), "the refusal")
    bridge.process.kill()
    bridge.process.wait()
    world.alice.send("bob", texts[2])
    bridge.start()  # With the options that the home remembers.
    bridge.wait_until_serving()
    phone = device("bob")
    phone.send("<presence to='bob.localhost'/>")
    assert [phone.text_from(ALICE) for _ in texts] == texts


def test_a_rollback_is_told_to_the_owner_and_ends_the_bridge(world, device, tmp_path):
    with Served(tmp_path / "fleet", servers=1, clients=2, epoch_ms=50) as fleet:
        fleet.stop()
        shutil.copytree(fleet.folder, tmp_path / "backup")
        fleet.start()
        made = Client.create(tmp_path / "carol", fleet.manifest, insecure_no_attestation=True)
        asyncio.run(made).close()
        phone, bridge = device("carol"), Bridge(world.prosody, tmp_path / "carol")
        bridge.start(*bridge.options)
        try:
            bridge.wait_until_serving()
            fleet.stop()
            shutil.rmtree(fleet.folder)
            (tmp_path / "backup").rename(fleet.folder)
            fleet.start()
            cause = phone.text_from("carol.localhost").removeprefix("The bridge has stopped: ")
            assert bridge.process.wait(60) == 1
        finally:
            stop(bridge.process)
    assert "backup" in cause or "roll" in cause
    assert bridge.log.read_text().endswith(f"error: {cause}\n")


def test_the_fleet_saw_one_link_with_one_bundle_of_one_size_for_each_mailbox(world):
    """Through the tests before this one too, in which Alice chatted and Prosody went down."""
    wait_for(lambda: len(world.tap.frames) > 10, "some epochs")
    frames = Counter(frame for epoch in world.tap.frames.copy().values() for frame in epoch)
    assert sum(count for (kind, _), count in frames.items() if kind == Kind.handshake) == 2
    (bundles,) = (count for (kind, _), count in frames.items() if kind == Kind.bundles)
    (mailboxes,) = (count for (kind, _), count in frames.items() if kind == Kind.mailboxes)
    assert abs(bundles - mailboxes) <= 2
