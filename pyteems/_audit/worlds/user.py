"""A real client whose link is a function call, and whose threads take turns."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from pyteems._audit.worlds.servers import Servers
from pyteems._client.client import Client
from pyteems._client.conversation import Conversation
from pyteems._client.exchange import Exchange
from pyteems._client.home import Home, make_folder, make_store
from pyteems._client.link import Courier
from pyteems._client.mail_handler import MailHandler
from pyteems._client.planning import Lease
from pyteems._client.session import Joined, Session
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
    def make_home(folder: Path, servers: Servers, joined: Joined, private_key: bytes) -> None:
        """Leaves what a confirmed enrolment leaves."""
        make_folder(folder)
        store = make_store(folder)
        with store.writing():
            manifest = servers.manifest.dumps()
            store.set_identity(Identity(manifest, True, private_key, joined.credentials))
            store.set_epoch(joined.epoch)
        store.close()

    @property
    def home(self) -> Home:
        return self._home

    def go_online(self) -> None:
        self._handler = MailHandler(self.home, self._lease)
        self.exchange = Exchange(self.servers.params)
        self.exchange.serve(self._handler)
        self._courier = Courier(self.exchange, self.home.spool, self.epoch, None)
        self.session = self.servers.open_session(self.home.identity.credentials)
        self.take(b"".join(self.servers.parcels[self.id]))

    def go_offline(self) -> None:
        """As abrupt as a kill: what was only in memory is gone."""
        if self.session:
            self.servers.disconnect(self.id)
        self.session = None

    def take(self, data: bytes) -> None:
        assert self.session
        self.session.receive(data)
        while event := self.session.next_event():
            self._courier.handle(event, self._send_bundle)
        self.exchange.serve(self._handler)

    def _send_bundle(self, saved: int, body: bytes) -> None:
        assert self.session
        self.bundles.append(body)
        self.session.send_bundle(saved, body)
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
