"""The chat, through Textual's pilot and on a real terminal."""

import asyncio
import contextlib
import os
import pty
import select
import socket
import subprocess
import termios
from dataclasses import replace

import pytest
from served import ENVIRONMENT, TEEMS, wait_for
from textual import events
from textual.widgets import Input

from pyteems import TeemsError
from pyteems._client.chat import Chat
from pyteems._client.chat_commands import HELP


@pytest.fixture
def alice(fleet):
    """She has added Bob and then Carol."""
    alice = fleet.user("alice")
    for name in ("bob", "carol"):
        alice.add(name, fleet.user(name).address)
    return alice


def chat(client, script, **options):
    async def session():
        app = Chat(client)
        async with app.run_test(**options) as pilot:
            await asyncio.wait_for(script(app, pilot), 120)

    asyncio.run(session())


async def paste(app, pilot, text):
    app.post_message(events.Paste(text))
    await pilot.pause()


def sent(client):
    return [(letter.contact, letter.text or letter.file_name) for letter in client.outbox()]


def test_pasted_lines_are_one_letter_and_cannot_act_on_the_screen(alice):
    async def script(app, pilot):
        await paste(app, pilot, "one\r\n/quit\r\t\x1b[2Jthree\n")
        assert app.query_one(Input).render_line(0).text.strip() == "one¶/quit¶··[2Jthree¶"
        await pilot.press("enter")

    chat(alice, script)
    assert sent(alice) == [("bob", "one\n/quit\n\t\x1b[2Jthree")]


def test_a_draft_stays_with_its_contact(alice, fleet, tmp_path):
    dave = fleet.user("dave").address
    (tmp_path / "a note").write_text("a file")

    async def script(app, pilot):
        await paste(app, pilot, "for bob")
        await pilot.press("down", "enter")
        assert sent(alice) == []
        await paste(app, pilot, f"/add Dave Jones `{dave[:40]}\n> {dave[40:]}`.")
        await pilot.press("enter")
        await paste(app, pilot, f"/file '{tmp_path / 'a note'}' ")
        await pilot.press("enter", "x")
        await pilot.click("#contacts", offset=(2, 1))
        await pilot.press("!", "enter", "up", "enter")

    chat(alice, script)
    assert sent(alice) == [("Dave Jones", "a note"), ("bob", "for bob!"), ("Dave Jones", "x")]


def test_scrolling_up_reaches_the_first_letter_and_keeps_its_place(alice):
    for number in range(450):
        alice.send("bob", f"letter {number} of many")

    async def script(app, pilot):
        scroll, page = app.query_one("#scroll"), app.query_one("#page")
        for oldest in (250, 50):
            lines = str(page.content).splitlines()
            assert "earlier letters" in lines[0]
            assert f"letter {oldest} of" in lines[2]
            await pilot.pause()
            scroll.scroll_to(y=1, animate=False, immediate=True)
            await pilot.press("pageup")
            while not scroll.scroll_y:
                await pilot.pause(0.05)
            assert f"letter {oldest} of" in str(page.content).splitlines()[int(scroll.scroll_y) + 2]
        assert "letter 0 of" in str(page.content).splitlines()[1]

    chat(alice, script)


def test_a_home_that_fails_is_named_and_the_draft_is_kept(alice, monkeypatch):
    def fail(*_):
        raise TeemsError("the disk is full")

    async def script(app, pilot):
        monkeypatch.setattr(alice, "contacts", fail)
        monkeypatch.setattr(alice, "send", fail)
        await pilot.press("h", "i", "enter")
        assert "the disk is full" in str(app.query_one("#status").content)
        assert app.query_one(Input).value == "hi"

    chat(alice, script)


def test_a_notice_is_announced_and_stays_in_its_conversation(fleet):
    alice, bob = fleet.friends()
    bob.add("carol", fleet.user("carol").address)

    async def script(app, pilot):
        announced = []  # On the screen, they time out.
        app.notify = lambda message, **_: announced.append(message)
        await paste(app, pilot, "/quota 0")
        await pilot.press("enter")
        alice.send("bob", "too much")
        fleet.run_until(bob.notices)
        await pilot.press("down")
        assert "quota" not in str(app.query_one("#page").content)
        await pilot.press("up")
        assert "notice: alice has filled their quota" in str(app.query_one("#page").content)
        assert announced == ["0 B of 0 B", bob.notices()[0].text]

    chat(bob, script)


@contextlib.contextmanager
def on_a_terminal(client, environment, *flags):
    """Yields the keyboard and a way to wait, and leaves by SIGTERM."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    modes, screen = termios.tcgetattr(theirs), bytearray()

    def until(condition):
        def read_and_check():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return condition(screen)

        wait_for(read_and_check, "the chat")

    with socket.socket() as refusing, contextlib.ExitStack() as stack:
        refusing.bind(("127.0.0.1", 0))
        fleet, moved = client.home.manifest, client.home.folder / "moved.toml"
        server = replace(fleet.servers[0], port=refusing.getsockname()[1])
        moved.write_text(replace(fleet, servers=(server,)).dumps())
        client.update_manifest(moved)
        process = subprocess.Popen(
            [*TEEMS, "user", "chat", "--home", client.home.folder, *flags],
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            env=ENVIRONMENT | environment,
        )
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        stack.callback(process.kill)
        until(lambda screen: b"carol" in screen and b"message" in screen)
        yield lambda keys: os.write(ours, keys), until
        process.terminate()
        until(lambda _: process.poll() is not None)
        assert (process.returncode, termios.tcgetattr(theirs)) == (0, modes)


def test_keys_that_come_at_once_keep_their_order_whatever_textual_was_told(alice, tmp_path):
    settings = {
        "LC_ALL": "C.UTF-8",
        "TEXTUAL_LOG": str(tmp_path / "keys.log"),
        "TEXTUAL_PRESS": "o,o,p,s,enter",
        "TEXTUAL_DRIVER": "absent:Driver",
        "TEXTUAL_THEME": "absent",
    }
    joined = "می\u200cشود 👩\u200d💻\u00a0!"
    with on_a_terminal(alice, settings) as (type_keys, until):
        type_keys(f"one\rtwx\x7fo\r{joined}\rlater\x1b[Ba\nb\r".encode() + b"\xff\r\x1b[A\r")
        until(lambda _: len(sent(alice)) >= 6)
    assert sent(alice) == [
        *(("bob", text) for text in ("one", "two", joined)),
        *(("carol", text) for text in ("a\nb", "\ufffd")),
        ("bob", "later"),
    ]
    assert not (tmp_path / "keys.log").exists()


def test_the_chat_reads_and_draws_in_the_terminals_encoding(alice, latin_1):
    alice.send("bob", "好 ü")
    with on_a_terminal(alice, latin_1) as (type_keys, until):
        type_keys(b"caf\xe9\r")
        until(lambda screen: len(sent(alice)) == 2 and b"?? \xfc" in screen and b"----" in screen)
    assert sent(alice)[1] == ("bob", "café")


def test_a_halted_chat_says_why_and_goes_on_only_with_consent(alice):
    def is_halted():
        with alice.home.store.reading():
            return alice.home.store.is_halted()

    alice.go_offline()
    with alice.home.store.writing():
        alice.home.store.set_halted(True)
    with on_a_terminal(alice, {}) as (_, until):
        until(lambda screen: b"offline  error: the fleet has been rolled back" in screen)
    assert is_halted()
    with on_a_terminal(alice, {}, "--accept-rollback") as (_, until):
        until(lambda _: not is_halted())


def test_the_list_of_commands_fits_40_columns(alice):
    async def script(app, pilot):
        await pilot.press("f1")
        await pilot.pause()
        toast = app.screen.query_one("Toast")
        assert toast.size.height == len(HELP.splitlines()) + 1
        assert app.screen.region.contains_region(toast.region)

    chat(alice, script, size=(40, 24), notifications=True)
