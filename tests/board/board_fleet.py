"""Real enclaves, their logs and one session for each client, stepped in one thread."""

import hashlib
import struct

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pyteems._client.continuity import Claim, Continuity
from pyteems._client.session import Joined, Mailbox, Session
from pyteems._formats import board, bundles
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._formats.params import is_paced, plan_of
from pyteems._host.board_log import BoardLog
from pyteems._memory_fleet import MemoryFleet


class Member:
    """Keeps what a client would save: its follows with their cursors, and the turn."""

    def __init__(self, params, number):
        self.params, self.number = params, number
        self.follows = [board.Follow()] * params.follows
        self.turn = 0
        self.credentials = self.session = self.download = None
        self.loses_mailbox = False
        self.table_bytes = None  # How much of its table the host lets through.

    def drain(self, out):
        data = self.session.take_output() if self.session else b""
        out[: len(data)] = data
        return len(data)

    def feed(self, data):
        if self.loses_mailbox:
            self.session = None
        if not self.session:
            return len(data)
        self.session.receive(bytes(data))
        while event := self.session.next_event():
            if isinstance(event, Joined):
                self.credentials = event.credentials
                table = board.pack_table(self.params, self.follows, self.turn)
                self.session.send_table(table[: self.table_bytes])
            elif isinstance(event, Mailbox):
                self.save(event)
        return len(data)

    def save(self, mailbox):
        field = bundles.download_in(self.params, mailbox.delivery.plain)
        self.download = board.read_download(self.params, field)
        if mailbox.included:
            self.turn = self.download.turn
        for place, cursor in self.download.cursors.items():
            self.follows[place] = self.follows[place]._replace(cursor=cursor)

    def send(self, posts=(), change=None):
        if change:
            self.follows[change[0]] = change[1]
        upload = board.pack_upload(self.params, posts, change)
        self.session.send_bundle(0, bundles.bundle_body(self.params, posts=upload))


class BoardFleet:
    def __init__(self, params, folder, backend="native"):
        self.params, self.folder, self.backend = params, folder, backend
        self.members = [Member(params, number) for number in range(params.clients)]
        self.states = {0: ()}  # By epoch.
        self.fleet, self.logs = None, []
        self.on_storing = lambda: None
        self.restart(0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for each in (self.fleet, *self.logs):
            if each:
                each.close()

    def restart(self, epoch):
        self.close()
        servers = range(self.params.servers)
        self.logs = [BoardLog(self.folder / f"{each}.board", self.params, each) for each in servers]
        self.fleet = MemoryFleet(
            self.params,
            self.backend,
            self.states[epoch],
            lambda server, enclave: self.logs[server].restore(enclave, epoch),
        )
        for log in self.logs:
            log.resume()
        self.epoch = epoch
        for member in self.members:
            member.session = None

    def attach(self, member, pace=1):
        keys = [self.fleet.keys[at : at + 32] for at in range(0, len(self.fleet.keys), 32)]
        digest = Manifest(self.params, tuple(ServerEntry("", 1, key) for key in keys)).digest
        home = member.number % self.params.servers
        who = member.credentials or Invitation(
            member.number, self.fleet.invitation(member.number, 1)
        )
        member.loses_mailbox = False
        member.session = Session(
            self.params, digest, keys[home], who, Claim(Continuity.fresh()), pace
        )
        self.fleet.join(home, member)

    def is_due(self, member):
        return member.session is not None and member.session.epoch == self.epoch + 1

    def step(self):
        for member in self.members:
            member.download = None
        self.epoch += 1
        self.fleet.run_epoch(self.store)
        for log, enclave in zip(self.logs, self.fleet.enclaves, strict=True):
            log.checkpoint_some(enclave)

    def logged_stamps(self, server):
        """By body, this epoch's. The native backend's sealing keeps no one out."""
        state, enclave = self.states[self.epoch][server], self.fleet.enclaves[server]
        plan, header = plan_of(self.params), state[:728]
        # A paced fleet seals its restart history as a chunk of its own.
        chunk = int(is_paced(self.params))
        last = state[728 + chunk * (24624 + 16) - plan.state_bytes :]
        durable = AESGCM(header[88:120]).decrypt(
            struct.pack("<I", chunk) + header[24:32], last, header
        )
        accounts = durable[16 if chunk else 24640 :]
        fleet_key = accounts[-(-plan.max_clients // 4) * 64 :][32:64]
        out = bytearray(plan.max_clients * plan.posts_bytes)
        for at in range(0, enclave.seal_posts(0, out)[0], plan.posts_bytes):
            entry = bytes(out[at : at + plan.posts_bytes])
            key = hashlib.sha256(b"B" + fleet_key + entry[:56]).digest()
            posts = AESGCM(key).decrypt(bytes(12), entry[56:], None)
            for stamp, length, body in struct.iter_unpack(
                f"<16xQ4xH18x{self.params.max_body}s", posts
            ):
                yield body[:length], stamp

    def store(self):
        for log, enclave in zip(self.logs, self.fleet.enclaves, strict=True):
            log.save_epoch(enclave)
        self.states[self.epoch] = [enclave.seal_state() for enclave in self.fleet.enclaves]
        self.on_storing()
