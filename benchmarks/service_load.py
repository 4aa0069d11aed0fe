"""Serves many clients, each on its own socket, from a real `teems serve` with its defaults.

    python benchmarks/service_load.py [--clients 5000] [--epochs 30] [flags for `teems serve`]

Every client writes to the next in every epoch, and checks its mail. They all run in this process,
on the same cores as the servers.
"""

import argparse
import resource
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pyteems import _core, _machine
from pyteems._client.session import Credentials, Joined, Mailbox, Session
from pyteems._formats import bundles
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.wire import ANY_ID
from pyteems._service.folder import Folder

JOINING_AT_ONCE = 200
PATIENCE_SECONDS = 600


class Crowd:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.params = manifest, manifest.params
        self.selector = selectors.DefaultSelector()
        self.connections = 0
        self.members: dict[int, Credentials] = {}
        self.bundles: dict[int, bytes] = {}
        self.included: Counter[int] = Counter()  # By epoch, as are the next two.
        self.delivered: Counter[int] = Counter()
        self.served: Counter[int] = Counter()
        self.ended_at: dict[int, float] = {}  # When the last client had its mailbox.

    def turn(self) -> None:
        while self.connections < min(self.params.clients, len(self.members) + JOINING_AT_ONCE):
            self._connect()
        for key, _ in self.selector.select(1):
            connection, session, me = key.data
            if not (data := connection.recv(1 << 16)):
                sys.exit("a server closed a client's connection")
            session.receive(data)
            while event := session.next_event():
                if isinstance(event, Joined):
                    me.append(event.credentials.client)
                    self.members[me[0]] = event.credentials
                elif isinstance(event, Mailbox):
                    self._count(me[0], event)
                session.send_bundle(session.epoch - 1, self._bundle(me[0]))
            connection.sendall(session.take_output())

    def _connect(self) -> None:
        server = self.manifest.servers[self.connections % self.params.servers]
        connection = socket.create_connection((server.host, server.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        session = Session(self.params, self.manifest.digest, server.key, Invitation(ANY_ID, b""))
        connection.sendall(session.take_output())
        self.selector.register(connection, selectors.EVENT_READ, (connection, session, []))
        self.connections += 1

    def _bundle(self, client: int) -> bytes:
        if client not in self.bundles:
            if not (neighbour := self.members.get((client + 1) % self.params.clients)):
                return bundles.bundle_body(self.params)
            message = bundles.Outgoing(neighbour.client, neighbour.tag, b"from %d" % client)
            self.bundles[client] = bundles.bundle_body(self.params, by_id=[message])
        return self.bundles[client]

    def _count(self, client: int, mailbox: Mailbox) -> None:
        epoch, sender = mailbox.delivery.epoch, (client - 1) % self.params.clients
        mail = bundles.read_mail(self.params, mailbox.delivery.plain, folded=False)
        self.delivered[epoch] += mail.by_id == [(sender, b"from %d" % sender)]
        self.included[epoch] += mailbox.included
        self.served[epoch] += 1
        if self.served[epoch] == self.params.clients:
            self.ended_at[epoch] = time.monotonic()


def measure(folder: Folder, epochs: int) -> None:
    crowd, busy = Crowd(Manifest.load(folder.manifest_path)), {}
    deadline = time.monotonic() + PATIENCE_SECONDS
    warm_up = 4
    while len(crowd.ended_at) <= warm_up + epochs:
        if time.monotonic() > deadline:
            sys.exit(f"only {len(crowd.ended_at)} epochs reached every client")
        crowd.turn()
        if len(busy) < len(crowd.ended_at):
            servers = folder.status()["servers"]
            busy[len(busy)] = max(server["epoch_seconds"] for server in servers)
    start, *measured = sorted(crowd.ended_at)[warm_up:]
    due = crowd.params.clients * len(measured)
    period = (crowd.ended_at[measured[-1]] - crowd.ended_at[start]) / len(measured)
    status = folder.status()
    print(f"{status['backend']}, {_core.simd()}, {_machine.physical_cores()} cores of", end=" ")
    print(f"{_machine.cpu_name()}\n{crowd.params}")
    print(f"{len(measured)} epochs of {period:.3f} s, on a clock of {status['epoch_ms']} ms")
    print(f"close to release: median {statistics.median(list(busy.values())[warm_up:]):.3f} s")
    print(f"bundles included: {sum(crowd.included[epoch] for epoch in measured)} of {due}")
    print(f"messages delivered: {sum(crowd.delivered[epoch] for epoch in measured)} of {due}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", default="5000")
    parser.add_argument("--epochs", type=int, default=30)
    options, flags = parser.parse_known_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as path:
        folder = Folder(Path(path))
        command = ["serve", "--dir", path, "--clients", options.clients, *flags]
        with subprocess.Popen([sys.executable, "-m", "pyteems", *command]) as service:
            try:
                while not folder.manifest_path.exists():
                    if service.poll() is not None:
                        sys.exit(1)
                    time.sleep(0.1)
                measure(folder, options.epochs)
            finally:
                service.terminate()


if __name__ == "__main__":
    main()
