"""Today's host around the release's own enclave. Both must have been built with the SGX SDK."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest
from samples_support import CURRENT, serving
from write_samples import all_delivered, commit, until

from pyteems import Client
from pyteems._sgx.ladder import built_classes

RELEASED = os.environ.get("TEEMS_RELEASED")
FLEET = ["--backend", "sgx-sim", "--clients", 6, "--servers", 2, "--backlog", 4, "--epoch-ms", 50]
FIND_IMAGE = "from pyteems._sgx.ladder import BUILT; print(BUILT / 'sgx-sim-image.so')"

pytestmark = pytest.mark.skipif(
    not (RELEASED and built_classes("sgx-sim")), reason="needs TEEMS_RELEASED and the SGX SDK"
)


async def meet_and_part(tmp_path):
    manifest = tmp_path / "fleet/manifest.toml"
    with (
        await Client.create(tmp_path / "alice", manifest, insecure_no_attestation=True) as alice,
        await Client.create(tmp_path / "bob", manifest, insecure_no_attestation=True) as bob,
    ):
        alice.add("bob", bob.address)
        bob.add("alice", alice.address)
        alice.send("bob", "read")
        await until(lambda: all_delivered(alice), alice, bob)
        await commit(alice, "waiting")


async def write_again(tmp_path, text):
    with Client(tmp_path / "alice") as alice, Client(tmp_path / "bob") as bob:
        await commit(alice, text)
        await alice.sync(10)  # Long enough for a fold.
        await until(lambda: all_delivered(alice), alice, bob)
        return [letter.text for letter in bob.inbox()]


def test_a_released_folder_adopts_its_enclave_and_goes_on(tmp_path):
    fleet, python = tmp_path / "fleet", Path(RELEASED).with_name("python")
    image = subprocess.check_output([python, "-c", FIND_IMAGE], cwd=tmp_path, text=True).strip()
    with serving([RELEASED], fleet, *FLEET):
        asyncio.run(meet_and_part(tmp_path))

    refused = subprocess.run([*CURRENT, "serve", "--dir", fleet], capture_output=True, text=True)
    assert refused.returncode != 0
    assert "unharmed" in refused.stderr
    assert "--enclave" in refused.stderr

    with serving(CURRENT, fleet, "--enclave", image):
        assert asyncio.run(write_again(tmp_path, "adopted")) == ["read", "waiting", "adopted"]
    with serving(CURRENT, fleet):
        assert asyncio.run(write_again(tmp_path, "kept"))[3:] == ["kept"]
