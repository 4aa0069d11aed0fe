"""What a host might try with the board's log, and with a client that attaches twice."""

import hashlib
import struct
from contextlib import closing

from board_fleet import BoardFleet
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pyteems import Params
from pyteems._formats import board
from pyteems._formats.params import plan_of
from pyteems._formats.topic import label_keys
from pyteems._memory_fleet import MemoryFleet

PARAMS = Params(2, 1, msg_size=64, backlog=1, post_out=1, post_in=1, post_keep=2, follows=1)
POSTING, READING = label_keys(bytes(range(16)), bytes(range(16, 32)))
HEADER_BYTES = 56


def test_a_new_enclave_restores_nothing_although_its_key_is_still_known():
    header = struct.pack("<HHI48x", 1, 2, 0)
    cells = b"\1" * (plan_of(PARAMS).cells_bytes - HEADER_BYTES - 16)
    key = hashlib.sha256(b"B" + bytes(32) + header).digest()
    forged = header + AESGCM(key).encrypt(bytes(12), cells, None)
    verdicts = []

    def restore(_server, enclave):
        verdicts.extend(enclave.restore_cells(0, stored) for stored in (forged, b""))

    with closing(MemoryFleet(PARAMS, "native", restore=restore)):
        assert verdicts == ["damaged", "whole"]


def test_no_two_checkpoints_share_a_key(tmp_path):
    with BoardFleet(PARAMS, tmp_path) as fleet:
        fleet.step()
        headers = []
        for _ in range(2):
            fleet.restart(1)
            headers += [fleet.fleet.enclaves[0].seal_cells(0)[:HEADER_BYTES] for _ in range(2)]
    assert len(set(headers)) == 4


def test_a_session_whose_bundle_was_not_included_is_not_served(tmp_path):
    with BoardFleet(PARAMS, tmp_path) as fleet:
        writer, reader = fleet.members
        reader.follows = [board.Follow(READING)]
        for member in fleet.members:
            fleet.attach(member)
        writer.send([board.Upload(0, POSTING, b"news")])
        reader.send()
        readers_link = PARAMS.servers + reader.number
        fleet.fleet.enclaves[0].feed(readers_link, reader.session.take_output())
        fleet.attach(reader)
        fleet.step()
        assert reader.download == ([], 0, {})
        reader.send()
        fleet.step()
        assert [post.body for post in reader.download.posts] == [b"news"]
