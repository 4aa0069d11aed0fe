"""A real enclave and real clients, moved epoch by epoch in one thread, with no sockets."""

import os
from collections import defaultdict

from pyteems._backend import open_enclave
from pyteems._client.client import Client
from pyteems._client.exchange import Exchange
from pyteems._client.home import Home, make_folder, make_store
from pyteems._client.layout import bundle_body
from pyteems._client.link import Courier
from pyteems._client.mail_handler import MailHandler
from pyteems._client.planning import Lease
from pyteems._client.session import Session
from pyteems._client.store import Identity
from pyteems._core import Stage
from pyteems._formats import wire
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._formats.params import Params

DOOR_KEY = bytes(range(32))
SMALL = {"msg_size": 256, "token_out": 2, "token_in": 2, "token_cycle": 2, "id_in": 2, "backlog": 4}


class SteppedFleet:
    def __init__(self, folder, lease=None, **params):
        self.folder = folder
        self.lease = lease or Lease()
        self.params = Params(clients=8, servers=1, **SMALL | params)
        self.parcels = defaultdict(list)
        self.users = []
        self.state = b""
        self._buffer = bytearray(1 << 20)
        self._open()
        self.manifest = Manifest(self.params, (ServerEntry("127.0.0.1", 1, self.key),))

    def _open(self):
        self.enclave = open_enclave(self.params, 0, DOOR_KEY, state=self.state)
        self.key, _ = self.enclave.report()
        self.enclave.pin(self.key)
        self._work_until(Stage.ingest)

    def _work_until(self, stage):
        while self.enclave.progress().stage != stage:
            self.enclave.work()

    def close(self):
        for user in self.users:
            user.close()
        self.enclave.close()

    def restart(self):
        for user in self.users:
            user.go_offline()
        self.enclave.close()
        self._open()

    def drain(self, link):
        output = b""
        while size := self.enclave.drain(link, self._buffer):
            output += self._buffer[:size]
        return output

    def join(self, link, who):
        """Returns a session whose next event is the reply."""
        session = Session(self.params, self.manifest.digest, self.key, who)
        self.enclave.connect(link)
        self.enclave.feed(link, session.take_output())
        session.receive(self.drain(link))
        assert session.next_event() is None
        self.enclave.feed(link, session.take_output())
        session.receive(self.drain(link))
        return session

    def invitation(self, client):
        return Invitation(client, wire.invitation(DOOR_KEY, client, 1))

    def user(self, name):
        client = len(self.users)
        session = self.join(client + 1, self.invitation(client))
        joined = session.next_event()
        session.send_bundle(0, bundle_body(self.params))
        self.enclave.feed(client + 1, session.take_output())
        self.run()
        self.enclave.disconnect(client + 1)
        folder = self.folder / name
        make_folder(folder)
        store = make_store(folder)
        with store.writing():
            identity = Identity(self.manifest.dumps(), True, os.urandom(32), joined.credentials)
            store.set_identity(identity)
            store.set_epoch(joined.epoch)
        store.close()
        self.users.append(User(self, name, client))
        return self.users[-1]

    def friends(self):
        """Two users who are online and have nothing left to tell each other."""
        alice, bob = self.user("alice"), self.user("bob")
        introduce(alice, bob)
        alice.go_online()
        bob.go_online()
        self.run(16)
        return alice, bob

    def compute(self):
        """Runs an epoch up to the release of its mailboxes."""
        self.enclave.close_batch()
        self._work_until(Stage.storing)
        self.state = self.enclave.seal_state()
        size, _ = self.enclave.seal_parcels(0, self._buffer)
        at = 0
        while at < size:
            end = at + wire.FRAME.size + wire.FRAME.unpack_from(self._buffer, at)[3]
            client = wire.PARCEL.unpack_from(self._buffer, at + wire.FRAME.size)[0]
            self.parcels[client].append(bytes(self._buffer[at:end]))
            at = end
        self._work_until(Stage.release)

    def reopen(self):
        self._work_until(Stage.ingest)
        for waiting in self.parcels.values():
            saved = _parcel_header(waiting[-1])[6] if waiting else 0
            waiting[:] = [parcel for parcel in waiting if _parcel_header(parcel)[5] > saved]
            if len(waiting) > 3:
                waiting[:] = [self.enclave.fold(b"".join(waiting))]

    def run(self, epochs=1):
        for _ in range(epochs):
            self.compute()
            mail = [(user, self.drain(user.link)) for user in self.users if user.session]
            self.reopen()
            for user, mailbox in mail:
                user.take(mailbox)

    def run_until(self, condition, limit=200):
        for epochs in range(limit):
            if condition():
                return epochs
            self.run()
        raise AssertionError(f"not reached in {limit} epochs")


class User(Client):
    def __init__(self, fleet, name, client):
        super().__init__(fleet.folder / name)
        self.fleet, self.name, self.id, self.link = fleet, name, client, client + 1
        self.home = Home(fleet.folder / name)
        self.session = None
        self.bundles = []  # Plain, without the saved epoch.
        self.loses_bundle = lambda: False

    def close(self):
        super().close()
        self.home.close()

    def go_online(self):
        self.handler = MailHandler(self.home, self.fleet.lease)
        self.exchange = Exchange(self.fleet.params)
        self.exchange.serve(self.handler)
        self.courier = Courier(self.exchange, self.home.spool, self.epoch, None)
        self.session = self.fleet.join(self.link, self.home.identity.credentials)
        self.take(b"".join(self.fleet.parcels[self.id]))

    def go_offline(self):
        """As abrupt as a kill: what was only in memory is gone."""
        if self.session:
            self.fleet.enclave.disconnect(self.link)
        self.session = None

    def visit(self, epochs):
        self.go_online()
        self.fleet.run(epochs)
        self.go_offline()

    def take(self, data):
        self.session.receive(data)
        while event := self.session.next_event():
            self.courier.handle(event, self._send_bundle)
        self.exchange.serve(self.handler)

    def _send_bundle(self, saved, body):
        self.bundles.append(body)
        self.session.send_bundle(saved, body)
        frame = self.session.take_output()
        if not self.loses_bundle():
            self.fleet.enclave.feed(self.link, frame)

    def texts(self):
        return [letter.text for letter in self.inbox()]

    def states(self):
        return [letter.state for letter in self.outbox()]

    def conversation(self, place=0):
        with self.home.store.reading():
            return self.home.store.conversations()[place]

    def change(self, conversation):
        with self.home.store.writing():
            self.home.store.save_conversation(conversation)


def introduce(one, other):
    one.add(other.name, other.address)
    other.add(one.name, one.address)


def _parcel_header(frame):
    return wire.PARCEL.unpack_from(frame, wire.FRAME.size)
