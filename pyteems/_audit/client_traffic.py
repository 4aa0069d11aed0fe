"""Watches real client processes from the network, as an adversary would.

One chats without pause and one is silent. Two more leak on purpose, and must be caught.
"""

import asyncio
import contextlib
import dataclasses
import math
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyteems._audit.tap import Tap
from pyteems._client.background import IMPORT_ROOT, online_in_background
from pyteems._client.client import Client
from pyteems._errors import TeemsError
from pyteems._formats.manifest import Manifest

TOLERANCE_SECONDS = 0.001
_SIGNIFICANCE = 0.001
_EPOCHS = 60
_POLL_SECONDS = 0.1
_TIMEOUT_SECONDS = 200
# With a cycle of 1, every bundle and mailbox of a chatting client can hold a message.
TOKENS, BOARD = ("--token-cycle=1",), ("--board", "--post-keep=256")
_FLEET = ["--servers=1", "--clients=4"]
# A busy machine looks like a slow link to a client, whose bundles then no longer line up.
_EPOCH_MS = (70, 250, 1000)
_HONEST, _LEAKY = "pyteems._client.background", "pyteems._audit.leaky_client"
_ROLES = {"chatting": _HONEST, "silent": _HONEST, "slow": _LEAKY, "unpadded": _LEAKY}


class _SentAheadError(Exception):
    pass


@dataclass(frozen=True)
class Comparison:
    same_sizes: bool  # The same frames, in each direction, in every epoch.
    same_timing: bool  # Neither answers a mailbox over TOLERANCE_SECONDS later than the other.
    median_gap_seconds: float


@dataclass(frozen=True)
class TrafficReport:
    epochs: int
    letters: int  # That the chatting client received meanwhile.
    honest: Comparison
    slow_control: Comparison  # Answers late while it chats.
    unpadded_control: Comparison  # Sends no bundle when it has nothing to say.

    @property
    def controls_caught(self) -> bool:
        return not self.slow_control.same_timing and not self.unpadded_control.same_sizes

    @property
    def passed(self) -> bool:
        alike = self.honest.same_sizes and self.honest.same_timing
        return alike and self.letters > 0 and self.controls_caught


def audit_traffic(transport: Sequence[str]) -> TrafficReport:
    """Starts a small fleet on loopback and watches four clients on it, for about ten seconds."""
    for period in _EPOCH_MS:
        with tempfile.TemporaryDirectory(prefix="teems-traffic-") as folder:
            audit = _audit(Path(folder), [*transport, f"--epoch-ms={period}"])
            try:
                return asyncio.run(asyncio.wait_for(audit, _TIMEOUT_SECONDS))
            except _SentAheadError:
                continue
            except TimeoutError:
                break
    raise TeemsError("the clients under audit did not keep up with their epochs")


async def _audit(folder: Path, options: Sequence[str]) -> TrafficReport:
    manifest, log = folder / "fleet" / "manifest.toml", folder / "serve.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "pyteems", "serve", f"--dir={manifest.parent}", *_FLEET]
        fleet = await asyncio.create_subprocess_exec(
            *command, *options, stderr=output, cwd=IMPORT_ROOT
        )
    try:
        while not manifest.exists():
            if fleet.returncode is not None:
                raise TeemsError(f"the fleet for the audit did not start: {log.read_text()}")
            await asyncio.sleep(_POLL_SECONDS)
        return await _watch_clients(manifest, folder)
    finally:
        if fleet.returncode is None:
            fleet.terminate()
        await fleet.wait()


async def _watch_clients(manifest: Path, folder: Path) -> TrafficReport:
    async with contextlib.AsyncExitStack() as stack:
        taps = {role: Tap(Manifest.load(manifest).servers[0]) for role in _ROLES}
        clients = {}
        for role, tap in taps.items():
            client = await Client.create(folder / role, manifest, insecure_no_attestation=True)
            clients[role] = stack.enter_context(client)
            relay = await stack.enter_async_context(await tap.listen())
            client.update_manifest(rerouted(manifest, relay, folder / f"{role}.toml"))
        _start_chat(clients["chatting"], clients["slow"])
        for role, module in _ROLES.items():
            await stack.enter_async_context(online_in_background(folder.absolute() / role, module))
        epochs, letters = await _observe(taps, clients["chatting"])
    return TrafficReport(
        len(epochs),
        letters,
        honest=_compare(taps["chatting"], taps["silent"], epochs),
        slow_control=_compare(taps["slow"], taps["silent"], epochs),
        unpadded_control=_compare(taps["chatting"], taps["unpadded"], epochs),
    )


def rerouted(manifest: Path, relay: asyncio.Server, path: Path, server: int = 0) -> Path:
    """Writes a copy of the manifest that leads to the relay in place of one server."""
    fleet = Manifest.load(manifest)
    host, port = relay.sockets[0].getsockname()
    servers = list(fleet.servers)
    servers[server] = dataclasses.replace(servers[server], host=host, port=port)
    path.write_text(dataclasses.replace(fleet, servers=tuple(servers)).dumps())
    return path


def _start_chat(one: Client, other: Client) -> None:
    for writer, reader in ((one, other), (other, one)):
        writer.add("friend", reader.address)
        for _ in range(_EPOCHS):
            writer.send("friend", "chatter " * 400)


async def _observe(taps: dict[str, Tap], chatting: Client) -> tuple[range, int]:
    async def poll() -> None:
        await asyncio.sleep(_POLL_SECONDS)
        if any(tap.sent_ahead for tap in taps.values()):
            raise _SentAheadError

    while not (chatting.inbox() and all(tap.epoch for tap in taps.values())):
        await poll()
    before = len(chatting.inbox())
    first = max(tap.epoch for tap in taps.values()) + 1
    epochs = range(first, first + _EPOCHS)
    # A client that lags on a busy machine still answers every mailbox, so wait for that.
    while any(taps[role].answered < epochs.stop for role in ("chatting", "silent", "slow")):
        await poll()
    return epochs, len(chatting.inbox()) - before


def _compare(one: Tap, other: Tap, epochs: range) -> Comparison:
    same_sizes = all(sorted(one.frames[e]) == sorted(other.frames[e]) for e in epochs)
    gaps = [
        one.delays[e] - other.delays[e] for e in epochs if e in one.delays and e in other.delays
    ]
    # A sign test: noise makes either one the later equally often, and a leak does not.
    later = max(sum(sign * gap > TOLERANCE_SECONDS for gap in gaps) for sign in (1, -1))
    chance = sum(math.comb(len(gaps), k) for k in range(later, len(gaps) + 1)) / 2 ** len(gaps)
    same_timing = len(gaps) == len(epochs) and chance > _SIGNIFICANCE
    return Comparison(same_sizes, same_timing, statistics.median(gaps or [math.nan]))
