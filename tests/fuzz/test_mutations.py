"""Mutates what others send to the Python side. Only a named error may come of it."""

import contextlib
import copy
import hashlib
import os
import random
import struct

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from noise.connection import Keypair, NoiseConnection

from pyteems._client import group_posts, packets
from pyteems._client.address import Address, BoardAddress
from pyteems._client.board_keys import Signer
from pyteems._client.continuity import Claim, Continuity
from pyteems._client.conversation import _FRAMED, Conversation
from pyteems._client.envelope import Envelope
from pyteems._client.lease import TokenClock
from pyteems._client.pair_posts import Chunk, PairHello
from pyteems._client.pieces import Piece
from pyteems._client.session import Delivery, Mailbox, Session
from pyteems._errors import TeemsError
from pyteems._formats import wire
from pyteems._formats.bundles import mail_bytes, read_mail
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Evidence, Manifest, ServerEntry
from pyteems._formats.params import Params
from pyteems._formats.spelling import spell

ROUNDS = int(os.environ.get("ROUNDS", "300"))
PARAMS = Params(clients=4, servers=1, backlog=2)
SECRET = bytes(range(32))
KEY = X25519PrivateKey.from_private_bytes(SECRET).public_key().public_bytes_raw()
ADDRESS = Address(1, 2, KEY, b"name")
MANIFEST = Manifest(PARAMS, (ServerEntry("localhost", 7, KEY, Evidence("sgx", b"quote")),))
LIVE_TOKEN = struct.pack("<QQ16x", 1, 99)
SPLINTERS = [
    *(bytes([byte]) * count for byte in b"\x00\xff" for count in (1, 4, 8, 32)),
    *b"-1 1.5 true nan 1979-05-27 [] {} [[servers]] \" '' \\u001b \n ../ \xc3\xa9".split(b" "),
    b"9" * 5000,
    b"[" * 5000,
]


def mutate(prng, data):
    data = bytearray(data)
    for _ in range(prng.choice([0, 1, 1, 1, 2, 4])):
        at = prng.randrange(len(data) + 1)
        splinter = prng.choice(SPLINTERS)
        match prng.randrange(6):
            case 0:
                data[at : at + 1] = prng.randbytes(1)
            case 1:
                data[at : at + len(splinter)] = splinter
            case 2:
                data[at:at] = data[prng.randrange(at + 1) : at]
            case 3:
                del data[at : at + prng.choice([1, 8, len(data)])]
            case 4 if (start := data.find(b"= ", at)) >= 0:
                data[start + 2 : data.find(b"\n", start)] = splinter
            case _ if at < len(data):
                data[at] ^= 1 << prng.randrange(8)
    return bytes(data)


def sometimes_mutate(prng, data):
    return mutate(prng, data) if prng.randrange(8) == 0 else data


def manifest(prng):
    read = Manifest.loads(mutate(prng, MANIFEST.dumps().encode()).decode(errors="replace"))
    assert Manifest.loads(read.dumps()) == read
    return len(read.digest) == 32


def address(prng):
    value = prng.choice([ADDRESS, Invitation(3, bytes(16))])
    with contextlib.suppress(TeemsError):
        assert value.parse(mutate(prng, str(value).encode()).decode(errors="replace")) == value
    # Anyone can compute a checksum.
    forged = Address.parse(spell("teems", mutate(prng, bytes(ADDRESS))))
    return packets.pair_keys(SECRET, ADDRESS, forged)


def wire_session(prng):
    """Plays a server that has the true key, and mutates both under and over the cipher."""
    claim = prng.choice([None, Claim(Continuity(1, bytes(16)))])
    session = Session(PARAMS, MANIFEST.digest, KEY, Invitation(1, bytes(16)), claim)
    server = NoiseConnection.from_name(b"Noise_NK_25519_AESGCM_SHA256")
    server.set_as_responder()
    server.set_prologue(MANIFEST.digest)
    server.set_keypair_from_private_bytes(Keypair.STATIC, SECRET)
    server.start_handshake()
    server.read_message(session.take_output()[wire.FRAME.size :])

    def send(kind, payload):
        session.receive(sometimes_mutate(prng, wire.FRAME.pack(1, kind, 0, len(payload)) + payload))
        event = session.next_event()
        delivery = event.delivery if isinstance(event, Mailbox) else event
        if isinstance(delivery, Delivery):
            read_mail(PARAMS, delivery.plain, delivery.folded)
        return event

    def seal(named, nonce, folded, header=None):
        plain = sometimes_mutate(prng, prng.randbytes(mail_bytes(PARAMS, folded)))
        return AESGCM(hashlib.sha256(named).digest()[:16]).encrypt(nonce, plain, header)

    send(wire.Kind.handshake, bytes(server.write_message()))
    reply, credential = wire.REPLY.pack(0, 1, 1, 5), bytes(wire.CREDENTIAL.size)
    extension = wire.REPLY_EXTENSION.pack(bytes(16), 0, 1, 1)
    in_version_2 = reply, reply + extension, credential, wire.INCARNATION.pack(b"i" * 16, 1)
    for plain in in_version_2 if claim else (reply, credential):
        send(wire.Kind.control, server.encrypt(sometimes_mutate(prng, plain)))
    header = wire.PARCEL.pack(1, prng.randrange(2), 0, 0, 1, 4, 0)
    sealed = seal(b"P" + bytes(24), struct.pack("<IQ", 2, 0), prng.randrange(2), header)
    send(wire.Kind.parcel, header + sealed)
    named = b"K" + bytes(32) if claim else b"S" + bytes(16) + server.get_handshake_hash()
    sealed = seal(named, struct.pack("<IQ", 1, 5), folded=False)
    return send(wire.Kind.mailboxes, wire.BATCH.pack(5, 0, 1) + sealed)


def end_to_end(prng):
    """Plays a contact, who has the pair's keys, and mutates at each layer."""
    ours, theirs = (Conversation("name", ADDRESS, KEY, KEY, lane=0) for _ in range(2))
    hello = packets.Hello(0, LIVE_TOKEN, sometimes_mutate(prng, theirs.ratchet.own_keys))
    body = sometimes_mutate(prng, hello.seal(KEY, ADDRESS))
    if packets.Hello.claimed_sender(body) and (hello := packets.Hello.open(KEY, body)):
        ours.receive_hello(hello, TokenClock(2))
        ours.write(Piece(b"early"), ADDRESS)

    ratchet = copy.copy(theirs.ratchet)
    ratchet.peer_keys = ours.ratchet.own_keys
    for envelope in (Envelope(b"text"), Envelope(b"contents", "file.txt")):
        piece = Piece(bytes(envelope), is_first=True, is_framed=prng.random() < 0.5)
        record = ratchet.encrypt(mutate(prng, bytes(piece)), leads=True)
        record = bytes([record[0] | _FRAMED * piece.is_framed]) + record[1:]
        theirs.stream.write(sometimes_mutate(prng, record)[: 2**16 - 1])
    plain = bytes(packets._PACKET.size) + sometimes_mutate(prng, theirs.stream.unacked)
    body = packets.seal_body(KEY, bytes([0, prng.choice([1, 2])]), sometimes_mutate(prng, plain))
    packet = packets.Packet.open(KEY, sometimes_mutate(prng, body))
    pieces = ours.receive(packet) if packet else []
    for piece in pieces:
        with contextlib.suppress(ValueError):  # The mail handler begins the conversation again.
            if Envelope.size_from(piece.data) == len(piece.data):
                name = Envelope.from_bytes(piece.data).file_name
                assert not name.startswith(".")
                assert not set(name) & set("/\\\0\n\x1b")
    ours.write(Piece(b"reply"), ADDRESS)
    return pieces


def board_posts(prng):
    """Plays a contact and member of a group, who mutates under and over the cipher."""

    def sent(data):
        return sometimes_mutate(prng, data)

    signer, group = Signer(SECRET), bytes(group_posts.GROUP_ID_BYTES)
    control = bytes(group_posts.Control(group_posts.KEYS, group, 1, name="desk"))
    roster = group_posts.pack_roster({group_posts.NOBODY: "ann"})
    group_posts.Control.from_bytes(mutate(prng, control))
    group_posts.read_roster(mutate(prng, roster))
    sender = BoardAddress.from_bytes(KEY + KEY)
    hello = PairHello(0, 0, False, KEY, bytes(64), KEY, signer.verify_key, "note")
    prefix = b"\1" + bytes(sender)
    plain = packets.open_body(KEY, hello.seal(KEY, sender, signer), len(prefix))
    greeting = sent(packets.seal_body(KEY, prefix, sent(plain)))
    greeted = PairHello.claimed_sender(greeting) and PairHello.open(KEY, greeting)
    chunk = packets.seal_body(KEY, b"\1", sent(bytes(Chunk(0, 1, 2, 3, 4, 0, b"record"))))
    post = group_posts.GroupPost(signer.verify_key, 1, 0, sent(bytes(Piece(b"text"))))
    data = sent(group_posts.signed(post, signer, group, 1))
    tip = sent(group_posts.seal_tip(KEY, KEY, data))
    opened = (
        group_posts.open_post(KEY, sent(group_posts.seal_post(KEY, data))),
        group_posts.open_tip(SECRET, tip)[1],
    )
    posts = [group_posts.verified(each, group, 1) for each in opened]
    assert set(posts) <= {post, None}
    return Chunk.open(KEY, sent(chunk)) and all(posts) and greeted


@pytest.mark.parametrize("target", [manifest, address, wire_session, end_to_end, board_posts])
def test_mutated_input_is_read_or_refused(target):
    reached_the_end = 0
    for seed in range(ROUNDS):
        try:
            reached_the_end += bool(target(random.Random(seed)))
        except TeemsError:
            pass
        except BaseException as error:
            error.add_note(f"the seed was {seed}")
            raise
    assert ROUNDS // 20 < reached_the_end < ROUNDS
