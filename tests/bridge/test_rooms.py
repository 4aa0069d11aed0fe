"""Groups of a real board as rooms of a real Prosody."""

import asyncio
import contextlib
import shutil
import subprocess

import pytest
from xmpp_testbed import Bridge, Device, Prosody

from pyteems import Client
from pyteems._bridge.stanzas import MUC
from tests.client.served import Served, syncing, wait_for

pytestmark = pytest.mark.skipif(
    not (shutil.which("prosody") and shutil.which("go-sendxmpp")),
    reason="needs Prosody and go-sendxmpp",
)
BRIDGE, ROOM = "alice.localhost", "team@alice.localhost"
ODD_NAME = "Zoë 🙂 <שלום>"


def enter(device, nick, history=""):
    device.send(f"<presence to='{ROOM}/{nick}'><x xmlns='{MUC}'>{history}</x></presence>")
    device.expect(f"presence[@from='{ROOM}/{nick}']/x/status[@code='110']")
    device.expect(f"message[@from='{ROOM}'][subject]")
    found = [stanza for stanza in device.seen if stanza.get("type") == "groupchat"]
    device.seen = [stanza for stanza in device.seen if stanza not in found]
    return [(each.get("from").partition("/")[2], each.findtext("body")) for each in found]


def test_a_group_is_a_room_on_every_device(tmp_path):
    with contextlib.ExitStack() as stack:
        fleet = Served(tmp_path / "fleet", "--board", servers=1, clients=4, epoch_ms=50)
        stack.enter_context(fleet)
        alice, bob = (
            stack.enter_context(
                asyncio.run(Client.create(home, fleet.manifest, insecure_no_attestation=True))
            )
            for home in (tmp_path / "alice", tmp_path / "bob")
        )
        alice.add("Bob", bob.address)
        bob.add("alice", alice.address)
        stack.enter_context(syncing(tmp_path / "bob"))
        prosody = Prosody(tmp_path / "prosody")
        prosody.start()
        stack.callback(prosody.stop)
        bridge = Bridge(prosody, tmp_path / "alice")
        bridge.start(*bridge.options)
        stack.callback(bridge.stop)
        bridge.wait_until_serving()
        phone = stack.enter_context(contextlib.closing(Device(prosody, "alice")))
        wait_for(lambda: bob.contacts()[0].state == "connected", "the contact")
        bob.create_group("team")
        bob.add_members("team", "alice")
        bob.send("team", "welcome")
        assert "Bob has added you" in phone.expect(f"message/x[@jid='{ROOM}']").findtext("body")
        info = phone.ask(ROOM, "<query xmlns='http://jabber.org/protocol/disco#info'/>")
        assert info.find("query/identity").get("category") == "conference"
        assert phone.ask(f"{ROOM}/me", "<ping xmlns='urn:xmpp:ping'/>").get("type") == "error"

        history = enter(phone, "me")
        phone.expect(f"presence[@from='{ROOM}/Bob']")
        assert history or phone.text_from(f"{ROOM}/Bob") == "welcome"
        subprocess.run(prosody.sendxmpp("alice", "-c", ROOM), input="Привет".encode(), check=True)
        assert phone.text_from(f"{ROOM}/me") == "Привет"
        wait_for(lambda: [x.text for x in bob.inbox()] == ["Привет"], "the answer")
        phone.say(f"{ROOM}/Bob", "in private", id="private")
        phone.expect("message[@id='private'][@type='error']")

        phone.send(f"<presence to='{ROOM}/me' type='unavailable'/>")
        phone.expect(f"presence[@from='{ROOM}/me'][@type='unavailable']")
        bob.send("team", "while away")
        bob.send("alice", "and directly")
        assert phone.text_from(f"bob@{BRIDGE}") == "and directly"
        wait_for(lambda: len(alice.inbox()) == 3, "both letters")
        unseen = enter(phone, "Bob", "<history maxstanzas='0'/>")
        assert unseen or phone.text_from(f"{ROOM}/Bob (contact)") == "while away"
        assert unseen in ([], [("Bob (contact)", "while away")])
        alice.rename("Bob", ODD_NAME)
        laptop = stack.enter_context(contextlib.closing(Device(prosody, "alice", "laptop")))
        writers, texts = zip(*enter(laptop, "me"), strict=True)
        assert (texts, writers[1], writers[0][:2]) == (
            ("welcome", "Привет", "while away"),
            "me",
            "Zo",
        )

        phone.say(BRIDGE, "group my own")
        phone.say(BRIDGE, f"invite my own, {ODD_NAME}".replace("<", "&lt;"))
        wait_for(lambda: len(bob.groups()) == 2, "the second group")
        bob.remove_member("team", "alice")
        for device in (phone, laptop):
            device.expect("presence[@type='unavailable']/x/status[@code='321']")
