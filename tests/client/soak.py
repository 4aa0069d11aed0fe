"""Clients chat while they and the servers are killed at random. Prints a report as JSON.

Every client is a `teems user sync` process. This process queues the letters in their homes.
On a board they also send files, and every fourth client has a group of its contacts.
"""

import argparse
import asyncio
import contextlib
import json
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil
from served import Served, start_sync, stop, wait_for

from pyteems import Client

GROWTH_LIMIT = 1.25
ABSENT_STEPS = 3
LEVELS = ["server_rss", "client_rss", "fleet_disk"]


class Soak:
    def __init__(self, fleet, folder, clients, seed, stack):
        self.fleet = fleet
        self.rng = random.Random(seed)
        self.homes = [folder / f"user{number}" for number in range(clients)]
        self.clients = asyncio.run(self._create())
        for client in self.clients:
            stack.enter_context(client)
        ring = {(i, (i + step) % clients) for i in range(clients) for step in (1, -1, 7, -7)}
        self.pairs = sorted((one, other) for one, other in ring if one != other)
        for one, other in self.pairs:
            self.clients[one].add(str(other), self.clients[other].address)
        self.online = {number: start_sync(home) for number, home in enumerate(self.homes)}
        stack.callback(self._stop_clients)
        self.returns = {}
        self.groups = {}  # By name, all who are in it.
        self.file_share = 0
        self.sent = defaultdict(list)
        self.letters = 0
        self.kills = Counter()
        self.samples = []

    async def _create(self):
        creations = [
            Client.create(home, self.fleet.manifest, insecure_no_attestation=True)
            for home in self.homes
        ]
        return await asyncio.gather(*creations)

    def _stop_clients(self):
        for process in self.online.values():
            stop(process)

    def form_groups(self):
        def states(listing):
            return [entry.state for client in self.clients for entry in listing(client)]

        wait_for(lambda: set(states(Client.contacts)) == {"connected"}, "the contacts", 600)
        for owner in range(0, len(self.clients), 4):
            members, name = [other for one, other in self.pairs if one == owner], f"group{owner}"
            self.clients[owner].create_group(name)
            self.clients[owner].add_members(name, *map(str, members))
            self.groups[name] = [owner, *members]
        everyone = sum(map(len, self.groups.values()))
        wait_for(lambda: len(states(Client.groups)) == everyone, "the invitations", 600)
        for name, members in self.groups.items():
            for member in members:
                self.clients[member].accept_group(name)

    def send(self):
        """Order holds among the texts of one writer to one conversation, and among its files."""
        one, other = self.rng.choice(self.pairs)
        name, readers = str(other), [other]
        if self.groups and self.rng.random() < 0.25:
            name = self.rng.choice(sorted(self.groups))
            one, *readers = self.rng.sample(self.groups[name], len(self.groups[name]))
        is_file = self.rng.random() < self.file_share
        length = 8000 if is_file else self.rng.choices([10, 200, 2000], [80, 18, 2])[0]
        order = f"{one}>{name}{'+' * is_file}"
        text = f"{order} #{self.letters} {self.rng.randbytes(length // 2).hex()}"
        if is_file:
            (path := self.homes[0].with_name("file")).write_text(text)
            self.clients[one].send_file(name, path)
        else:
            self.clients[one].send(name, text)
        self.letters += 1
        for reader in readers:
            self.sent[order, reader].append(text)

    def kill(self, step):
        # Client 0 is spared, so that its memory shows what a long life does.
        mortal = sorted(self.online.keys() - {0})
        if step % 2 and mortal:
            number = self.rng.choice(mortal)
            process = self.online.pop(number)
            assert process.poll() is None, f"client {number} ended by itself"
            process.kill()
            process.wait()
            self.returns[number] = step + self.rng.randint(0, ABSENT_STEPS)
            self.kills["clients"] += 1
        else:
            self.rng.choice(wait_for(self.fleet.servers, "a server")).kill()
            self.kills["servers"] += 1

    def revive(self, step):
        for number in [number for number, due in self.returns.items() if due <= step]:
            del self.returns[number]
            self.online[number] = start_sync(self.homes[number])

    def pass_epochs(self, epochs):
        goal = self.clients[0].epoch + epochs
        wait_for(lambda: self.clients[0].epoch >= goal, "the fleet to go on")

    def sample(self):
        with contextlib.suppress(psutil.Error, FileNotFoundError, ValueError):
            files = [path for path in self.fleet.folder.rglob("*") if path.suffix != ".log"]
            self.samples.append(
                {
                    "server_rss": max(server.memory_info().rss for server in self.fleet.servers()),
                    "client_rss": psutil.Process(self.online[0].pid).memory_info().rss,
                    "fleet_disk": sum(path.stat().st_size for path in files),
                }
            )

    def all_delivered(self):
        """A group gives no receipts."""
        letters = (letter for client in self.clients for letter in client.outbox())
        return all(one.state == ("committed" if one.group else "delivered") for one in letters)

    def is_done(self):
        arrived = sum(len(client.inbox()) for client in self.clients)
        return self.all_delivered() and arrived >= sum(map(len, self.sent.values()))

    def faults(self):
        faults = Counter(lost=0, repeated=0, reordered=0, unknown=0)
        got = defaultdict(list)
        for number, client in enumerate(self.clients):
            for letter in client.inbox():
                text = letter.text or client.read_file(letter.id).decode()
                order = text.split()[0]
                faults["unknown"] += not order.startswith(f"{self.writer_of(letter)}>")
                got[order, number].append(text)
        for pair in self.sent.keys() | got.keys():
            sent, arrived = self.sent[pair], list(dict.fromkeys(got[pair]))
            faults["lost"] += len(set(sent) - set(arrived))
            faults["unknown"] += len(set(arrived) - set(sent))
            faults["repeated"] += len(got[pair]) - len(arrived)
            faults["reordered"] += arrived != [text for text in sent if text in arrived]
        return dict(faults)

    @staticmethod
    def writer_of(letter):
        """Everyone names a contact by its number, and so does a group's roster."""
        return letter.contact.removeprefix("~")

    def peaks(self):
        """In the middle and the last third of the run. The first is for filling up."""
        third = len(self.samples) // 3
        parts = self.samples[third : 2 * third], self.samples[2 * third :]
        return {name: [max(sample[name] for sample in part) for part in parts] for name in LEVELS}


def run(folder, clients, messages, kills, servers, epoch_ms, seed, board=False, **fleet_options):
    began, flags = time.monotonic(), ["--board"] * board
    fleet = Served(
        folder / "fleet",
        *flags,
        clients=clients,
        servers=servers,
        epoch_ms=epoch_ms,
        **fleet_options,
    )
    with fleet, contextlib.ExitStack() as stack:
        soak = Soak(fleet, folder, clients, seed, stack)
        if board:
            soak.form_groups()
            soak.file_share = 0.05
        for step in range(kills):
            for _ in range(step, messages, kills):
                soak.send()
            soak.pass_epochs(soak.rng.randint(2, 5))
            soak.sample()
            time.sleep(soak.rng.uniform(0, epoch_ms / 1000))
            soak.kill(step)
            soak.revive(step)
        soak.revive(kills + ABSENT_STEPS)
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: soak.pass_epochs(2) or soak.is_done(), "delivery", 200)
        faults, peaks = soak.faults(), soak.peaks()
        # A board's log grows until it is cut, which takes longer than a soak.
        bounded = [peak for name, peak in peaks.items() if not board or name != "fleet_disk"]
        level = all(last <= GROWTH_LIMIT * middle for middle, last in bounded)
        return {
            "passed": soak.all_delivered() and level and not any(faults.values()),
            "sent": soak.letters,
            "due": sum(map(len, soak.sent.values())),
            "all_acknowledged": soak.all_delivered(),
            **faults,
            "kills": dict(soak.kills),
            "peak_bytes": peaks,
            "epochs": soak.clients[0].epoch,
            "seconds": round(time.monotonic() - began),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"clients": 50, "messages": 5000, "kills": 100, "servers": 2, "epoch-ms": 500}
    for name, default in (defaults | {"seed": 0}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--board", action="store_true", help="with groups and files")
    options = parser.parse_args()
    if options.clients < 2 or options.kills < 3:
        parser.error("a soak needs at least 2 clients and 3 kills")
    with tempfile.TemporaryDirectory() as folder:
        report = run(Path(folder), **vars(options))
    print(json.dumps(report, indent=2))
    return 0 if report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
