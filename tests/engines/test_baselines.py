"""The relay hides nothing, so it is marked and kept from real users."""

import json
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

import pyteems
from pyteems import Params, TeemsError, _engines
from pyteems._backend import check_engine
from pyteems._cli import main
from pyteems._formats.manifest import Manifest, ServerEntry

RELAY = "insecure-relay"


def teems(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_only_the_relay_is_listed_as_insecure():
    listed = json.loads(teems("engine list --json").stdout)
    assert {"direct", "waksman", "columnsort"} <= {e["name"] for e in listed if e["oblivious"]}
    assert [engine["name"] for engine in listed if not engine["oblivious"]] == [RELAY]


def test_the_relays_results_are_marked():
    assert "INSECURE" in teems(f"run --engine {RELAY} --clients 8 --servers 2 --epochs 1").stdout
    pyteems.sweep(engine=["columnsort", RELAY], clients=8, servers=2, epochs=1, out="out")
    for table in (pyteems.load("out"), pyteems.load("out", records=True)):
        marks = set(zip(table["engine"], table["oblivious"], strict=True))
        assert marks == {("columnsort", True), (RELAY, False)}


def test_the_service_and_its_clients_refuse_the_relay():
    params = Params(8, 1, backlog=4, engine=RELAY)
    manifest = Manifest(params, (ServerEntry("127.0.0.1", 1, b"\1" * 32),))
    Path("manifest.toml").write_text(manifest.dumps())
    for line in (
        f"serve --dir fleet --engine {RELAY}",
        "user create --home alice --manifest manifest.toml --insecure-no-attestation",
    ):
        refused = teems(line)
        assert refused.exit_code != 0
        assert "hides nothing, so it is for experiments only" in refused.stderr
    assert not Path("fleet").exists()


def test_the_relay_does_not_run_on_hardware():
    with pytest.raises(TeemsError, match="does not run on SGX hardware"):
        check_engine(RELAY, "sgx")


def test_the_comparison_in_the_docs_has_every_engine():
    sweep = tomllib.loads((Path(__file__).parents[2] / "experiments/engines.toml").read_text())
    assert set(sweep["engine"]) == {each.name for each in _engines.engines() if not each.sha256}
