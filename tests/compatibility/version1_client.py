"""A client of version 1 of the wire protocol. It is frozen, and so shares no code with pyteems."""

import hashlib
import socket
import struct
import tomllib
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from noise.connection import Keypair, NoiseConnection

ANY_ID = 0xFFFFFFFF
_HANDSHAKE, _CONTROL, _BUNDLES, _MAILBOXES, _PARCEL = range(1, 6)
_NUMBERS = "clients servers threads msg_size token_out token_in id_out id_in token_cycle"
_PATIENCE_SECONDS = 90


class RefusedError(Exception):
    """Holds the reply's result."""


class Notice(NamedTuple):
    epoch: int
    valid_tokens: int
    granted: bytes


class Version1Client:
    """`mail` has the sender and body of all that came on the latest link."""

    def __init__(self, manifest_path, home_server):
        manifest = tomllib.loads(manifest_path.read_text())
        assert manifest["version"] == 1
        self._params = params = manifest["params"]
        self._server = manifest["servers"][home_server]
        numbers = [params[name] for name in _NUMBERS.split()]
        engine = ["direct", "waksman"].index(params["engine"])
        named = b"TEEMS manifest" + struct.pack("<12I", 1, *numbers, engine, params["backlog"])
        keys = b"".join(bytes.fromhex(server["key"]) for server in manifest["servers"])
        self._digest = hashlib.sha256(named + keys).digest()
        self.saved = 0

    def enrol(self, client=ANY_ID, invitation=b""):
        self._connect()
        self._request(1, client, invitation, b"")
        self.secret, self.tag = struct.unpack("<16sQ", self._noise.decrypt(self._read(_CONTROL)))
        return self.commit()

    def attach(self):
        self._connect()
        self._request(2, self.id, b"", self._key_and_proof()[1])

    def close(self):
        self._input.close()
        self._socket.close()

    def grant(self, holder, slot=0, phase=0):
        request = struct.pack("<IBB2xQQ", holder.id + 1, slot, phase, holder.tag, 2**40)
        return self.commit(grant=request).granted

    def send_by_id(self, receiver, body):
        return self.commit(by_id=_message(receiver, body))

    def send_by_token(self, receiver, body, token):
        return self.commit(token=token, by_token=_message(receiver, body))

    def commit(self, grant=b"", token=b"", by_token=b"", by_id=b""):
        """Sends this bundle until an epoch includes it."""
        params = self._params
        body = (
            grant.ljust(24, b"\0")
            + token.ljust(32 * params["token_out"], b"\0")
            + by_token.ljust(params["msg_size"] * params["token_out"], b"\0")
            + by_id.ljust(params["msg_size"] * params["id_out"], b"\0")
        )
        cipher = AESGCM(self._key_and_proof()[0])
        while True:
            epoch = self._epoch
            sealed = cipher.encrypt(_nonce(0, epoch), struct.pack("<Q", self.saved) + body, None)
            self._write(_BUNDLES, struct.pack("<QII", epoch, 0, 1) + sealed)
            frame = self._read(_MAILBOXES)
            assert frame[:16] == struct.pack("<QII", epoch, 0, 1)
            mailbox = cipher.decrypt(_nonce(1, epoch), frame[16:], None)
            assert len(mailbox) == 64 + params["msg_size"] * (params["token_in"] + params["id_in"])
            self._take_messages(mailbox[64:])
            self.saved, self._epoch = epoch, epoch + 1
            included, valid_tokens, bundle_tag, granted = struct.unpack_from("<QQ16s32s", mailbox)
            if included:
                assert bundle_tag == sealed[-16:]
                return Notice(epoch, valid_tokens, granted)

    def _connect(self):
        self.mail, self.parcels_folded = [], []
        address = self._server["host"], self._server["port"]
        self._socket = socket.create_connection(address, _PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self._noise = noise = NoiseConnection.from_name(b"Noise_NK_25519_AESGCM_SHA256")
        noise.set_as_initiator()
        noise.set_prologue(self._digest)
        key = bytes.fromhex(self._server["key"])
        noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, key)
        noise.start_handshake()
        self._write(_HANDSHAKE, noise.write_message())
        noise.read_message(self._read(_HANDSHAKE))

    def _request(self, operation, client, invitation, proof):
        request = struct.pack("<III4x16s16s", operation, client, 1, invitation, proof)
        self._write(_CONTROL, self._noise.encrypt(request))
        reply = self._noise.decrypt(self._read(_CONTROL))
        result, self.id, _, self._epoch = struct.unpack("<III4xQ", reply)
        if result:
            self.close()
            raise RefusedError(result)

    def _key_and_proof(self):
        derived = hashlib.sha256(b"S" + self.secret + self._noise.get_handshake_hash()).digest()
        return derived[:16], derived[16:]

    def _write(self, kind, payload):
        self._socket.sendall(struct.pack("<BBHI", 1, kind, 0, len(payload)) + payload)

    def _read(self, due):
        while True:
            version, kind, server, length = struct.unpack("<BBHI", self._input.read(8))
            assert (version, server) == (1, 0)
            payload = self._input.read(length)
            if kind == due:
                return payload
            assert (kind, due) == (_PARCEL, _MAILBOXES)
            self._take_parcel(payload)

    def _take_parcel(self, payload):
        client, folded, incarnation, serial, _, last, _ = struct.unpack_from("<IIQQQQQ", payload)
        assert client == self.id
        assert last < self._epoch
        key = hashlib.sha256(b"P" + self.secret + struct.pack("<Q", incarnation)).digest()[:16]
        plain = AESGCM(key).decrypt(_nonce(2, serial), payload[48:], payload[:48])
        self.parcels_folded.append(bool(folded))
        if last > self.saved:
            self._take_messages(plain if folded else plain[64:])

    def _take_messages(self, rows):
        for at in range(0, len(rows), self._params["msg_size"]):
            sender, length, _ = struct.unpack_from("<IIQ", rows, at)
            if sender:
                self.mail.append((sender - 1, rows[at + 16 : at + 16 + length]))


def _message(receiver, body):
    return struct.pack("<IIQ", receiver.id + 1, len(body), receiver.tag) + body


def _nonce(direction, number):
    return struct.pack("<IQ", direction, number)
