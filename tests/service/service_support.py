"""A real `teems serve`, and users who speak the wire protocol by hand."""

import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

from pyteems import TeemsError
from pyteems._client.continuity import Claim, Continuity
from pyteems._client.session import Delivery, Joined, Mailbox, Session
from pyteems._formats import board, bundles
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.member_keys import member_key
from pyteems._formats.params import has_board
from pyteems._formats.topic import label_keys
from pyteems._formats.wire import ANY_ID
from pyteems._service.folder import Folder

PATIENCE_SECONDS = 90
SMALL = [
    "--clients",
    "8",
    "--msg-size",
    "256",
    "--token-in",
    "2",
    "--token-cycle",
    "1",
    "--backlog",
    "4",
    "--epoch-ms",
    "20",
]
SMALL_BOARD = ["--board", "--clients", 8, "--post-keep", 64, "--follows", 4, "--epoch-ms", 20]
POSTING, READING = label_keys(b"w" * 16, b"r" * 16)
TEEMS = [sys.executable, "-m", "pyteems"]


def teems(*arguments, command=TEEMS):
    words = [*command, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def invite(service, *flags):
    return Invitation.parse(teems("invite", "--dir", service.path, *flags).stdout)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def limited(option):
    return ["sh", "-c", f'ulimit {option} && exec "$@"', "sh", *TEEMS]


def two_contacts(service):
    alice, bob = User(service.manifest, 0), User(service.manifest, 1)
    return alice, bob, bob.grant(alice)


def flipped(data, at, bit=0):
    changed = bytearray(data)
    changed[at] ^= 1 << bit
    return bytes(changed)


def scrape(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE_SECONDS) as reply:
        return reply.read().decode()


class Service:
    def __init__(self, path, log):
        self.path, self.log, self.folder, self.process = path, log, Folder(path), None

    def start(self, *flags, command=TEEMS):
        earlier = self.log.read_text().count("Serving") if self.log.exists() else 0
        with self.log.open("a") as errors:
            self.process = subprocess.Popen(
                [*command, "serve", "--dir", self.path, *map(str, flags)], stderr=errors
            )
        self.wait_for(lambda _: self.log.read_text().count("Serving") > earlier)
        self.manifest = Manifest.load(self.folder.manifest_path)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(TeemsError):
                if condition(status := self.folder.status()):
                    return status
            time.sleep(0.02)
        raise AssertionError(f"the service did not get there: {self.log.read_text()}")

    def wait_epochs(self, count):
        last = self.folder.status()["epoch"] + count
        return self.wait_for(lambda status: status["epoch"] >= last)


class User:
    def __init__(self, manifest, home=0, invitation=None, secret=None, follows=()):
        """With a secret it registers a member key."""
        self.manifest, self.params = manifest, manifest.params
        self.home = invitation.client % self.params.servers if invitation else home
        self.follows = [board.Follow(key) for key in follows]
        self.key = secret and member_key(secret, manifest.digest)
        self.who = invitation or Invitation(ANY_ID, b"")
        self.saved = 0
        self.connect()
        self.commit()

    def connect(self):
        server = self.manifest.servers[self.home]
        self.socket = socket.create_connection((server.host, server.port), PATIENCE_SECONDS)
        # Or a bundle that waits for an acknowledgement makes every later one an epoch late.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        claim = self.key and Claim(Continuity.fresh(), member_key=self.key)
        self.session = Session(self.params, self.manifest.digest, server.key, self.who, claim)
        self.parcels, self.mail, self.posts = [], [], []
        self.who = self._next(Joined).credentials
        if has_board(self.params):
            self.session.send_table(board.pack_table(self.params, self.follows))

    def commit(self, **contents):
        """Sends the bundle until one is included, and returns that epoch's mailbox."""
        while True:
            self.session.send_bundle(self.saved, bundles.bundle_body(self.params, **contents))
            mailbox = self._next(Mailbox)
            self.saved = mailbox.delivery.epoch
            if mailbox.included:
                return mailbox

    def grant(self, holder, slot=0):
        request = bundles.Grant(holder.who.client, holder.who.tag, slot, 0, 2**40)
        return self.commit(grant=request).granted

    def send(self, receiver, body, token):
        message = bundles.Outgoing(receiver.who.client, receiver.who.tag, body, token)
        assert self.commit(by_token=[message]).valid_tokens == 1

    def post(self, key, body, cell=0):
        self.commit(posts=board.pack_upload(self.params, [board.Upload(cell, key, body)]))

    def read_board(self):
        """The bodies that have come since it connected, once no more are waiting."""
        count = -1
        while count < len(self.posts):
            count = len(self.posts)
            self.commit()
        return self.posts

    def leave(self):
        self.socket.close()

    def _next(self, kind):
        while True:
            event = self.session.next_event()
            delivery = event.delivery if isinstance(event, Mailbox) else event
            if isinstance(event, Delivery):
                self.parcels.append(event)
            if isinstance(delivery, Delivery):
                mail = bundles.read_mail(self.params, delivery.plain, delivery.folded)
                self.mail += mail.by_token + mail.by_id
            if isinstance(delivery, Delivery) and has_board(self.params):
                field = bundles.download_in(self.params, delivery.plain)
                self.posts += [post.body for post in board.read_download(self.params, field).posts]
            if isinstance(event, kind):
                return event
            if event is None:
                self.socket.sendall(self.session.take_output())
                if not (data := self.socket.recv(1 << 20)):
                    raise ConnectionResetError
                self.session.receive(data)
