"""What version 0.1.0 stored opens whole. `write_samples.py` says how it came about."""

import asyncio
import json

import pytest
from sample_letters import FILE, FOLDED, HISTORY, LONG, QUEUED, SPOOLED, WAITING
from samples_support import ADDRESSES, CURRENT, SAMPLES, carry_on, run, serving

import pyteems
from pyteems import Client, Contact
from pyteems._formats.manifest import Manifest


@pytest.mark.parametrize("name", pyteems.__all__)
def test_every_public_name_imports(name):
    assert getattr(pyteems, name).__name__ == name


def test_results_open_with_their_records():
    table = pyteems.load(SAMPLES / "results")
    points = [(32, "id"), (32, "token"), (64, "id"), (64, "token")]
    assert sorted(zip(table["N"], table["channel"], strict=True)) == points
    assert table["epoch_mean"].sum() == pytest.approx(0.050024)
    assert len(pyteems.load(SAMPLES / "results", records=True)) == 16


def test_a_finished_sweep_resumes_with_nothing_to_run(copy):
    launches = {path: path.read_bytes() for path in copy.glob("results/launches/*.json")}
    table = pyteems.sweep(copy / "sweep.toml", out=copy / "results", allow_mixed=True)
    assert table["epoch_mean"].sum() == pytest.approx(0.050024, abs=1e-5)
    assert {path: path.read_bytes() for path in copy.glob("results/launches/*.json")} == launches
    assert sorted(table["rounds"]) == [2, 2, 9, 9]


def test_the_manifest_keeps_its_parameters_and_hash():
    manifest = Manifest.load(SAMPLES / "fleet/manifest.toml")
    assert manifest.params == pyteems.Params(6, 2, 1, 256, 2, 2, 1, 1, 2, "direct", 8)
    assert [server.port for server in manifest.servers] == [28046, 30681]
    assert manifest.digest.hex() == (
        "5f03fcb42ff6dec7fbeb898f72eed07a64cd7f7d883167607e9206f0dcba121d"
    )


def test_homes_show_their_contacts_and_letters(copy):
    with Client(copy / "alice") as alice, Client(copy / "bob") as bob:
        assert (alice.address, bob.address) == (ADDRESSES["alice"], ADDRESSES["bob"])
        assert alice.contacts() == [
            Contact("bob", bob.address, "connected"),
            Contact(None, ADDRESSES["carol"], "waiting"),
        ]
        assert [(letter.text or letter.file_name, letter.state) for letter in alice.outbox()] == [
            (HISTORY["alice"], "delivered"),
            (FILE[0], "delivered"),
            (SPOOLED, "committed"),
            (FOLDED, "committed"),
            (WAITING, "committed"),
            (LONG, "queued"),
            (QUEUED["alice"], "queued"),
        ]
        assert [letter.text for letter in bob.inbox()] == [HISTORY["alice"], ""]


def test_a_fleet_counts_on_from_its_invitations(copy):
    again = run(CURRENT, "invite", "--dir", copy / "fleet", "--client", 2)
    assert again == (copy / "invitation.txt").read_text()
    following = run(CURRENT, "invite", "--dir", copy / "fleet")
    assert following == run(CURRENT, "invite", "--dir", copy / "fleet", "--client", 1)


def test_the_conversation_goes_on_and_an_invitation_and_an_address_still_work(copy):
    async def ask_bob():
        dave = await Client.create(
            copy / "dave",
            copy / "fleet/manifest.toml",
            invitation=(copy / "invitation.txt").read_text().strip(),
            insecure_no_attestation=True,
        )
        dave.add("bob", ADDRESSES["bob"])
        with dave, Client(copy / "bob") as bob:
            async with asyncio.timeout(120), dave.online(), bob.online():
                while Contact(None, dave.address, "waiting") not in bob.contacts():
                    await asyncio.sleep(0.05)

    with serving(CURRENT, copy / "fleet"):
        carry_on(copy, CURRENT, CURRENT)
        asyncio.run(ask_bob())
        status = json.loads(run(CURRENT, "status", "--dir", copy / "fleet", "--json"))
    assert [server["enrolled"] for server in status["servers"]] == [2, 2]
