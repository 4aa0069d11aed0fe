"""What the messenger costs and how long it takes, on the default board with 200 users.

    python benchmarks/messenger.py [--users 200] [--folder DIR]

Four users are `teems user sync` processes on a real `teems serve --board`, and the others are bare
sessions that send padding, which costs the fleet the same. The group has a real client for each
member, so it runs on enclaves that this process steps. It takes about a quarter of an hour, and
exits with 1 if a target is missed. DIR must be on a disk: Linux counts no writes to memory.
"""

import argparse
import asyncio
import contextlib
import logging
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import psutil

from pyteems import Client, _core, _machine
from pyteems._audit.client_traffic import rerouted
from pyteems._audit.tap import Tap
from pyteems._audit.worlds.stepped_fleet import SteppedFleet, without_flushing
from pyteems._audit.worlds.user import User, introduce
from pyteems._client.connection import connect
from pyteems._client.pace import Pace
from pyteems._client.session import Joined
from pyteems._formats.board import pack_table
from pyteems._formats.bundles import bundle_body
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.wire import ANY_ID, FRAME
from pyteems._service.settings import BOARD_PARAMS

DAY, MONTH = 86_400, 30 * 86_400
PACES = {"writer": 1, "reader": 1, "idle": 1, "paced": 30}
PHOTO_BYTES = 500_000
TEXTS = 10
ABSENT_SECONDS = 60
TARGETS = {
    "A user's traffic a month, at every epoch (GB)": 12,
    "A user's traffic a month, at --pace 30 (GB)": 0.45,
    "The service's disk writes a day, all online (GB)": 50,
    "The service's disk writes a day, all absent (GB)": 2,
    "An idle client's disk writes a day (GB)": 1,
    "A text to one contact, the slowest (epochs)": 3,
    "A text to a group of all, to the last of them (epochs)": 3,
    "A photo of 500 KB (minutes)": 6,
    "A text behind it, the slowest (epochs)": 3,
}


@contextlib.asynccontextmanager
async def teems(*arguments: object) -> AsyncIterator[psutil.Process]:
    command = [sys.executable, "-m", "pyteems", *map(str, arguments)]
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.DEVNULL)
    try:
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        await process.wait()


async def until(condition: Callable[[], object], seconds: float = 0.02) -> None:
    async with asyncio.timeout(1200):
        while not condition():
            await asyncio.sleep(seconds)


async def pad(manifest: Manifest, server: int, joined: list[Joined]) -> None:
    padding = bundle_body(manifest.params)
    async with connect(manifest, server, Invitation(ANY_ID, b""), None, Pace()) as connection:
        while True:
            if isinstance(event := await connection.next_event(), Joined):
                connection.send_table(pack_table(manifest.params, []))
                joined.append(event)
            connection.send_bundle(0, padding)


def meter_writes(process: psutil.Process) -> Callable[[], float]:
    """Returns what gives the GB a day that it and its children have written since now."""

    def written() -> int:
        return sum(
            p.io_counters().write_bytes for p in [process, *process.children(recursive=True)]
        )

    before, began = written(), time.monotonic()
    return lambda: (written() - before) / (time.monotonic() - began) * DAY / 1e9


def traffic(tap: Tap) -> float:
    """GB a month, from whole rounds of this client's after its first. An epoch is a second."""
    _, *epochs, last = sorted(epoch for epoch in tap.frames if epoch)
    size = sum(FRAME.size + length for epoch in epochs for _, length in tap.frames[epoch])
    return size / (last - epochs[0]) * MONTH / 1e9


async def time_texts(writer: Client, reader: Client) -> int:
    """Epochs from the one that is open when a text is written to the one that delivers it."""
    epochs, seconds = [], []
    for _ in range(TEXTS):
        await asyncio.sleep(random.random())
        seen, began, epoch = reader._newest_id(), time.monotonic(), writer.epoch
        writer.send("reader", "a text")
        await until(lambda seen=seen: reader.inbox(after=seen))
        epochs.append(reader.epoch - epoch)
        seconds.append(time.monotonic() - began)
    print(
        f"texts took {statistics.median(seconds):.1f} s in the median, at most {max(seconds):.1f}"
    )
    return max(epochs)


async def serve(folder: Path, users: int) -> list[float]:
    path = folder / "fleet/manifest.toml"
    async with teems("serve", "--dir", path.parent, "--board") as service:
        await until(path.exists)
        manifest, clients, taps, processes = Manifest.load(path), {}, {}, {}
        async with contextlib.AsyncExitStack() as stack:
            for name, pace in PACES.items():
                made = Client.create(folder / name, path, insecure_no_attestation=True)
                client = clients[name] = stack.enter_context(await made)
                server = client._home.address.client % manifest.params.servers
                taps[name] = Tap(manifest.servers[server])
                relay = await stack.enter_async_context(await taps[name].listen())
                client.update_manifest(rerouted(path, relay, folder / f"{name}.toml", server))
                sync = teems("user", "sync", "--home", folder / name, "--pace", pace)
                processes[name] = await stack.enter_async_context(sync)
            joined: list[Joined] = []
            for number in range(users - len(PACES)):
                task = asyncio.create_task(pad(manifest, number % manifest.params.servers, joined))
                stack.callback(task.cancel)
            writer, reader = clients["writer"], clients["reader"]
            for name in ("reader", "idle"):
                writer.add(name, clients[name].address)
                clients[name].add("writer", writer.address)
            await until(lambda: len(joined) == users - len(PACES))
            await until(lambda: {contact.state for contact in writer.contacts()} == {"connected"})
            await asyncio.sleep(5)
            online, idle = meter_writes(service), meter_writes(processes["idle"])
            text = await time_texts(writer, reader)
            (photo := folder / "photo.jpg").write_bytes(os.urandom(PHOTO_BYTES))
            began = time.monotonic()
            writer.send_file("reader", photo)
            behind = await time_texts(writer, reader)
            await until(lambda: any(letter.file_name for letter in reader.inbox()), 0.5)
            minutes, written = (time.monotonic() - began) / 60, (online(), idle())
        await asyncio.sleep(5)
        absent = meter_writes(service)
        await asyncio.sleep(ABSENT_SECONDS)
        if not all(written):
            sys.exit(f"no writes were counted in {folder}; pass a --folder on a disk")
        moved = traffic(taps["idle"]), traffic(taps["paced"])
        return [*moved, written[0], absent(), written[1], text, minutes, behind]


def time_group(folder: Path, users: int) -> int:
    with without_flushing(), contextlib.closing(SteppedFleet(folder, BOARD_PARAMS)) as fleet:
        owner, *members = (fleet.user(f"user{number}") for number in range(users))

        def visit(epochs: int) -> None:
            for member in members:
                member.go_offline()
                member.go_online()
            fleet.run(epochs)

        for member in members:
            introduce(owner, member)
        visit(1)
        for member in members:
            member.go_offline()
        owner.go_online()
        fleet.run_until(lambda: {c.state for c in owner.contacts()} == {"connected"}, 4 * users)
        owner.create_group("all")
        owner.add_members("all", *(member.name for member in members))
        fleet.run(3)
        quiet = fleet.run_until(lambda: not any(owner.bundles[-1]), 4 * users)
        print(f"the owner answered and invited {len(members)} contacts within {quiet + 3} epochs")
        visit(6)
        for member in members:
            member.accept_group("all")
        fleet.run_until(lambda: all(len(m.groups()[0].members) == len(members) for m in members))
        writer = members.pop()

        def until_read(texts: int, *readers: User) -> int:
            return fleet.run_until(lambda: all(len(each.inbox()) == texts for each in readers))

        # The owner still has to fetch a receipt for each invitation, and follows take turns.
        writer.send("all", "a first text")
        others = until_read(1, *members)
        late = others + until_read(1, owner)
        print(f"a text at once took {others} epochs to the members, and {late} to the owner")
        fleet.run(users // BOARD_PARAMS.post_in)
        writer.send("all", "a text")
        return until_read(2, owner, *members)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--folder", type=Path, default=Path.cwd())
    options = parser.parse_args()
    if not len(PACES) <= options.users <= BOARD_PARAMS.clients or not options.folder.is_dir():
        parser.error(
            f"it needs {len(PACES)} to {BOARD_PARAMS.clients} users, and a folder that exists"
        )
    logging.disable(logging.WARNING)
    print(f"native, {_core.simd()}, {_machine.physical_cores()} cores of {_machine.cpu_name()}")
    with tempfile.TemporaryDirectory(dir=options.folder, prefix="teems-") as folder:
        *costs, text, minutes, behind = asyncio.run(serve(Path(folder).absolute(), options.users))
        group = time_group(Path(folder).absolute() / "group", options.users)
    figures = list(zip(TARGETS.items(), [*costs, text, group, minutes, behind], strict=True))
    for (line, target), figure in figures:
        print(f"{line:56} {figure:6.3g}  of at most {target:<4g} {'MISSED' * (figure > target)}")
    sys.exit(any(figure > target for (_, target), figure in figures))


if __name__ == "__main__":
    main()
