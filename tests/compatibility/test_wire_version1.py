"""A server keeps speaking version 1 of the wire protocol."""

import hashlib
import json
import struct

import pytest
from samples_support import CURRENT, serving
from version1_client import RefusedError, Version1Client

FLAGS = "--clients 4 --msg-size 256 --token-in 2 --token-cycle 1 --backlog 4 --epoch-ms 20"


@pytest.fixture
def fleet(tmp_path):
    with serving(CURRENT, tmp_path / "fleet", *FLAGS.split()):
        yield tmp_path / "fleet"


def test_enrolment_both_channels_stored_mail_and_refusals(fleet):
    alice, bob, other = (Version1Client(fleet / "manifest.toml", home) for home in (0, 1, 1))
    door_key = bytes.fromhex(json.loads((fleet / "service.json").read_text())["door_key"])
    invitation = hashlib.sha256(b"TEEMS invitation" + door_key + struct.pack("<II", 3, 1)).digest()
    alice.enrol()
    bob.enrol(3, invitation[:16])
    token = bob.grant(alice)

    sent = alice.send_by_token(bob, b"\0live", token)
    assert sent.valid_tokens == 1
    while bob.saved < sent.epoch:
        bob.commit()
    assert bob.mail == [(alice.id, b"\0live")]
    bob.close()

    assert alice.send_by_token(bob, b"\3forged", token[:16] + bytes(16)).valid_tokens == 0
    alice.send_by_token(bob, b"\1stored", token)
    alice.send_by_id(bob, b"hello")
    for _ in range(8):
        alice.commit()
    bob.attach()
    bob.commit()
    assert bob.parcels_folded[:2] == [True, False]
    assert set(bob.mail) - {(alice.id, b"\0live")} == {
        (alice.id, b"\1stored"),
        (alice.id, b"hello"),
    }

    with pytest.raises(RefusedError, match="1"):
        other.enrol(1, invitation[:16])
    with pytest.raises(RefusedError, match="2"):
        other.enrol(3, invitation[:16])
    other.id, other.secret = bob.id, bytes(16)
    with pytest.raises(RefusedError, match="3"):
        other.attach()
    alice.close()
    bob.close()
