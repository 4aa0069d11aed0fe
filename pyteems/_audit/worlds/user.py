"""A real client whose link is a function call, and whose threads take turns."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from pyteems._audit.worlds.servers import Servers
from pyteems._client.client import Client
from pyteems._client.continuity import Continuity
from pyteems._client.conversation import Conversation
from pyteems._client.exchange import Exchange
from pyteems._client.home import Home, make_folder, make_store
from pyteems._client.lease import Lease
from pyteems._client.refusals import RefusedError
from pyteems._client.rollback import Consent
from pyteems._client.session import Joined, Session
from pyteems._client.session_handler import SessionHandler
from pyteems._client.store import Identity


class User(Client):
    """`servers` are those that the network leads it to."""

    def __init__(self, folder: Path, servers: Servers, lease: Lease) -> None:
        super().__init__(folder)
        self.name = folder.name
        self.id = self.home.address.client
        self.servers = servers
        self.session: Session | None = None
        self.bundles: list[bytes] = []  # Plain, without the saved epoch.
        self.loses_bundle: Callable[[], bool] = lambda: False
        self._lease = lease

    @staticmethod
    def make_home(
        folder: Path, servers: Servers, joined: Joined, private_key: bytes, continuity: Continuity
    ) -> None:
        """Leaves what a confirmed enrolment leaves."""
        make_folder(folder)
        store = make_store(folder)
        with store.writing():
            manifest = servers.manifest.dumps()
            store.set_identity(
                Identity(manifest, True, private_key, joined.credentials), continuity
            )
        store.close()

    @property
    def home(self) -> Home:
        return self._home

    def go_online(self, accept_rollback: bool = False, pace: int = 1) -> None:
        """Raises, and stays offline, if it halts."""
        consent = Consent(accept_rollback)
        consent.check(self.home)
        while True:
            self.exchange = Exchange(self.home)
            self._handler = self.exchange.make_handler(self.home, self._lease)
            self.session_handler = SessionHandler(
                self.exchange, self.home.spool, self.home.continuity(), None, pace
            )
            self.exchange.serve(self._handler)
            try:
                return self.reconnect()
            except RefusedError as error:
                self.go_offline()
                consent.answer(self.home, error, was_attached=False)

    def reconnect(self) -> None:
        """As a client that has stayed running does."""
        who = self.home.identity.credentials
        claim, pace = self.session_handler.claim(), self.session_handler.pace.stride
        self.session = self.servers.open_session(who, claim=claim, pace=pace)
        self.take(b"".join(self.servers.parcels[self.id]))

    def lose_link(self) -> None:
        """The client notices, and keeps running."""
        if self.session:
            self.session_handler.link_lost()
            self.exchange.serve(self._handler)
        self.go_offline()

    def leave(self) -> None:
        """As at the end of a `sync`."""
        self.lose_link()
        self._handler.stop()

    def go_offline(self) -> None:
        """As abrupt as a kill: what was only in memory is gone."""
        if self.session:
            self.servers.disconnect(self.id)
        self.session = None

    def take(self, data: bytes) -> None:
        assert self.session
        self.session.receive(data)
        while event := self.session.next_event():
            if isinstance(event, Joined):
                self.session.send_table(self.session_handler.table(event))
                self.servers.feed(self.id, self.session.take_output())
            self.session_handler.handle(event, self._send_bundle)
        self.exchange.serve(self._handler)

    def _send_bundle(self, saved: int, body: bytes) -> None:
        assert self.session
        self.bundles.append(body)
        self.session.send_bundle(saved, body, self.session_handler.pace.lead)
        frame = self.session.take_output()
        if not self.loses_bundle():
            self.servers.feed(self.id, frame)

    def copy_home(self) -> Path:
        folder = self.home.folder
        copy = Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir=folder.parent))
        return shutil.copytree(folder, copy, dirs_exist_ok=True)

    def restore_home(self, copy: Path) -> None:
        self.go_offline()
        self.close()
        shutil.rmtree(self.home.folder)
        Client.__init__(self, shutil.copytree(copy, self.home.folder))

    def texts(self) -> list[str]:
        return [letter.text for letter in self.inbox()]

    def states(self) -> list[str]:
        return [letter.state for letter in self.outbox()]

    def conversation(self, place: int = 0) -> Conversation:
        with self.home.store.reading():
            return self.home.store.conversations()[place]

    def change(self, conversation: Conversation) -> None:
        with self.home.store.writing():
            self.home.store.save_conversation(conversation)


def introduce(one: User, other: User) -> None:
    one.add(other.name, other.address)
    other.add(one.name, one.address)
