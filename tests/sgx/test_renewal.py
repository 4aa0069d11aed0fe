import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlsplit

import pytest
from click.testing import CliRunner
from quote_factory import MEASUREMENT, Authority, fleet_of

from pyteems._attest import AttestationError, verify_manifest
from pyteems._cli import main
from pyteems._formats.manifest import Evidence, Manifest

CA = Authority()


def pccs_pages(collateral):
    def signed(name, field):
        signature = collateral[f"{name}_signature"]
        return f'{{"{field}":{collateral[name]},"signature":"{signature}"}}'.encode()

    return {
        "pckcrl": bytes.fromhex(collateral["pck_crl"]),
        "rootcacrl": collateral["root_ca_crl"].encode(),
        "tcb": signed("tcb_info", "tcbInfo"),
        "qe/identity": signed("qe_identity", "enclaveIdentity"),
    }


@pytest.fixture
def pccs(monkeypatch):
    """A caching service on loopback, with the pages that it serves."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    collateral = CA.collateral()
    pages = pccs_pages(collateral)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(urlsplit(self.path).path.removeprefix("/sgx/certification/v4/"))
            self.send_response(200 if page else 404)
            for header, name in (
                ("SGX-PCK-CRL", "pck_crl"),
                ("TCB-Info", "tcb_info"),
                ("SGX-Enclave-Identity", "qe_identity"),
            ):
                self.send_header(
                    f"{header}-Issuer-Chain", quote(collateral[f"{name}_issuer_chain"])
                )
            self.end_headers()
            self.wfile.write(page or b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", pages
        server.shutdown()


@pytest.fixture
def stale(tmp_path):
    path = tmp_path / "manifest.toml"
    path.write_text(fleet_of(CA.server(0, days_left=-1), CA.server(1, days_left=-1)).dumps())
    return path


def renew(path, url):
    return CliRunner().invoke(main, ["fleet", "renew", str(path), "--pccs", url])


def check(path):
    return verify_manifest(Manifest.load(path), measurements=[MEASUREMENT], root_ca=CA.root_ca)


def test_renewing_makes_an_expired_manifest_verify_under_the_same_hash(pccs, stale):
    digest = Manifest.load(stale).digest
    with pytest.raises(AttestationError, match="expired"):
        check(stale)
    assert renew(stale, pccs[0]).exit_code == 0
    assert len(check(stale)) == 2
    assert Manifest.load(stale).digest == digest
    assert list(stale.parent.iterdir()) == [stale]


def test_a_failing_service_leaves_the_file_as_it_was(pccs, stale):
    url, pages = pccs
    del pages["tcb"]
    before = stale.read_bytes()
    result = renew(stale, url)
    assert (result.exit_code, stale.read_bytes()) == (1, before)
    assert f"no collateral for server 0 from {url}" in result.stderr


def test_bad_input_is_refused_before_any_request(pccs, stale):
    url, pages = pccs
    pages.clear()
    assert "starts with https://" in renew(stale, url.removeprefix("http://")).stderr
    stale.write_text(fleet_of(CA.server(0), replace(CA.server(1), evidence=Evidence())).dumps())
    assert "server 1 has no quote to renew" in renew(stale, url).stderr
