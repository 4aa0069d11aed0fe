import json
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner
from quote_factory import DEBUG, MEASUREMENT, Authority, fleet_of

from pyteems import TeemsError
from pyteems._attest import AttestationError, Attested, verify, verify_manifest
from pyteems._cli import main
from pyteems._formats.manifest import Evidence, Manifest
from pyteems._sgx.evidence import QuoteEvidence

CA = Authority()


def check(server, measurements=(MEASUREMENT,), **options):
    """The server stands between two good ones, and travels as a file would."""
    manifest = Manifest.loads(fleet_of(CA.server(0), server, CA.server(2)).dumps())
    return verify_manifest(manifest, measurements=measurements, root_ca=CA.root_ca, **options)


def refusal(server, **options):
    with pytest.raises(AttestationError, match=r"^server 1 ") as caught:
        check(server, **options)
    return str(caught.value)


def with_evidence(server, **changes):
    evidence = replace(QuoteEvidence.unpack(server.evidence), **changes)
    return replace(server, evidence=evidence.pack())


def test_a_genuine_fleet_is_accepted():
    assert check(CA.server(1)) == [Attested(MEASUREMENT, "UpToDate", ())] * 3


@pytest.mark.parametrize(
    "offset",
    [8, 112, 176, 400, 440, 510, 700, 960],
    ids=["header", "measurement", "signer", "key", "signature", "qe-key", "qe-report", "qe-proof"],
)
def test_an_altered_quote_is_refused(offset):
    server = CA.server(1)
    quote = bytearray(QuoteEvidence.unpack(server.evidence).quote)
    quote[offset] ^= 1
    assert "does not verify" in refusal(with_evidence(server, quote=bytes(quote)))


def test_another_measurement_is_refused_until_it_is_named():
    other = CA.server(1, measurement="6b" * 32)
    assert f"measurement {'6b' * 32} is not an expected one" in refusal(other)
    assert check(other, [MEASUREMENT, f" 0x{'6B' * 32}\n"])[1].measurement == "6b" * 32


def test_a_debug_enclave_is_refused():
    assert "debug enclave" in refusal(CA.server(1, flags=DEBUG))


def test_a_swapped_key_is_refused():
    assert "another key" in refusal(replace(CA.server(1), key=CA.server(0).key))


@pytest.mark.parametrize("backend", ["native", "sgx-sim", "sgx2"])
def test_one_unattested_server_spoils_the_fleet(backend):
    server = CA.server(1)
    server = replace(server, evidence=replace(server.evidence, backend=backend))
    assert re.search(f"the {backend} backend.*--insecure-no-attestation", refusal(server))
    assert check(server, insecure=True) == []


def test_only_intels_root_is_trusted_by_default():
    with pytest.raises(AttestationError, match="does not verify"):
        verify_manifest(fleet_of(CA.server(0)), measurements=[MEASUREMENT])
    assert "does not verify" in refusal(Authority().server(1))


def test_a_revoked_platform_is_refused():
    assert "Revoked" in refusal(CA.server(1, revoked=True))


def test_missing_or_expired_collateral_names_the_command_that_renews_it():
    assert re.search("expired.*teems fleet renew", refusal(CA.server(1, days_left=-1)))
    assert "teems fleet renew" in refusal(with_evidence(CA.server(1), collateral=b""))


def test_a_status_cannot_be_improved_by_editing_the_collateral():
    server = CA.server(1, status="OutOfDate")
    edited = QuoteEvidence.unpack(server.evidence).collateral.replace(b"OutOfDate", b"UpToDate")
    assert "does not verify" in refusal(with_evidence(server, collateral=edited))


def test_a_patched_platform_with_advisories_needs_consent():
    server = CA.server(1, status="SWHardeningNeeded")
    assert re.search("TEST-SA-1.*--accept-tcb SWHardeningNeeded", refusal(server))
    assert "TCB status" in refusal(server, accept_tcb=["ConfigurationNeeded"])
    assert check(server, accept_tcb=["SWHardeningNeeded"])[1].advisories == ("TEST-SA-1",)


def test_an_unpatched_platform_cannot_be_accepted():
    server = CA.server(1, status="OutOfDate")
    assert "update the BIOS" in refusal(server)
    with pytest.raises(TeemsError, match="can be accepted, not 'OutOfDate'"):
        check(server, accept_tcb=["OutOfDate"])


@pytest.mark.parametrize("component", [0, 7, 15])
def test_a_key_that_lived_under_vulnerable_microcode_is_refused_after_the_patch(component):
    oldest = bytes(4 if at == component else 5 for at in range(16))
    server = CA.server(1, oldest=oldest, older=[(bytes([4]) * 16, "OutOfDate")])
    assert re.search(
        rf"once sealed .*{oldest.hex()}.* OutOfDate \(TEST-SA-2\).*create a new fleet",
        refusal(server, accept_tcb=verify.TOLERABLE_TCB),
    )


def test_a_past_below_every_level_is_refused():
    assert "status Unknown" in refusal(CA.server(1, oldest=bytes(16)))


def test_a_past_is_judged_like_the_present():
    oldest = bytes([4]) * 16
    assert check(CA.server(1, oldest=oldest, older=[(oldest, "UpToDate")]))[1].advisories == ()
    server = CA.server(1, oldest=oldest, older=[(oldest, "SWHardeningNeeded")])
    assert re.search("once sealed.*--accept-tcb SWHardeningNeeded", refusal(server))
    found = check(server, accept_tcb=["SWHardeningNeeded"])[1]
    assert found == Attested(MEASUREMENT, "SWHardeningNeeded", ("TEST-SA-2",))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no quote"),
        (b"\2\0\0\0\0\0\0\0", "version 2"),
        (b"\1\0\0\0\xff\xff\xff\xffshort", "cut short"),
        (b"\1\0\0\0\4\0\0\0junk{}", "malformed"),
    ],
)
def test_malformed_evidence_is_named(data, cause):
    assert cause in refusal(replace(CA.server(1), evidence=Evidence("sgx", data)))


def test_a_build_without_enclaves_says_what_to_pass(monkeypatch):
    monkeypatch.setattr(verify, "built_classes", lambda backend: ())
    with pytest.raises(AttestationError, match=r"no enclave\. Pass --measurement"):
        check(CA.server(1), measurements=())
    with pytest.raises(TeemsError, match="64 hexadecimal digits"):
        check(CA.server(1), measurements=["5a5a"])


def test_the_command_refuses_a_native_fleet_or_marks_it(tmp_path):
    path = tmp_path / "manifest.toml"
    path.write_text(fleet_of(replace(CA.server(0), evidence=Evidence())).dumps())
    refused = CliRunner().invoke(main, ["fleet", "verify", str(path)])
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "native backend" in refused.stderr
    marked = CliRunner().invoke(main, ["fleet", "verify", str(path), "--insecure-no-attestation"])
    assert (marked.exit_code, "NOT ATTESTED" in marked.stdout) == (0, True)


def test_the_command_reports_each_server(tmp_path, monkeypatch):
    monkeypatch.setitem(verify_manifest.__kwdefaults__, "root_ca", CA.root_ca)
    path = tmp_path / "manifest.toml"
    path.write_text(fleet_of(CA.server(0), CA.server(1, status="ConfigurationNeeded")).dumps())
    command = ["fleet", "verify", str(path), "--measurement", MEASUREMENT]
    command += ["--accept-tcb", "ConfigurationNeeded"]
    lines = CliRunner().invoke(main, command).stdout.splitlines()
    assert lines[1] == f"server 1: {MEASUREMENT} ConfigurationNeeded TEST-SA-1"
    assert lines[2].endswith("is attested.")
    assert json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)["attested"] is True
