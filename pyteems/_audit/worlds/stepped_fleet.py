"""Real enclaves and real clients, moved epoch by epoch in one thread."""

import contextlib
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol
from unittest import mock

from pyteems._audit.verdicts import CheckFailedError
from pyteems._audit.worlds.servers import Servers, Snapshot
from pyteems._audit.worlds.user import User, introduce
from pyteems._client.continuity import Claim, Continuity
from pyteems._client.lease import Lease
from pyteems._client.session import Joined, Session
from pyteems._client.store import Store
from pyteems._formats.board import pack_table
from pyteems._formats.bundles import bundle_body
from pyteems._formats.params import Params

SMALL = Params(8, 1, token_out=2, token_in=2, token_cycle=2, id_in=2, backlog=4)
SMALL_BOARD = Params(
    8, 1, 1, 1024, 0, 0, 0, 0, backlog=1, post_out=2, post_in=2, post_keep=32, follows=12
)


class Member(Protocol):
    """A client of any make."""

    id: int
    servers: Servers
    session: Session | None

    def take(self, data: bytes) -> None: ...
    def go_offline(self) -> None: ...
    def close(self) -> None: ...


class SteppedFleet:
    """`servers` is the history that new users join. Forks run beside it."""

    def __init__(
        self, folder: Path, params: Params = SMALL, lease: Lease | None = None, seed: int = 0
    ) -> None:
        self.params = params
        self.members: list[Member] = []
        self.started: list[Servers] = []
        self._folder = folder
        self.lease = lease or Lease()
        self._draws = random.Random(seed)
        self._running: list[Servers] = []
        self.servers = self.fork(Snapshot())

    def close(self) -> None:
        for member in self.members:
            member.close()
        for servers in self._running:
            servers.close()

    def fork(self, snapshot: Snapshot) -> Servers:
        """Starts more servers, which nobody is led to yet."""
        servers = Servers(self.params, self._draws, snapshot)
        self.started.append(servers)
        self._running.append(servers)
        return servers

    def stop(self, servers: Servers) -> None:
        """Leaves their clients offline, and leads them to `self.servers`."""
        for member in self.members:
            if member.servers is servers:
                member.go_offline()
                member.servers = self.servers
        self._running.remove(servers)
        servers.close()

    def restart(self, snapshot: Snapshot | None = None) -> None:
        """As after a crash, or else from an older snapshot."""
        old = self.servers
        self.servers = self.fork(snapshot or old.snapshot())
        self.stop(old)

    def enrol(self, client: int) -> Joined:
        """Takes an epoch. It uses version 1, as a client of any make may."""
        return self._enrol(client, None)[1]

    def _enrol(self, client: int, claim: Claim | None) -> tuple[Session, Joined]:
        servers = self.servers
        session = servers.open_session(servers.invite(client), claim=claim)
        joined = session.next_event()
        assert isinstance(joined, Joined)
        session.send_table(pack_table(self.params, []))
        session.send_bundle(0, bundle_body(self.params))
        servers.feed(client, session.take_output())
        self.run()
        servers.disconnect(client)
        return session, joined

    def user(self, name: str) -> User:
        """With the next id."""
        fresh = Continuity(self._draws.getrandbits(63), self._draws.randbytes(16))
        session, joined = self._enrol(len(self.members), Claim(fresh))
        continuity = fresh.after(joined.epoch, session._stamp(joined.epoch, fresh.step))
        key = self._draws.randbytes(32)
        User.make_home(self._folder / name, self.servers, joined, key, continuity)
        user = User(self._folder / name, self.servers, self.lease)
        self.members.append(user)
        return user

    def friends(self) -> tuple[User, User]:
        """Two users who are online and have nothing left to tell each other."""
        alice, bob = self.user("alice"), self.user("bob")
        introduce(alice, bob)
        alice.go_online()
        bob.go_online()
        self.run(16)
        return alice, bob

    def sync(self, user: User, epochs: int) -> None:
        user.go_online()
        self.run(epochs)
        user.go_offline()

    def run(self, epochs: int = 1) -> None:
        for _ in range(epochs):
            for servers in self._running:
                servers.compute()
                online = [m for m in self.members if m.session and m.servers is servers]
                mailboxes = [servers.drain(member.id) for member in online]
                servers.reopen()
                for member, mailbox in zip(online, mailboxes, strict=True):
                    member.take(mailbox)

    def run_until(self, condition: Callable[[], Any], limit: int = 200) -> int:
        for epochs in range(limit):
            if condition():
                return epochs
            self.run()
        raise CheckFailedError(f"not reached in {limit} epochs")


@contextlib.contextmanager
def without_flushing() -> Iterator[None]:
    """For homes that do not outlive the process. It holds for all of its threads."""
    open_store = Store.__init__

    def skip_flush(descriptor: int) -> None:
        pass

    def open_without_flushing(store: Store, path: Path, passphrase: str | None) -> None:
        open_store(store, path, passphrase)
        store._db.execute("PRAGMA synchronous = OFF")

    with (
        mock.patch.object(Store, "__init__", open_without_flushing),
        mock.patch.object(os, "fsync", skip_flush),
    ):
        yield
