"""A home under a passphrase."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from commands import on_disk, output, refusal
from served import Served
from test_client_home import on_a_full_disk

from pyteems import Client, TeemsError

PHRASE = 'it\'s a "phrase", café'


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_text(PHRASE + "\n")
    return "--passphrase-file", tmp_path / "key"


@pytest.fixture
def pair(fleet, tmp_path):
    alice, bob = fleet.friends()
    (tmp_path / "covert plan").write_text("covert content")
    alice.send("bob", "covert text")
    alice.send_file("bob", tmp_path / "covert plan")
    fleet.run_until(lambda: len(bob.inbox()) == 2)
    bob.go_offline()
    return alice, bob


def test_nothing_in_an_encrypted_home_can_be_read(fleet, pair, key, tmp_path, monkeypatch):
    alice, bob = pair
    home = bob.home.folder
    traces = b"covert", b"alice", bob.home.identity.private_key, b"SQLite"
    assert all(trace in on_disk(home) for trace in traces)
    bob.set_passphrase(PHRASE)
    alice.send_file("bob", tmp_path / "covert plan")
    bob.go_online()
    fleet.run_until(lambda: len(bob.inbox()) == 3)
    alice.send("bob", "spooled")
    with monkeypatch.context() as patch:
        patch.setattr(bob._handler, "process", lambda *_: None)
        fleet.run(6)
    assert len(bob.home.spool.waiting()) == 6
    assert not any(bytes(16) in path.read_bytes() for path in bob.home.spool.waiting())
    assert not any(trace in on_disk(home) for trace in traces)
    bob.go_offline()
    fleet.sync(bob, 1)
    letters = json.loads(output(home, "inbox", "--json", *key))
    assert [(one["text"] or one["file"], one["path"]) for one in letters] == [
        (text, None) for text in ("covert text", "covert plan", "covert plan", "spooled")
    ]
    assert output(home, "save", 2, "-", *key) == "covert content"
    assert "File exists" in refusal(home, "save", 3, tmp_path, *key)
    assert bob.save_file(3, tmp_path / "copy").read_text() == "covert content"
    bob.set_passphrase(None)
    assert [one.path.read_text() for one in bob.inbox()[1:3]] == ["covert content"] * 2
    assert not (home / "user.sqlcipher").exists()


def test_a_passphrase_is_set_changed_and_checked(pair, key, tmp_path, capfd):
    _, bob = pair
    home, other = bob.home.folder, tmp_path / "other"
    assert "open in another program" in refusal(home, "passphrase", "--new-file", key[1])
    bob.close()
    other.write_text("short")
    assert "at least 8" in refusal(home, "passphrase", "--new-file", other)
    output(home, "passphrase", "--new-file", key[1])
    assert "not the passphrase" in refusal(home, "inbox", "--passphrase-file", other)
    assert capfd.readouterr().err == ""
    with pytest.raises(TeemsError, match="needs its passphrase"):
        Client(home)
    listed = on_a_full_disk(home, "inbox", *key)
    assert "covert text" in listed.stdout, listed.stderr
    # As a Windows editor saves it, and with the accent as a Mac types it.
    other.write_bytes(f"{PHRASE[:-1]}e\u0301\r\n".encode("utf-16"))
    (tmp_path / "new").write_text("another phrase")
    output(home, "passphrase", "--new-file", tmp_path / "new", "--passphrase-file", other)
    assert "not the passphrase" in refusal(home, "inbox", *key)
    assert "covert text" in output(home, "inbox", "--passphrase-file", tmp_path / "new")


@pytest.mark.parametrize("dying", ["replace", "unlink"])
def test_a_change_that_is_cut_short_loses_nothing(pair, key, monkeypatch, dying):
    _, bob = pair
    home, method = bob.home.folder, getattr(Path, dying)

    def die(path, *arguments, **options):
        if dying == "replace" or path.name == "user.sqlite3":
            raise KeyboardInterrupt
        return method(path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Path, dying, die)
        bob.set_passphrase(PHRASE)
    bob.close()
    assert output(home, "save", 2, "-", *key) == "covert content"
    assert (b"covert" in on_disk(home)) == (dying == "replace")


def test_an_encrypted_user_enrols_and_syncs_through_a_proxy_alone(tmp_path, key):
    asked = []

    async def relay(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def socks(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\x05\x00")
        name = await reader.readexactly((await reader.readexactly(5))[4])
        port = int.from_bytes(await reader.readexactly(2), "big")
        asked.append(name)
        fleet_reader, fleet_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await asyncio.gather(
            relay(reader, fleet_writer), relay(fleet_reader, writer), return_exceptions=True
        )

    async def visit(manifest):
        async with await asyncio.start_server(socks, "127.0.0.1", 0) as proxy:
            url = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            options = {"insecure_no_attestation": True, "passphrase": PHRASE, "proxy": url}
            with await Client.create(home, manifest, **options) as client:
                await client.sync(2)
                epoch = client.epoch
                async with client._online_in_background(accept_rollback=False):
                    while client.epoch == epoch:
                        await asyncio.sleep(0.05)

    home, named = tmp_path / "home", tmp_path / "named.toml"
    with Served(tmp_path / "fleet", clients=2, servers=1, epoch_ms=50) as fleet:
        named.write_text(fleet.manifest.read_text().replace("127.0.0.1", "localhost"))
        asyncio.run(asyncio.wait_for(visit(named), 120))
        assert set(asked) == {b"localhost"}
        assert len(asked) >= 3
        assert "the proxy socks5://127" in refusal(home, "sync", "--timeout", 0.5, *key)
    assert sorted(os.listdir(home)) == ["online.lock", "spool", "user.sqlcipher"]  # noqa: PTH208


def test_a_proxy_is_checked_and_shown_without_its_password(fleet):
    home = fleet.user("alice").home.folder
    for url in ("http://a:1", "socks5://a", "a:70000", "socks5://[:1", ""):
        assert "socks5://HOST:PORT" in refusal(home, "proxy", url)
    assert output(home, "proxy", "SOCKS5H://me:p%40ss@[::1]:9050/") == "socks5://[::1]:9050\n"
    assert output(home, "proxy", "off") == "off\n"
