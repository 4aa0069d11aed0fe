"""Client processes on a fleet that `teems serve` runs."""

import asyncio
import contextlib
import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from served import ENVIRONMENT, TEEMS, Served, start, stop, syncing, wait_for
from textual import events
from textual.widgets import Input

from pyteems import Client, TeemsError
from pyteems._client.address import Address
from pyteems._client.chat import Chat
from pyteems._client.continuity import Continuity

README = Path(__file__).parents[2] / "README.md"
SCRIPTS = "Grüße, привет, 你好, مرحبا, नमस्ते, 👩\u200d💻, e\u0301\r\n\tand a second line "


def user(home, command, *arguments):
    line = [*TEEMS, "user", command, "--home", home, *arguments]
    result = subprocess.run(line, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


async def create(fleet, home, **options):
    return await Client.create(home, fleet.manifest, insecure_no_attestation=True, **options)


def test_the_commands_in_the_readme(tmp_path):
    section = README.read_text().split("## The messenger\n")[1].split("\n## ")[0]
    serve, *commands = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    assert (README.parent / re.search(r"!\[.*\]\((.*)\)", section)[1]).is_file()
    teems = f'teems() {{ {shlex.quote(sys.executable)} -m pyteems "$@"; }}\n'
    with contextlib.ExitStack() as stack:
        stack.callback(stop, start(*shlex.split(serve, comments=True)[1:], cwd=tmp_path))
        wait_for(lambda: list(tmp_path.glob("*/manifest.toml")), "the manifest")
        shell = subprocess.Popen(
            ["bash", "-ec", "".join([teems, *commands])],
            cwd=tmp_path,
            env=ENVIRONMENT,
            stdout=stack.enter_context((tmp_path / "output").open("w")),
            start_new_session=True,
        )
        stack.callback(os.killpg, shell.pid, signal.SIGTERM)  # Those who stay online.
        assert shell.wait() == 0
    shown = re.findall(r"^\S+ \S+  (.*)", (tmp_path / "output").read_text(), re.MULTILINE)
    hello, before = "alice: Hello, Bob", "[desk] alice: Who has the photos?"
    assert shown == [hello, hello, before, "[desk] alice: Just the two of us", before]


def test_offline_mail_outlasts_a_restart_and_a_file_arrives_whole(tmp_path):
    alice, bob, photo = tmp_path / "alice", tmp_path / "bob", tmp_path / "фото 1.bin"
    photo.write_bytes(random.Random(0).randbytes(100 * 1024))
    fleet = Served(tmp_path / "fleet", servers=2, clients=4, epoch_ms=30)
    with fleet:
        flags = ["--manifest", fleet.manifest, "--insecure-no-attestation"]
        addresses = [user(home, "create", *flags).removesuffix("\n") for home in (alice, bob)]
        user(alice, "add", "bob", addresses[1])
        user(bob, "add", "alice", addresses[0])
        with syncing(alice, bob), Client(alice) as client:
            user(alice, "send", "bob", "--file", photo)
            wait_for(lambda: client.outbox()[0].state == "delivered", "the file", 240)
        user(alice, "send", "bob", SCRIPTS)
        with syncing(alice), Client(alice) as client:
            wait_for(lambda: client.outbox()[1].state == "committed", "the commit")
    with fleet:
        user(bob, "sync", "--epochs", "1")
    file, text = json.loads(user(bob, "inbox", "--json"))
    assert (text["from"], text["text"]) == ("alice", SCRIPTS)
    assert (file["file"], Path(file["path"]).read_bytes()) == (photo.name, photo.read_bytes())


def test_a_program_answers_the_chat(tmp_path):
    async def echo(bot):
        async with bot.online():
            async for letter in bot.incoming():
                bot.send(letter.contact, letter.text.upper())

    async def talk(fleet):
        with await create(fleet, tmp_path / "a") as me, await create(fleet, tmp_path / "b") as bot:
            with pytest.raises(TeemsError, match="the fleet is full"):
                await create(fleet, tmp_path / "c")
            me.add("bot", bot.address)
            bot.add("me", me.address)
            app = Chat(me)
            async with asyncio.timeout(120), asyncio.TaskGroup() as group:
                echoing = group.create_task(echo(bot))
                group.create_task(app.run_online(headless=True))
                while not (app.is_running and app.query(Input) and app.focused):
                    await asyncio.sleep(0.05)
                app.post_message(events.Paste("ping"))
                app.post_message(events.Key("enter", None))
                while "bot PING" not in str(app.query_one("#page").content):
                    await asyncio.sleep(0.05)
                app.exit()
                echoing.cancel()
            await me.sync(1)  # The chat's process has let go of the home.

    with Served(tmp_path / "fleet", servers=2, clients=2, epoch_ms=50) as fleet:
        asyncio.run(talk(fleet))


def test_the_documented_bot_answers_each_letter_once_across_starts(tmp_path):
    manual = (README.parent / "docs" / "messenger.md").read_text("utf-8")
    program = [sys.executable, "-c", re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]]
    with (
        Served(tmp_path / "fleet", servers=1, clients=2, epoch_ms=30) as fleet,
        asyncio.run(create(fleet, tmp_path / "me")) as me,
        asyncio.run(create(fleet, tmp_path / "bot")) as bot,
        syncing(tmp_path / "me"),
    ):
        me.add("bot", bot.address)
        bot.add("me", me.address)
        for text in ("one", "two"):
            me.send("bot", text)
            running = subprocess.Popen(program, cwd=tmp_path, env=ENVIRONMENT)
            try:
                wait_for(lambda text=text: text in [each.text for each in me.inbox()], "the echo")
            finally:
                stop(running)
        assert [letter.text for letter in bot.outbox()] == ["one", "two"]


def test_an_invitation_enrols_once_even_if_the_confirmation_is_missed(tmp_path):
    async def enrol(fleet, invitation):
        with pytest.raises(TeemsError, match="needs an invitation"):
            await create(fleet, tmp_path / "a")
        with await create(fleet, tmp_path / "a", invitation=invitation) as first:
            with first._store.writing():
                # As if killed just before the notice came.
                first._store.set_continuity(Continuity.fresh())
            client = Address.parse(first.address).client
        with await create(fleet, tmp_path / "a", invitation=invitation) as again:
            assert Address.parse(again.address).client == client
        with pytest.raises(TeemsError, match="has been used"):
            await create(fleet, tmp_path / "b", invitation=invitation)

    with Served(tmp_path / "fleet", "--invite-only", clients=4, epoch_ms=50) as fleet:
        invite = [*TEEMS, "invite", "--dir", fleet.folder]
        asyncio.run(enrol(fleet, subprocess.check_output(invite, env=ENVIRONMENT, text=True)))
