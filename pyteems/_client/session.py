"""One client's side of one link, with no I/O: bytes in, events out.

Nothing here looks inside a message, so its work is the same whatever the mail.
"""

import hashlib
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from noise.connection import Keypair, NoiseConnection
from noise.exceptions import NoiseInvalidMessage

from pyteems._client.continuity import NO_INCARNATION, Claim, Stamp
from pyteems._client.refusals import BrokenLinkError, OldFleetError, Refusal, RefusedError
from pyteems._formats import board
from pyteems._formats.bundles import SAVED, bundle_bytes, mail_bytes, read_notice
from pyteems._formats.invitation import Invitation
from pyteems._formats.params import Params, is_paced
from pyteems._formats.wire import (
    BATCH,
    CREDENTIAL,
    FRAME,
    GCM_TAG_BYTES,
    INCARNATION,
    MOST_NOISE_BYTES,
    PARCEL,
    REPLY,
    REPLY_EXTENSION,
    REQUEST,
    REQUEST_EXTENSION,
    VERSION,
    Kind,
)

_HANDSHAKE_BYTES = 48
_MOST_INCARNATIONS = 1024
_ENROL, _ATTACH, _VERSION = 1, 2, 3
_BUNDLE, _MAILBOX, _PARCEL = 0, 1, 2
_NONCE = struct.Struct("<IQ")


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
    version: int = 1
    reported: int = 0  # The epoch that this user has told the fleet it saved. 0 in version 1.
    history: tuple[tuple[bytes, int], ...] = ()  # Each incarnation, with its first epoch.


@dataclass(frozen=True)
class Delivery:
    """All mail of the epochs from `first_epoch` to `epoch`."""

    epoch: int
    plain: bytes
    folded: bool = False
    first_epoch: int = 0
    stamp: Stamp = field(default_factory=Stamp)
    restored: bool = False  # The first since the home turned out to be an old copy.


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
    """Enrols with an invitation, or attaches with credentials; in version 1 if it has no claim.

    Pass what arrives to `receive`, call `next_event` until it returns None, and send whatever
    `take_output` has. After an error the session is over. On a board, `send_table` comes between
    `Joined` and the first bundle. A paced fleet has the client take part in every `pace`-th epoch.
    """

    def __init__(
        self,
        params: Params,
        digest: bytes,
        server_key: bytes,
        who: Invitation | Credentials,
        claim: Claim | None = None,
        pace: int = 1,
    ) -> None:
        self.epoch = 0  # That of the next mailbox.
        self._pace = pace if is_paced(params) else 1
        self._params = params
        self._who = who
        self._input = bytearray()
        self._output = bytearray()
        self._claim = claim
        self._reported = self._oldest_epoch = self._last_step = 0
        self._sent_tags: dict[int, bytes] = {}  # By epoch.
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
            if kind == Kind.full:
                raise BrokenLinkError(
                    "the server has too many users online for its limit on open files; "
                    "tell its operator"
                )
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

    def send_table(self, table: bytes) -> None:
        """See `board.pack_table`. A host takes no frame that is longer than a bundle."""
        width = board.follow_bytes(self._params)
        most = min(bundle_bytes(self._params), MOST_NOISE_BYTES - GCM_TAG_BYTES) // width * width
        for at in range(0, len(table), most):
            self._write(Kind.control, self._noise.encrypt(table[at : at + most]))

    def send_bundle(self, saved: int, body: bytes, lead: int = 0) -> None:
        """Seals the bundle for `lead` of its epochs after the next; see `bundles.bundle_body`."""
        epoch = self.epoch + lead * self._pace
        if not self.epoch or epoch <= max(self._sent_tags, default=0):
            raise RuntimeError("no bundle is due, and a second one would repeat a nonce")
        sealed = self._cipher.encrypt(_NONCE.pack(_BUNDLE, epoch), SAVED.pack(saved) + body, None)
        self._sent_tags[epoch] = sealed[-GCM_TAG_BYTES:]
        self._write(Kind.bundles, BATCH.pack(epoch, 0, 1) + sealed)

    def _write(self, kind: Kind, payload: bytes) -> None:
        self._output += FRAME.pack(VERSION, kind, 0, len(payload)) + payload

    def _await_control(self, sizes: Iterable[int], reader: _Reader) -> None:
        def decrypt(payload: bytes) -> Event | None:
            return reader(self._noise.decrypt(payload))

        self._due = {(Kind.control, size + GCM_TAG_BYTES): decrypt for size in sizes}

    def _key_and_proof(self, secret: bytes) -> tuple[bytes, bytes]:
        derived = hashlib.sha256(b"S" + secret + self._noise.get_handshake_hash()).digest()
        return derived[:16], derived[16:]

    def _session_key(self) -> bytes:
        if self._claim is None:
            return self._key_and_proof(self._credentials.secret)[0]
        return hashlib.sha256(b"K" + self._credentials.secret + self._seed).digest()[:16]

    def _read_handshake(self, payload: bytes) -> None:
        self._noise.read_message(payload)
        if self._claim is None:
            self._ask_to_join()
        else:
            request = REQUEST.pack(_VERSION, 0, 0, 0, b"", b"")
            self._write(Kind.control, self._noise.encrypt(request))
            self._await_control([REPLY.size], self._read_version)

    def _read_version(self, plain: bytes) -> None:
        if REPLY.unpack(plain)[0]:
            raise OldFleetError
        self._ask_to_join()

    def _ask_to_join(self) -> None:
        who, claim, reply_bytes = self._who, self._claim, REPLY.size
        if isinstance(who, Invitation):
            request = REQUEST.pack(_ENROL, who.client, 1, self._pace, who.code, b"")
        else:
            proof = self._key_and_proof(who.secret)[1]
            request = REQUEST.pack(_ATTACH, who.client, 1, self._pace, b"", proof)
        if claim is not None:
            known = claim.continuity
            request += REQUEST_EXTENSION.pack(
                *(*known.position(), claim.instance, claim.resuming),
                *(known.chain, known.step, claim.member_key, known.chain_key),
            )
            reply_bytes += REPLY_EXTENSION.size
        self._write(Kind.control, self._noise.encrypt(request))
        self._await_control([reply_bytes], self._read_reply)

    def _read_reply(self, plain: bytes) -> Joined | None:
        result, client, _, self._first_epoch = REPLY.unpack_from(plain)
        if result:
            raise RefusedError(Refusal(result))
        if self._claim is not None:
            added = REPLY_EXTENSION.unpack_from(plain, REPLY.size)
            self._seed, self._reported, self._oldest_epoch, self._last_step = added
        if isinstance(self._who, Credentials):
            return self._take_credentials(self._who)

        def read_credentials(plain: bytes) -> Joined | None:
            return self._take_credentials(Credentials(client, *CREDENTIAL.unpack(plain)))

        self._await_control([CREDENTIAL.size], read_credentials)
        return None

    def _take_credentials(self, credentials: Credentials) -> Joined | None:
        self._credentials = credentials
        if self._claim is None:
            return self._join(b"")
        sizes = (count * INCARNATION.size for count in range(1, _MOST_INCARNATIONS + 1))
        self._await_control(sizes, self._join)
        return None

    def _join(self, incarnations: bytes) -> Joined:
        self.epoch = self._first_epoch
        self._incarnations = list(INCARNATION.iter_unpack(incarnations))
        self._cipher = AESGCM(self._session_key())
        self._due = self._mailbox_due()
        for folded in (False, True):
            size = PARCEL.size + mail_bytes(self._params, folded) + GCM_TAG_BYTES
            self._due[Kind.parcel, size] = self._read_parcel
        version = 1 if self._claim is None else 2
        return Joined(
            self._credentials, self.epoch, version, self._reported, tuple(self._incarnations)
        )

    def _mailbox_due(self) -> dict[tuple[int, int], _Reader]:
        size = BATCH.size + mail_bytes(self._params, folded=False) + GCM_TAG_BYTES
        return {(Kind.mailboxes, size): self._read_mailbox}

    def _stamp(self, epoch: int, step: int) -> Stamp:
        ran = (name for name, first_epoch in reversed(self._incarnations) if first_epoch <= epoch)
        return Stamp(step, next(ran, NO_INCARNATION), self._oldest_epoch)

    def _chain_key(self, step: int) -> bytes | None:
        claim = self._claim
        if step == 0:
            return None if claim and claim.continuity.upgraded else self._credentials.secret
        if claim is None or not claim.continuity.step <= step <= self._last_step:
            return None
        self._claim = replace(claim, continuity=claim.continuity.at_step(step))
        return self._claim.continuity.chain_key

    def _read_parcel(self, payload: bytes) -> Delivery | None:
        """One that is damaged or of another history is skipped, which leaves a gap."""
        _, folded_and_step, incarnation, serial, first, last, _ = PARCEL.unpack_from(payload)
        step, folded = divmod(folded_and_step, 2)
        stamp, named = self._stamp(last, step), incarnation.to_bytes(8, "little")
        is_foreign = step and stamp.incarnation != NO_INCARNATION and stamp.incarnation[:8] != named
        claim = self._claim
        if last >= self.epoch or is_foreign or (chain_key := self._chain_key(step)) is None:
            return None
        header, sealed = payload[: PARCEL.size], payload[PARCEL.size :]
        key = hashlib.sha256(b"P" + chain_key + (header if step else named)).digest()
        cipher = AESGCM(key[:16])
        try:
            plain = cipher.decrypt(_NONCE.pack(_PARCEL, serial), sealed, header)
        except InvalidTag:
            self._claim = claim  # The step may be what was damaged.
            return None
        return Delivery(last, plain, bool(folded), first, stamp)

    def _read_mailbox(self, payload: bytes) -> Mailbox:
        epoch, _, _ = BATCH.unpack_from(payload)
        # A skipped mailbox counts too: it waits as a parcel, which only a new link fetches.
        if epoch != self.epoch:
            raise BrokenLinkError(f"got the mailbox of epoch {epoch} instead of {self.epoch}")
        plain = self._cipher.decrypt(_NONCE.pack(_MAILBOX, epoch), payload[BATCH.size :], None)
        included, step, valid_tokens, bundle_tag, granted = read_notice(plain)
        included = bundle_tag == self._sent_tags.pop(epoch, None) and included == 1
        self.epoch += self._pace
        self._due = self._mailbox_due()
        delivery = Delivery(epoch, plain, False, epoch, self._stamp(epoch, step))
        return Mailbox(delivery, included, valid_tokens, granted)
