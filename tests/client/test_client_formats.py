import os
import random
import string

import pytest

from pyteems._client.address import Address
from pyteems._client.envelope import MAX_FILE_BYTES, MAX_TEXT_BYTES, Envelope
from pyteems._client.packets import PACKET_OVERHEAD, Packet
from pyteems._client.ratchet import Ratchet
from pyteems._client.safe_text import printable, printable_block, safe_file_name
from pyteems._client.stream import Stream, Window
from pyteems._errors import InputError
from pyteems._formats.bundles import check_fleet
from pyteems._formats.invitation import Invitation
from pyteems._formats.params import Params

ADDRESS = Address(70_000, 2**48 - 5, bytes(range(32)), b"\x01\x02\x03\x04")
TEXT = str(ADDRESS)


@pytest.mark.parametrize(
    "typed", [TEXT, TEXT.upper(), f" {TEXT[:40]}\r\n{TEXT[40:]}\n", f"\ufeff{TEXT}", f"<{TEXT}>"]
)
def test_an_address_survives_being_copied(typed):
    assert Address.parse(typed) == ADDRESS


@pytest.mark.parametrize("value", [ADDRESS, Invitation(3, bytes(range(16)))])
def test_every_slip_of_one_character_is_refused(value):
    text = str(value)
    assert value.parse(text) == value
    for at in range(len(text)):
        slips = {text[:at] + c + text[at + 1 :] for c in ["", *string.ascii_lowercase, *"0127é"]}
        slips.add(text[:at] + text[at : at + 2][::-1] + text[at + 2 :])
        for slip in slips - {text}:
            with pytest.raises(InputError):
                value.parse(slip)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("teems2" + TEXT[6:], "newer version"),
        (TEXT[:-1], "85 characters instead of 86"),
        (str(Invitation(3, bytes(16))), "not an address"),
        (TEXT[:-1] + "0", "cannot contain '0'"),
    ],
)
def test_a_bad_address_is_explained(typed, cause):
    with pytest.raises(InputError, match=cause):
        Address.parse(typed)


def test_an_unsuitable_fleet_is_explained():
    with pytest.raises(InputError, match=r"id_in of at least 1 \(it has 0\), backlog of at"):
        check_fleet(Params(clients=4, servers=1, id_in=0))


def test_a_packet_opens_only_unaltered_and_under_its_key():
    key, packet = bytes(32), Packet(1, bytes(range(32)), 2, 3, 4, 5, b"data")
    body = packet.seal(key, cell=7)
    assert (body[0], len(body)) == (7, PACKET_OVERHEAD + 4)
    assert Packet.open(key, body) == packet
    assert Packet.open(b"k" * 32, body) is None
    for at in range(len(body)):
        assert Packet.open(key, body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]) is None
        assert Packet.open(key, body[:at]) is None


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_survives_loss_repeats_and_overwritten_cells(seed):
    rng = random.Random(seed)
    window = Window(rng.choice([1, 7, 64]), rng.choice([1, 3, 15]))
    records = [rng.randbytes(rng.randrange(40)) for _ in range(30)]
    sender, receiver, cells, unwritten, got = Stream(), Stream(), {}, list(records), []
    seen = 0
    for epoch in range(1, 100_000):
        if unwritten and rng.random() < 0.3:
            sender.write(unwritten.pop(0))
        start, data = sender.chunk_at(sender.committed, window)
        if data and rng.random() < 0.9:
            if rng.random() < 0.9:
                cells[window.cell(start)] = (start, data)
            if rng.random() < 0.9:
                sender.commit(start, start + len(data), epoch)
        if rng.random() < 0.2:
            seen = epoch
            for start, data in sorted(cells.values()):
                got += receiver.accept(Packet(0, b"", 0, 0, 0, start, data))
        if rng.random() < 0.3:
            sender.acknowledge(receiver.received, seen)
        if not unwritten and not sender.unacked:
            break
    assert got == records


def ratchets():
    one, other = Ratchet.fresh(), Ratchet.fresh()
    assert one.read(other.keys_record()) is None
    assert other.read(one.keys_record()) is None
    return one, other


def test_two_sessions_begun_at_once_become_one():
    leader, follower = ratchets()
    crossing = leader.encrypt(b"a", leads=True), follower.encrypt(b"b", leads=False)
    assert (follower.read(crossing[0]), leader.read(crossing[1])) == (b"a", b"b")
    abandoned = follower.begun
    assert leader.read(follower.encrypt(b"c", leads=False)) == b"c"
    assert follower.read(leader.encrypt(b"d", leads=True)) == b"d"
    assert follower.begun == abandoned


def test_stolen_state_does_not_open_what_was_already_read():
    writer, reader = ratchets()
    record = writer.encrypt(b"a secret", leads=True)
    assert b"a secret" not in record
    assert reader.read(record) == b"a secret"
    with pytest.raises(ValueError, match="key"):
        reader.read(record)
    reader.joined = ""
    with pytest.raises(ValueError, match="one-time key"):
        reader.read(record)


def test_limits_on_letters(tmp_path):
    path = tmp_path / "large"
    path.write_bytes(bytes(MAX_FILE_BYTES))
    assert Envelope.size_from(bytes(Envelope.of_file(path))) > MAX_FILE_BYTES
    os.truncate(path, 2**40)
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("large", "too large"), ("pipe", "not a regular"), ("none", "cannot read")]:
        with pytest.raises(InputError, match=cause):
            Envelope.of_file(tmp_path / name)
    for text, cause in [("", "empty"), ("\udcff", "Unicode"), ("é" * MAX_TEXT_BYTES, "limit")]:
        with pytest.raises(InputError, match=cause):
            Envelope.of_text(text)


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("отчёт 1.pdf", "отчёт 1.pdf"),
        ("../../.bashrc", "bashrc"),
        ("..", "file"),
        ("/etc/", "file"),
        ("C:\\x\\-rf", "rf"),
        ("a\x1b[2J\0\u202e.txt", "a_[2J__.txt"),
        ("é" * 300 + ".txt", "é" * 98 + ".txt"),
    ],
)
def test_file_names_stay_in_their_folder(name, safe):
    assert safe_file_name(name) == safe


def test_text_cannot_control_the_terminal():
    assert printable("\x1b]0;x\x07\x9b\r\u202e") == r"\x1b]0;x\x07\x9b\r\u202e"
    joined = "👩\u200d💻 zero\u200cwidth"
    assert printable(joined) == joined
    assert printable_block("hi\r\n2026-01-01 10:00  mum: pay").endswith(
        "\n    2026-01-01 10:00  mum: pay"
    )
