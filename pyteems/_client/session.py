"""One client's side of one link, with no I/O: bytes in, events out.

Nothing here looks inside a message, so its work is the same whatever the mail.
"""

import enum
import hashlib
import struct
from collections.abc import Callable
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from noise.connection import Keypair, NoiseConnection
from noise.exceptions import NoiseInvalidMessage

from pyteems._client.layout import SAVED, mail_bytes
from pyteems._errors import TeemsError
from pyteems._formats.invitation import Invitation
from pyteems._formats.params import Params
from pyteems._formats.wire import (
    BATCH,
    CREDENTIAL,
    FRAME,
    GCM_TAG_BYTES,
    NOTICE,
    PARCEL,
    REPLY,
    REQUEST,
    VERSION,
    Kind,
)

_HANDSHAKE_BYTES = 48
_ENROL, _ATTACH = 1, 2
_BUNDLE, _MAILBOX, _PARCEL = 0, 1, 2
_NONCE = struct.Struct("<IQ")


class BrokenLinkError(TeemsError):
    """What came over this link is of no use. A new link may do better."""


class Refusal(enum.Enum):
    bad_invitation = 1
    taken = 2
    unknown_client = 3
    no_such_id = 4


_REFUSALS = {
    Refusal.bad_invitation: "the fleet needs an invitation from its operator, made for this fleet",
    Refusal.taken: "the invitation has been used, or the fleet has no free id",
    Refusal.unknown_client: "the fleet does not know this user; was its state lost or rolled back?",
    Refusal.no_such_id: "the fleet has no such id; is the invitation for another fleet?",
}


class RefusedError(TeemsError):
    """The enclave itself turned the client away."""

    def __init__(self, reason: Refusal) -> None:
        super().__init__(_REFUSALS[reason])
        self.reason = reason


@dataclass(frozen=True)
class Credentials:
    client: int
    secret: bytes
    tag: int


@dataclass(frozen=True)
class Joined:
    """The link is attached, and the bundle for `epoch` is due."""

    credentials: Credentials
    epoch: int


@dataclass(frozen=True)
class Delivery:
    """All mail up to `epoch` that came after the delivery before it."""

    epoch: int
    plain: bytes
    folded: bool = False


@dataclass(frozen=True)
class Mailbox:
    """An epoch has ended, and the bundle for the next is due."""

    delivery: Delivery
    included: bool  # The very bundle that this session sent for the epoch.
    valid_tokens: int  # A bit for each token message.
    granted: bytes


Event = Joined | Delivery | Mailbox
_Reader = Callable[[bytes], Event | None]


class Session:
    """Enrols with an invitation, or attaches with credentials.

    Pass what arrives to `receive`, call `next_event` until it returns None, and send whatever
    `take_output` has. After an error the session is over.
    """

    def __init__(
        self, params: Params, digest: bytes, server_key: bytes, who: Invitation | Credentials
    ) -> None:
        self.epoch = 0  # The one that is open.
        self._params = params
        self._who = who
        self._input = bytearray()
        self._output = bytearray()
        self._sent_tag: bytes | None = None
        self._noise = NoiseConnection.from_name(b"Noise_NK_25519_AESGCM_SHA256")
        self._noise.set_as_initiator()
        self._noise.set_prologue(digest)
        self._noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, server_key)
        self._noise.start_handshake()
        self._write(Kind.handshake, self._noise.write_message())
        # Only frames of a kind and size that is due are ever buffered.
        self._due: dict[tuple[int, int], _Reader] = {
            (Kind.handshake, _HANDSHAKE_BYTES): self._read_handshake
        }

    def take_output(self) -> bytes:
        output = bytes(self._output)
        self._output.clear()
        return output

    def receive(self, data: bytes) -> None:
        self._input += data

    def next_event(self) -> Event | None:
        while len(self._input) >= FRAME.size:
            version, kind, _, length = FRAME.unpack_from(self._input)
            if version != VERSION:
                raise BrokenLinkError(f"the server speaks protocol {version}, not {VERSION}")
            reader = self._due.get((kind, length))
            if reader is None:
                raise BrokenLinkError(f"unexpected frame of kind {kind} and {length} bytes")
            end = FRAME.size + length
            if len(self._input) < end:
                break
            payload = bytes(self._input[FRAME.size : end])
            del self._input[:end]
            try:
                event = reader(payload)
            except (InvalidTag, NoiseInvalidMessage, ValueError):
                raise BrokenLinkError(
                    "a frame failed authentication: it was altered, or this is another fleet"
                ) from None
            if event is not None:
                return event
        return None

    def send_bundle(self, saved: int, body: bytes) -> None:
        """Seals the bundle for the open epoch; `body` comes from `layout.bundle_body`."""
        if not self.epoch or self._sent_tag is not None:
            raise RuntimeError("no bundle is due, and a second one would repeat a nonce")
        nonce = _NONCE.pack(_BUNDLE, self.epoch)
        sealed = self._cipher.encrypt(nonce, SAVED.pack(saved) + body, None)
        self._sent_tag = sealed[-GCM_TAG_BYTES:]
        self._write(Kind.bundles, BATCH.pack(self.epoch, 0, 1) + sealed)

    def _write(self, kind: Kind, payload: bytes) -> None:
        self._output += FRAME.pack(VERSION, kind, 0, len(payload)) + payload

    def _key_and_proof(self, secret: bytes) -> tuple[bytes, bytes]:
        derived = hashlib.sha256(b"S" + secret + self._noise.get_handshake_hash()).digest()
        return derived[:16], derived[16:]

    def _read_handshake(self, payload: bytes) -> None:
        self._noise.read_message(payload)
        who = self._who
        if isinstance(who, Invitation):
            request = REQUEST.pack(_ENROL, who.client, 1, who.code, b"")
        else:
            request = REQUEST.pack(_ATTACH, who.client, 1, b"", self._key_and_proof(who.secret)[1])
        self._write(Kind.control, self._noise.encrypt(request))
        self._due = {(Kind.control, REPLY.size + GCM_TAG_BYTES): self._read_reply}

    def _read_reply(self, payload: bytes) -> Joined | None:
        result, client, _, epoch = REPLY.unpack(self._noise.decrypt(payload))
        if result:
            raise RefusedError(Refusal(result))
        if isinstance(self._who, Credentials):
            return self._join(self._who, epoch)

        def read_credentials(payload: bytes) -> Joined:
            secret, tag = CREDENTIAL.unpack(self._noise.decrypt(payload))
            return self._join(Credentials(client, secret, tag), epoch)

        self._due = {(Kind.control, CREDENTIAL.size + GCM_TAG_BYTES): read_credentials}
        return None

    def _join(self, credentials: Credentials, epoch: int) -> Joined:
        self.epoch = epoch
        self._credentials = credentials
        self._cipher = AESGCM(self._key_and_proof(credentials.secret)[0])
        self._due = self._mailbox_due()
        for folded in (False, True):
            size = PARCEL.size + mail_bytes(self._params, folded) + GCM_TAG_BYTES
            self._due[Kind.parcel, size] = self._read_parcel
        return Joined(credentials, epoch)

    def _mailbox_due(self) -> dict[tuple[int, int], _Reader]:
        size = BATCH.size + mail_bytes(self._params, folded=False) + GCM_TAG_BYTES
        return {(Kind.mailboxes, size): self._read_mailbox}

    def _read_parcel(self, payload: bytes) -> Delivery:
        _, folded, incarnation, serial, _, last, _ = PARCEL.unpack_from(payload)
        named = b"P" + self._credentials.secret + incarnation.to_bytes(8, "little")
        cipher = AESGCM(hashlib.sha256(named).digest()[:16])
        header, sealed = payload[: PARCEL.size], payload[PARCEL.size :]
        plain = cipher.decrypt(_NONCE.pack(_PARCEL, serial), sealed, header)
        if last >= self.epoch:
            raise BrokenLinkError(f"got stored mail of epoch {last}, which has not ended")
        return Delivery(last, plain, bool(folded))

    def _read_mailbox(self, payload: bytes) -> Mailbox:
        epoch, _, _ = BATCH.unpack_from(payload)
        # A skipped mailbox counts too: it waits as a parcel, which only a new link fetches.
        if epoch != self.epoch:
            raise BrokenLinkError(f"got the mailbox of epoch {epoch} instead of {self.epoch}")
        plain = self._cipher.decrypt(_NONCE.pack(_MAILBOX, epoch), payload[BATCH.size :], None)
        included, valid_tokens, bundle_tag, granted = NOTICE.unpack_from(plain)
        included = included == 1 and bundle_tag == self._sent_tag
        self.epoch += 1
        self._sent_tag = None
        self._due = self._mailbox_due()
        return Mailbox(Delivery(epoch, plain), included, valid_tokens, granted)
