"""Clients on real sockets: slow and dead links, old fleets, and second copies."""

import asyncio
import shutil
import threading
from dataclasses import replace

import pytest
from relay import Relay
from served import Served

from pyteems import Client, TeemsError
from pyteems._client import pace, session
from pyteems._client.mail_handler import MailHandler
from pyteems._formats.manifest import Manifest

EPOCH_MS = 100


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links") / "fleet"
    with Served(folder, servers=1, clients=16, epoch_ms=EPOCH_MS) as fleet:
        yield fleet


@pytest.fixture
def relay(served):
    with Relay(Manifest.load(served.manifest).servers[0].port) as running:
        yield running


@pytest.fixture
def create(served, relay, tmp_path):
    """Makes users who reach the fleet through the relay."""
    manifest, path, clients = Manifest.load(served.manifest), tmp_path / "manifest.toml", []
    path.write_text(
        replace(manifest, servers=(replace(manifest.servers[0], port=relay.port),)).dumps()
    )

    async def make(name):
        clients.append(await Client.create(tmp_path / name, path, insecure_no_attestation=True))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.02)


def test_clients_further_away_than_an_epoch_enrol_and_talk(create, relay, caplog):
    async def talk():
        alice, bob = await asyncio.gather(create("alice"), create("bob"))
        alice.add("bob", bob.address)
        bob.add("alice", alice.address)
        alice.send("bob", "from afar")
        async with alice.online(), bob.online():
            await until(bob.inbox)
        assert [letter.text for letter in bob.inbox()] == ["from afar"]

    relay.delay = 0.7 * EPOCH_MS / 1000
    asyncio.run(talk())
    assert "bundles leave ahead of their epoch" in caplog.text


def test_a_dead_link_is_replaced(create, relay, caplog, monkeypatch):
    async def outlast():
        alice = await create("alice")
        enrolled = alice.epoch
        async with alice.online():
            await until(lambda: alice.epoch > enrolled + 3)
            relay.kill_links()
            await until(lambda: "connected again" in caplog.text)

    monkeypatch.setattr(pace, "_GRACE_SECONDS", 0.5)
    asyncio.run(outlast())
    assert "the link is dead" in caplog.text


def test_the_link_waits_for_no_work_on_mail(create, tmp_path, monkeypatch):
    async def stay_online():
        alice = await create("alice")
        async with alice.online():
            try:
                await until(lambda: len(list((tmp_path / "alice" / "spool").glob("*"))) > 2)
                assert not is_done.is_set()
            finally:
                is_done.set()

    is_done, process = threading.Event(), MailHandler.process
    monkeypatch.setattr(MailHandler, "process", lambda *args: is_done.wait() and process(*args))
    asyncio.run(stay_online())


def test_version_1_serves_with_a_warning_until_version_2_has_worked(create, caplog, monkeypatch):
    async def stay_online():
        with monkeypatch.context() as old_fleet:
            old_fleet.setattr(session, "_VERSION", unknown_request)
            alice = await create("alice")
            caplog.clear()
            await alice.sync(2, timeout=60)
            assert "version 1 of the protocol" in caplog.text
        caplog.clear()
        await alice.sync(2, timeout=60)
        assert "version 1" not in caplog.text
        assert not alice.notices()
        monkeypatch.setattr(session, "_VERSION", unknown_request)
        with pytest.raises(TeemsError, match="never goes back"):
            await alice.sync(2, timeout=60)

    unknown_request = 99  # The enclave answers it as an old one answers the question for version 2.
    asyncio.run(stay_online())


def test_of_two_live_copies_the_first_stops_and_says_why(create, tmp_path):
    async def stay_online():
        alice = await create("alice")
        enrolled = alice.epoch
        with Client(shutil.copytree(tmp_path / "alice", tmp_path / "copy")) as copy:
            first = asyncio.create_task(alice.sync())
            await until(lambda: alice.epoch > enrolled)
            async with copy.online(), asyncio.timeout(120):
                with pytest.raises(TeemsError, match="another copy of this home"):
                    await first

    asyncio.run(stay_online())
