import os
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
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


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@contextmanager
def serving(collateral, certificate=None):
    """A caching service on loopback, with the pages that it serves."""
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
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}", pages
        finally:
            server.shutdown()


@pytest.fixture
def pccs():
    with serving(CA.collateral()) as served:
        yield served


def self_signed(path):
    """As a PCCS's installer makes it: with no extensions, and so for no host."""
    key = path.with_suffix(".key")
    command = ["openssl", "req", "-new", "-nodes", "-subj", "/O=PCCS", "-keyout", key]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    request = subprocess.run(command, check=True, capture_output=True).stdout
    command = ["openssl", "x509", "-req", "-signkey", key, "-out", path]
    subprocess.run(command, input=request, check=True, capture_output=True)
    return path


@pytest.fixture
def tls_pccs(tmp_path):
    certificate = self_signed(tmp_path / "file.crt")
    with serving(CA.collateral(), certificate) as (url, _):
        yield url, certificate


@pytest.fixture
def stale(tmp_path):
    path = tmp_path / "manifest.toml"
    path.write_text(fleet_of(CA.server(0, days_left=-1), CA.server(1, days_left=-1)).dumps())
    return path


def renew(path, url, *more):
    return CliRunner().invoke(main, ["fleet", "renew", str(path), "--pccs", url, *map(str, more)])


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


def test_a_self_signed_pccs_is_refused_with_both_remedies(tls_pccs, stale):
    result = renew(stale, tls_pccs[0])
    assert result.exit_code == 1
    for word in ("TLS", "self-signed", "--pccs-cert", "--insecure-pccs-tls", tls_pccs[0]):
        assert word in result.stderr


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        ssl.PEM_cert_to_DER_cert,
        lambda text: f"# Zürich\n{text}".replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["pem", "der", "notepad"],
)
def test_a_self_signed_pccs_is_trusted_by_its_certificate(tls_pccs, stale, save):
    url, certificate = tls_pccs
    certificate.write_bytes(save(certificate.read_text()))
    # The address as /etc/sgx_default_qcnl.conf has it.
    assert renew(stale, f"{url}/sgx/certification/v4/", "--pccs-cert", certificate).exit_code == 0
    assert len(check(stale)) == 2


def test_another_certificate_does_not_do_but_the_insecure_flag_does(tls_pccs, stale, tmp_path):
    url, other = tls_pccs[0], self_signed(tmp_path / "other.crt")
    assert "not trusted" in renew(stale, url, "--pccs-cert", other).stderr
    assert "no certificate" in renew(stale, url, "--pccs-cert", other.with_suffix(".key")).stderr
    assert "either" in renew(stale, url, "--pccs-cert", other, "--insecure-pccs-tls").stderr
    assert renew(stale, url, "--insecure-pccs-tls").exit_code == 0
    assert len(check(stale)) == 2


def test_the_wrong_scheme_or_a_stopped_pccs_is_named(pccs, tls_pccs, stale):
    assert "start with http://" in renew(stale, pccs[0].replace("http", "https")).stderr
    assert "needs https://" in renew(stale, tls_pccs[0].replace("https", "http")).stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "refused" in renew(stale, f"https://127.0.0.1:{closed.getsockname()[1]}").stderr


def test_a_users_proxy_does_not_get_the_relays_requests(pccs, stale, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "localhost")
        assert renew(stale, pccs[0].replace("127.0.0.1", "localhost")).exit_code == 0
    assert "NO_PROXY" not in os.environ


def test_a_cache_that_has_expired_does_not_count_as_renewed(stale):
    before = stale.read_bytes()
    with serving(CA.collateral(days_left=-2)) as (url, _):
        result = renew(stale, url)
    assert (result.exit_code, stale.read_bytes()) == (1, before)
    assert "Refresh the PCCS" in result.stderr
