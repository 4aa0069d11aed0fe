"""What a recording of the network gives to whoever later seizes one user's home."""

import contextlib
import hashlib
import struct
from collections.abc import Iterator, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pyteems import _core
from pyteems._audit.worlds.servers import Servers, Snapshot, parcel_header, split_frames
from pyteems._audit.worlds.stepped_fleet import SteppedFleet
from pyteems._client.continuity import Claim
from pyteems._client.home import Home
from pyteems._formats.wire import BATCH, FRAME, PARCEL, Kind

_NOISE_NAME = b"Noise_NK_25519_AESGCM_SHA256".ljust(32, b"\0")
_PURPOSES = {Kind.bundles: 0, Kind.mailboxes: 1, Kind.parcel: 2}


def opened_sessions(servers: Servers, client: int, keys: Sequence[bytes]) -> Iterator[bytes]:
    """The client's bundles and mailboxes that open under one of `keys` and its handshake."""
    server_key = servers.manifest.servers[client % servers.params.servers].key
    transcript = b""
    for sent, kind, payload in _frames(servers, client):
        if kind == Kind.handshake:
            if sent:
                transcript = _hash(_hash(_NOISE_NAME, servers.manifest.digest), server_key)
            transcript = _hash(_hash(transcript, payload[:32]), payload[32:])
        elif kind in (Kind.bundles, Kind.mailboxes):
            epoch = BATCH.unpack_from(payload)[0]
            for key in keys:
                yield from _open(_hash(b"S", key, transcript), kind, epoch, payload[BATCH.size :])


def opened_parcel(frame: bytes, keys: Sequence[bytes]) -> Iterator[bytes]:
    _, folded_and_step, incarnation, serial, *_ = parcel_header(frame)
    header, sealed = frame[FRAME.size :][: PARCEL.size], frame[FRAME.size + PARCEL.size :]
    name = header if folded_and_step > 1 else struct.pack("<Q", incarnation)
    for key in keys:
        yield from _open(_hash(b"P", key, name), Kind.parcel, serial, sealed, header)


def folded_anew(fleet: SteppedFleet, past: Snapshot, home: Home) -> Iterator[bytes]:
    """Attaches to a fork with the home's keys, and has an old parcel folded into a new one."""
    who, fork = home.identity.credentials, fleet.fork(past)
    old = past.parcels[who.client][-1]
    fork.open_session(who, claim=Claim(home.continuity().without_history()))
    fork.compute()
    with contextlib.suppress(_core.EnclaveError):
        yield fork.fold([old, fork.parcels[who.client][-1]])
    fleet.stop(fork)


def _frames(servers: Servers, client: int) -> Iterator[tuple[bool, Kind, bytes]]:
    for whose, sent, data in servers.recording:
        for frame in split_frames(data) if whose == client else ():
            yield sent, Kind(FRAME.unpack_from(frame)[1]), frame[FRAME.size :]


def _hash(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def _open(key: bytes, kind: Kind, count: int, sealed: bytes, head: bytes = b"") -> Iterator[bytes]:
    with contextlib.suppress(InvalidTag):
        yield AESGCM(key[:16]).decrypt(struct.pack("<IQ", _PURPOSES[kind], count), sealed, head)
