"""Writes the samples of one release: run it with that release's Python and an unused folder.

It uses only the commands and the public names. A release's samples are never written again.
"""

import asyncio
import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from sample_letters import FILE, FOLDED, HISTORY, LONG, QUEUED, SPOOLED, WAITING

from pyteems import Client

TEEMS = [sys.executable, "-m", "pyteems"]
FLEET = "--clients 6 --msg-size 256 --token-in 2 --id-in 1 --backlog 8 --epoch-ms 200 --invite-only"
SWEEP = """version = 1
clients = "2^5..2^6"
servers = 2
channel = ["id", "token"]
epochs = 2
"""


def teems(*arguments):
    return subprocess.check_output([*TEEMS, *map(str, arguments)], text=True).strip()


@contextlib.contextmanager
def serving(fleet):
    command = [*TEEMS, "serve", "--dir", fleet, *FLEET.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "Serving" in process.stderr.readline()
        try:
            yield
        finally:
            process.terminate()


async def until(condition, *users):
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(120):
        for user in users:
            await stack.enter_async_context(user.online())
        while not condition():
            await asyncio.sleep(0.02)


def all_delivered(user):
    return all(letter.state == "delivered" for letter in user.outbox())


async def commit(user, text):
    number = user.send("bob", text)
    await until(lambda: user.outbox(after=number - 1)[0].state == "committed", user)


@contextlib.contextmanager
def only_spooling(home):
    """A client that saves its mail, and is killed while it still waits for its database."""
    with (
        subprocess.Popen([*TEEMS, "user", "sync", "--home", home]) as process,
        contextlib.closing(sqlite3.connect(home / "user.sqlite3", timeout=60)) as db,
    ):
        while not any((home / "spool").glob("0*")):
            time.sleep(0.001)
        time.sleep(1)
        db.execute("BEGIN IMMEDIATE")
        yield
        time.sleep(0.6)
        process.kill()
        process.wait()


async def write_conversation(out):
    fleet = out / "fleet"
    with serving(fleet):
        *invitations, unused = teems("invite", "--dir", fleet, "--count", 4).split()
        (out / "invitation.txt").write_text(unused + "\n")
        alice, bob, carol = [
            await Client.create(
                out / name, fleet / "manifest.toml", invitation=code, insecure_no_attestation=True
            )
            for name, code in zip(("alice", "bob", "carol"), invitations, strict=True)
        ]
        addresses = {"alice": alice.address, "bob": bob.address, "carol": carol.address}
        (out / "addresses.json").write_text(json.dumps(addresses, indent=2) + "\n")
        carol.add("alice", alice.address)
        await until(alice.contacts, alice, carol)
        alice.add("bob", bob.address)
        bob.add("alice", alice.address)
        (out / FILE[0]).write_bytes(FILE[1])
        alice.send("bob", HISTORY["alice"])
        alice.send_file("bob", out / FILE[0])
        (out / FILE[0]).unlink()
        bob.send("alice", HISTORY["bob"])
        await until(lambda: all_delivered(alice) and all_delivered(bob), alice, bob)

        with only_spooling(out / "bob"):
            await commit(alice, SPOOLED)
        await commit(alice, FOLDED)
        await alice.sync(16)
        await commit(alice, WAITING)
        alice.send("bob", LONG)
        await alice.sync(4)
    alice.send("bob", QUEUED["alice"])
    bob.send("alice", QUEUED["bob"])
    for user in (alice, bob, carol):
        user.close()
    shutil.rmtree(out / "carol")


def main(out):
    out.mkdir(parents=True)
    asyncio.run(write_conversation(out))
    (out / "sweep.toml").write_text(SWEEP)
    teems("sweep", out / "sweep.toml", "--out", out / "results")
    for logs in out.glob("*/logs"):  # They name this machine's paths, and nothing reads them.
        shutil.rmtree(logs)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
