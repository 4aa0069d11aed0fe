"""Servers on the test's own event loop, and a minimal client of them."""

import asyncio
import functools
import hashlib
import socket
import struct
from contextlib import asynccontextmanager

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from noise.connection import Keypair, NoiseConnection

from pyteems._backend import open_enclave
from pyteems._formats.params import encode, plan_of
from pyteems._formats.wire import (
    BATCH,
    CREDENTIAL,
    FRAME,
    MESSAGE,
    REPLY,
    REQUEST,
    Kind,
    invitation,
)
from pyteems._host.server import Server
from pyteems._host.sockets import listen

DOOR_KEY = bytes(range(32))


def on_a_loop(test):
    return functools.wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


def frame(kind, payload, server=0):
    return FRAME.pack(1, kind, server, len(payload)) + payload


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class LoopbackFleet:
    def __init__(self, params, limits, elsewhere=()):
        """`elsewhere` has the address and key, by number, of each server that others host."""
        self.params, known = params, dict(elsewhere)
        numbers = [number for number in range(params.servers) if number not in known]
        enclaves = [open_enclave(params, number, DOOR_KEY) for number in numbers]
        self.listeners = [listen("127.0.0.1") for _ in enclaves]
        hosted = list(zip(numbers, enclaves, self.listeners, strict=True))
        known |= {n: (listener.getsockname(), each.report()[0]) for n, each, listener in hosted}
        self.addresses, self.keys = map(list, zip(*map(known.get, sorted(known)), strict=True))
        self.servers, self.writers = [], []
        for number, enclave, listener in hosted:
            enclave.pin(b"".join(self.keys))
            self.servers.append(Server(enclave, params, number, listener, limits))
        self.frontend = self.servers[0].frontend

    async def link_up(self):
        async def link(server):
            await server.link_up(self.addresses)
            await server.advance()

        await asyncio.gather(*map(link, self.servers))

    async def epoch(self):
        async def run(server):
            server.close_batch()
            await server.advance()
            server.release()
            await server.wait_until(server.released)
            await server.advance()

        await asyncio.gather(*map(run, self.servers))

    async def connect(self, server=0, origin="127.0.0.1", receive_buffer=None):
        connection = socket.socket()
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        connection.bind((origin, 0))
        connection.connect(self.addresses[server])
        reader, writer = await asyncio.open_connection(sock=connection)
        self.writers.append(writer)
        return reader, writer

    async def raw_client(self, client, **options):
        home = client % self.params.servers
        return RawClient(self, client, *await self.connect(home, **options))

    async def joined(self, client, **options):
        user = await self.raw_client(client, **options)
        await user.shake_hands()
        await user.enrol()
        return user

    async def assert_serves(self, sender, receiver):
        """Runs an epoch, in which a message must get from one to the other."""
        home = self.servers[sender.client % self.params.servers]
        sender.send(receiver, b"still here")
        await home.wait_until(lambda: home.enclave.progress().bundles)
        await self.epoch()
        mailboxes = {user: await user.mailbox() for user in {sender, receiver}}
        assert b"still here" in mailboxes[receiver]

    def close(self):
        for server, listener in zip(self.servers, self.listeners, strict=True):
            server.close()
            server.enclave.close()
            listener.close()
        for writer in self.writers:
            writer.transport.abort()


@asynccontextmanager
async def loopback_fleet(params, limits=None, linked=True):
    fleet = LoopbackFleet(params, limits)
    try:
        async with asyncio.timeout(120):
            if linked:
                await fleet.link_up()
            yield fleet
    finally:
        fleet.close()


class RawClient:
    def __init__(self, fleet, client, reader, writer):
        self.client, self.reader, self.writer = client, reader, writer
        self._params = fleet.params
        manifest = b"TEEMS manifest" + encode(fleet.params) + b"".join(fleet.keys)
        self._noise = NoiseConnection.from_name(b"Noise_NK_25519_AESGCM_SHA256")
        self._noise.set_as_initiator()
        self._noise.set_prologue(hashlib.sha256(manifest).digest())
        key = fleet.keys[client % fleet.params.servers]
        self._noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, key)
        self._noise.start_handshake()
        self.opening = frame(Kind.handshake, bytes(self._noise.write_message()))

    async def shake_hands(self, already_sent=0):
        self.writer.write(self.opening[already_sent:])
        self._noise.read_message(await self._payload())

    async def enrol(self):
        request = REQUEST.pack(1, self.client, 1, 0, invitation(DOOR_KEY, self.client, 1), b"")
        self.writer.write(frame(Kind.control, self._noise.encrypt(request)))
        result, _, _, self._epoch = REPLY.unpack(self._noise.decrypt(await self._payload()))
        assert result == 0
        secret, self.tag = CREDENTIAL.unpack(self._noise.decrypt(await self._payload()))
        derived = hashlib.sha256(b"S" + secret + self._noise.get_handshake_hash()).digest()
        self._cipher = AESGCM(derived[:16])

    def send(self, receiver, body):
        """Uploads a bundle whose last ID message is this."""
        message = MESSAGE.pack(receiver.client + 1, len(body), receiver.tag) + body
        plain = message.ljust(self._params.msg_size, b"\0")
        plain = plain.rjust(plan_of(self._params).bundle_bytes - 16, b"\0")
        sealed = self._cipher.encrypt(struct.pack("<IQ", 0, self._epoch), plain, None)
        self.writer.write(frame(Kind.bundles, BATCH.pack(self._epoch, 0, 1) + sealed))

    async def mailbox(self):
        sealed = (await self._payload())[BATCH.size :]
        plain = self._cipher.decrypt(struct.pack("<IQ", 1, self._epoch), sealed, None)
        self._epoch += 1
        return plain

    async def _payload(self):
        *_, length = FRAME.unpack(await self.reader.readexactly(FRAME.size))
        return await self.reader.readexactly(length)
