"""Locales, standard streams, and text as it comes from shells, chats and mails."""

import json
import os
import random
import subprocess
import sys

import pytest
from click.testing import CliRunner
from served import ENVIRONMENT, TEEMS

from pyteems import Client
from pyteems._cli import main
from pyteems._client.address import Address
from pyteems._errors import InputError
from pyteems._formats.invitation import Invitation

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def teems(*arguments, redirect="", env=None, **options):
    return subprocess.run(
        ["sh", "-c", f'exec "$@" {redirect}', "sh", *TEEMS, *map(str, arguments)],
        env=ENVIRONMENT | (env or {}),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def send(client, *arguments, piped=None):
    words = ["user", "send", f"--home={client.home.folder}", *arguments]
    return CliRunner().invoke(main, words, input=piped)


@pytest.fixture
def alice(fleet):
    alice = fleet.user("alice")
    alice.add("bob", fleet.user("bob").address)
    return alice


def test_what_the_locale_lacks_is_shown_as_an_escape(alice, latin_1):
    alice.send("bob", "é 😀")
    home = ["--home", alice.home.folder]
    shown = teems("user", "outbox", *home, env=latin_1)
    assert (shown.stdout.split(b": ")[1], shown.stderr) == (b"\xe9 \\U0001f600\n", b"")
    assert teems("user", "send", *home, "bob", env=latin_1, input=b"\xfc\n").returncode == 0
    listed = teems("user", "outbox", *home, "--json", env=ASCII)
    assert [letter["text"] for letter in json.loads(listed.stdout)] == ["é 😀", "ü"]


_RECEIVE = """
import sys
from pathlib import Path
from pyteems._audit.worlds.stepped_fleet import SteppedFleet
from pyteems._client.envelope import Envelope

fleet = SteppedFleet(Path(sys.argv[1]))
alice, bob = fleet.friends()
for name in ("\\u62a5\\u544a.txt", "caf\\xe9.txt", "\\u62a5" * 60 + ".pdf"):
    alice._queue("bob", Envelope(name.encode(), name))
fleet.run_until(lambda: len(bob.inbox()) == 3)
alice.send("bob", "after the files")
fleet.run_until(lambda: len(bob.inbox()) == 4)
"""


def test_a_file_arrives_under_any_locale_and_is_found_under_another(tmp_path, latin_1):
    environment = ENVIRONMENT | latin_1
    subprocess.run([sys.executable, "-c", _RECEIVE, tmp_path], env=environment, check=True)
    with Client(tmp_path / "bob") as bob:
        *files, text = bob.inbox()
    assert [file.path.read_text("utf-8") for file in files] == [file.file_name for file in files]
    names = [os.fsencode(file.path.name) for file in files]
    assert names[:2] == [b"%E6%8A%A5%E5%91%8A.txt", b"caf\xe9.txt"]
    assert (names[2][-7:], text.text) == (b"%A5.pdf", "after the files")


@pytest.mark.parametrize(
    ("redirect", "cause"), [(">/dev/full", b"No space left"), (">&-", b"Bad file descriptor")]
)
def test_a_result_that_cannot_be_written_is_an_error(alice, redirect, cause):
    for command in (["--version"], ["user", "address", "--home", alice.home.folder]):
        done = teems(*command, redirect=redirect, env={"LC_ALL": "C"})
        assert done.stderr.startswith(b"error: cannot write to standard output: " + cause)
        assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


def test_a_reader_that_left_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = teems("--help", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_non_blocking_pipe_gets_everything(alice):
    for _ in range(4):
        alice.send("bob", "x" * 60_000)
    command = ["user", "outbox", "--json", "--home", alice.home.folder]
    done = teems(*command, preexec_fn=lambda: os.set_blocking(1, False))
    assert len(json.loads(done.stdout)) == 4


@pytest.mark.parametrize("redirect", ["2>/dev/full", "<&- 2>&-"])
def test_progress_that_cannot_be_written_stops_no_work(redirect):
    done = teems("run", "--clients=8", "--servers=1", "--epochs=1", "--json", redirect=redirect)
    assert (done.returncode, json.loads(done.stdout)["wrong"]) == (0, 0)


def test_a_command_with_no_result_needs_no_stream(alice):
    command = ["user", "send", "--home", alice.home.folder, "bob", "hi"]
    assert teems(*command, redirect="<&- >&- 2>&-").returncode == 0
    assert [letter.text for letter in alice.outbox()] == ["hi"]


def test_the_chat_refuses_to_run_without_a_terminal(alice):
    done = teems("user", "chat", "--home", alice.home.folder, redirect="</dev/null", timeout=60)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"error: chat needs a terminal")


def test_a_notebooks_backend_does_not_reach_matplotlib():
    assert teems("plot", "--help", env={"MPLBACKEND": "of-a-notebook"}).returncode == 0


def test_text_that_starts_with_a_dash_is_text(alice):
    texts = ["- item", "-5", "-hello", "--> here", "--- cut ---", "--help me", "-", "- a\n- b"]
    assert [send(alice, "bob", text).exit_code for text in texts] == [0] * len(texts)
    assert send(alice, "bob", "--", "--file").exit_code == 0
    assert send(alice, "bob", "--", "-", piped="not this").exit_code == 0
    for mistake in (["--flie=notes.txt"], ["-f"], ["--file"]):
        assert send(alice, "bob", *mistake).exit_code == 2
    assert "Usage" in send(alice, "bob", "-h").stdout
    assert [letter.text for letter in alice.outbox()] == [*texts, "--file", "-"]


def test_text_comes_from_standard_input(alice):
    assert send(alice, "bob", piped="\ufeffone\n\ntwo\r\n").exit_code == 0
    assert send(alice, "bob", "-", piped="x" * 2**16 + "\n").exit_code == 0
    assert send(alice, "bob", "given", piped="not this").exit_code == 0
    assert "is not utf-8 text" in send(alice, "bob", piped=b"\xff").stderr
    assert send(alice, "bob", piped="\n").exit_code == 2
    endless = teems("user", "send", "--home", alice.home.folder, "bob", redirect="</dev/zero")
    assert b"over the limit" in endless.stderr
    assert [letter.text for letter in alice.outbox()] == ["one\n\ntwo", "x" * 2**16, "given"]


_BYTES = random.Random(0).randbytes(32)
_PASTED = [
    *("`{}{}`", "```\n{}{}\n```", "{}{}.", "({}{}),", "**{}{}**", "_{}{}_", "“{}{}”", "「{}{}」。"),
    *("{}\u200b{}", "{}\u00ad{}", "\u2068{}{}\u2069", "\u200e{}\u2060{}\ufe0f", "{}\u00a0{}"),
    *(
        "> {}\r\n> {}",
        "{}=\n{}",
        "{}-\n{}",
        "- {}{}",
        "Mine is {}{}, see you",
        "我的地址是{}{}谢谢",
    ),
    "[{0}{1}](https://{0}{1})",
]


@pytest.mark.parametrize("value", [Address(7, 9, _BYTES, b"abcd"), Invitation(3, _BYTES[:16])])
def test_what_a_chat_or_a_mail_adds_is_ignored(value):
    text = str(value)
    for form in _PASTED:
        for cut in (3, 30):
            assert value.parse(form.format(text[:cut], text[cut:])) == value
    assert value.parse("".join(chr(ord(c) + 0xFEE0) for c in text)) == value  # Full-width.
    for damaged in (f"`{text[:-1]}`.", f"{text}a", f"{text[:-3]} and so on"):
        with pytest.raises(InputError, match="mistyped"):
            value.parse(damaged)


def test_two_addresses_are_not_guessed_between():
    one, other = (Address(client, 9, _BYTES, b"abcd") for client in (1, 2))
    with pytest.raises(InputError, match="more than one address"):
        Address.parse(f"{one} or {other}")
