"""A crash of real servers never looks like a rollback, and a restore from a backup always does."""

import asyncio
import contextlib
import os
import random
import shutil
import subprocess
import time

import psutil
import pytest
from click.testing import CliRunner
from served import Served, start, start_sync, stop, wait_for

from pyteems import Client, TeemsError
from pyteems._cli import main
from pyteems._service.folder import Folder

CRASHES = int(os.environ.get("TEEMS_CRASHES", "6"))
SMALL = {"clients": 8, "msg_size": 512, "token_in": 2, "token_cycle": 1, "backlog": 8}


def create(fleet, home):
    return asyncio.run(Client.create(home, fleet.manifest, insecure_no_attestation=True))


def befriend(one, other):
    one.add("other", other.address)
    other.add("one", one.address)


def is_delivered(client):
    return all(letter.state == "delivered" for letter in client.outbox())


def texts(client):
    return [letter.text for letter in client.inbox()]


def crash(fleet, draws, with_controller):
    """Kills some of the fleet's processes, and perhaps more while they start again."""
    controller = psutil.Process(fleet.process.pid)
    for _ in range(draws.choice([1, 1, 2])):
        time.sleep(draws.random() / 4)
        processes = wait_for(lambda: controller.children(recursive=True), "the processes")
        for process in draws.sample(processes, draws.randint(1, len(processes))):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    if with_controller:
        fleet.process.kill()
        fleet.process.wait()
        fleet.start()


def test_no_crash_makes_a_client_ask_and_none_loses_a_letter(tmp_path):
    draws, homes = random.Random(11), [tmp_path / name for name in "abc"]
    with contextlib.ExitStack() as stack:
        fleet = stack.enter_context(Served(tmp_path / "fleet", servers=3, epoch_ms=10, **SMALL))
        alice, bob, absent = (stack.enter_context(create(fleet, home)) for home in homes)
        befriend(alice, bob)
        online = [start_sync(home) for home in homes[:2]]
        for process in online:
            stack.callback(stop, process)

        def wait_until(condition, what):
            wait_for(lambda: condition() or any(each.poll() for each in online), what)
            assert [each.poll() for each in online] == [None, None]

        for number in range(CRASHES):
            # Both have saved an epoch of this start, so a crash has something to lose.
            starts = fleet.log.read_text().count("Serving")
            epoch = Folder(fleet.folder).status()["epoch"]
            wait_until(lambda epoch=epoch: min(alice.epoch, bob.epoch) > epoch, "the clients")
            alice.send("other", str(number))
            bob.send("one", str(number))
            crash(fleet, draws, with_controller=number % 3 == 2)
            wait_until(lambda n=starts: fleet.log.read_text().count("Serving") > n, "a restart")
        wait_until(lambda: is_delivered(alice) and is_delivered(bob), "the letters")
        asyncio.run(absent.sync(1, timeout=60))
        assert texts(alice) == texts(bob) == [str(number) for number in range(CRASHES)]
        assert alice.notices() == bob.notices() == absent.notices() == []


def test_a_restore_is_accepted_once_by_those_who_connected_since_the_backup(tmp_path):
    async def talk(*clients, **options):
        async with contextlib.AsyncExitStack() as stack, asyncio.timeout(120):
            for client in clients:
                await stack.enter_async_context(client.online(**options))
            while not all(map(is_delivered, clients)):
                await asyncio.sleep(0.05)

    fleet, backup = Served(tmp_path / "fleet", epoch_ms=20, **SMALL), tmp_path / "backup"
    with contextlib.ExitStack() as stack:
        with fleet:
            alice, bob = (stack.enter_context(create(fleet, tmp_path / name)) for name in "ab")
            befriend(alice, bob)
            alice.send("other", "before")
            asyncio.run(talk(alice, bob))
        shutil.copytree(fleet.folder, backup)
        with fleet:
            late = stack.enter_context(create(fleet, tmp_path / "c"))
            alice.send("other", "lost by the fleet")
            while alice.outbox()[1].state != "committed":
                asyncio.run(alice.sync(4, timeout=60))
        shutil.rmtree(fleet.folder)
        shutil.copytree(backup, fleet.folder)

        with fleet:
            asyncio.run(bob.sync(1, timeout=60))
            with pytest.raises(TeemsError, match="does not know this user"):
                asyncio.run(late.sync(1, timeout=60))
            wait_for(lambda: Folder(fleet.folder).status()["epoch"] > alice.epoch, "later epochs")
            with pytest.raises(TeemsError, match="--accept-rollback"):
                asyncio.run(alice.sync(1, timeout=60))
            sync = ["user", "sync", "--home", str(tmp_path / "a"), "--epochs=1"]
            halted = CliRunner().invoke(main, sync)
            assert (halted.exit_code, "--accept-rollback" in halted.stderr) == (1, True)
            agreed = start(*sync, "--accept-rollback", stderr=subprocess.PIPE)
            assert b"into another history" in agreed.communicate()[1]
            assert agreed.returncode == 0
            alice.send("other", "after")
            bob.send("one", "answer")
            asyncio.run(talk(alice, bob))
        assert (texts(alice), texts(bob)) == (["answer"], ["before", "lost by the fleet", "after"])
