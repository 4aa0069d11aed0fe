"""Carries dcap-qvl's requests to a PCCS, since that library has no settings for TLS.

A PCCS is installed with a self-signed certificate that names no host, which dcap-qvl cannot accept
from any trust store. Intel signs the collateral itself, so TLS adds only privacy and freshness.
"""

import os
import ssl
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError, URLError

from pyteems._errors import InputError
from pyteems._files import read_bounded

_MOST_BYTES = 1 << 20
_ANSWER_SECONDS = 60  # A PCCS may first have to ask Intel.
_API_PATH = "/sgx/certification/v4"
_TLS_REMEDY = (
    "A PCCS's certificate is self-signed by default: pass its file as --pccs-cert, or pass"
    " --insecure-pccs-tls, as Intel signs the collateral itself"
)


def tls_context(certificate: Path | None, insecure: bool) -> ssl.SSLContext:
    """Trusts the system's authorities, or one certificate whatever host it names, or anyone."""
    if certificate is None and not insecure:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    if certificate is None:
        context.verify_mode = ssl.CERT_NONE
        return context
    data = read_bounded(certificate, _MOST_BYTES)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        is_pem = b"-----BEGIN" in data
        context.load_verify_locations(cadata=data.decode("ascii", "ignore") if is_pem else data)
    except (ssl.SSLError, ValueError):
        raise InputError(f"{certificate} holds no certificate, in PEM or DER") from None
    return context


class Relay(HTTPServer):
    """`fault` says why the PCCS gave no answer, once that has happened."""

    def __init__(self, pccs_url: str, context: ssl.SSLContext) -> None:
        super().__init__(("127.0.0.1", 0), _Forward)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pccs_url = pccs_url.rstrip("/").removesuffix(_API_PATH)
        self.context = context
        self.fault: str | None = None


class _Forward(BaseHTTPRequestHandler):
    server: Relay

    def do_GET(self) -> None:
        relay = self.server
        try:
            with urllib.request.urlopen(
                relay.pccs_url + self.path, timeout=_ANSWER_SECONDS, context=relay.context
            ) as answer:
                body = answer.read(_MOST_BYTES)
        except HTTPError as error:
            self.send_error(error.code)
        except (OSError, HTTPException, ValueError) as error:
            relay.fault = _explain(error.reason if isinstance(error, URLError) else error)
            self.send_error(502)
        else:
            self.send_response(200)
            for name, value in answer.headers.items():
                if name.lower().startswith(("sgx-", "tcb-")):
                    self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def _explain(cause: object) -> str:
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its TLS certificate is not trusted ({cause.verify_message}). {_TLS_REMEDY}"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason}). If the PCCS has no TLS, start with http://"
    return f"{cause}. Check the address, whether it needs https://, and that the PCCS runs"


@contextmanager
def relay_to(pccs_url: str, context: ssl.SSLContext) -> Iterator[Relay]:
    # Or dcap-qvl would ask the user's proxy for the relay. It reads the upper case first.
    before = os.environ.get("NO_PROXY")
    os.environ["NO_PROXY"] = f"127.0.0.1,{before or os.environ.get('no_proxy', '')}"
    try:
        with Relay(pccs_url, context) as relay:
            threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
            yield relay
            relay.shutdown()
    finally:
        del os.environ["NO_PROXY"]
        if before is not None:
            os.environ["NO_PROXY"] = before
