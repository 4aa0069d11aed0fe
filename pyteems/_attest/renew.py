"""Fetches the collateral that lets clients verify a manifest's quotes offline."""

import asyncio
import dataclasses
import json
import shutil
import tempfile
import time
from datetime import datetime
from pathlib import Path

import dcap_qvl

from pyteems._attest.relay import Relay, relay_to, tls_context
from pyteems._errors import InputError, TeemsError
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._sgx.evidence import QuoteEvidence


def renew_file(
    path: Path,
    pccs_url: str | None = None,
    *,
    pccs_certificate: Path | None = None,
    insecure_tls: bool = False,
) -> Manifest:
    """Rewrites a manifest with fresh collateral, from Intel's service unless given a cache of it.

    The file changes only if every server's has arrived. The fleet's hash stays as it was.
    """
    _check_source(pccs_url, pccs_certificate is not None, insecure_tls)
    context = tls_context(pccs_certificate, insecure_tls)
    manifest = Manifest.load(path)
    quotes = [_quote_of(number, server) for number, server in enumerate(manifest.servers)]
    # dcap-qvl knows by its address that Intel's own service keeps one list elsewhere.
    if pccs_url is None or pccs_url.startswith(dcap_qvl.INTEL_PCS_URL):
        renewed = asyncio.run(_fetch(quotes, None))
    else:
        with relay_to(pccs_url, context) as relay:
            renewed = asyncio.run(_fetch(quotes, relay))
    servers = tuple(
        dataclasses.replace(server, evidence=evidence.pack())
        for server, evidence in zip(manifest.servers, renewed, strict=True)
    )
    manifest = dataclasses.replace(manifest, servers=servers)
    _replace(path.resolve(), manifest.dumps())
    return manifest


def _check_source(pccs_url: str | None, has_certificate: bool, insecure_tls: bool) -> None:
    if has_certificate and insecure_tls:
        raise InputError("give either --pccs-cert or --insecure-pccs-tls")
    address = (pccs_url or "").lower()
    if pccs_url is not None and not address.startswith(("http://", "https://")):
        raise InputError(f"a PCCS address starts with https:// or http://, unlike {pccs_url!r}")
    if (has_certificate or insecure_tls) and not address.startswith("https://"):
        raise InputError("--pccs-cert and --insecure-pccs-tls need --pccs with an https:// address")


def _quote_of(number: int, server: ServerEntry) -> bytes:
    try:
        return QuoteEvidence.unpack(server.evidence).quote
    except InputError as error:
        raise InputError(f"server {number} has no quote to renew: {error}") from None


async def _fetch(quotes: list[bytes], relay: Relay | None) -> list[QuoteEvidence]:
    asked, source = (relay.url, relay.pccs_url) if relay else (dcap_qvl.INTEL_PCS_URL,) * 2
    renewed = []
    for number, quote in enumerate(quotes):
        try:
            collateral = await dcap_qvl.get_collateral(asked, quote)
            _check_fresh(collateral.tcb_info, collateral.qe_identity)
        except ValueError as error:
            cause = (relay and relay.fault) or str(error).replace(asked, source)
            raise TeemsError(f"no collateral for server {number} from {source}: {cause}") from None
        renewed.append(QuoteEvidence(quote, collateral.to_json().encode()))
    return renewed


def _check_fresh(*documents: str) -> None:
    """A PCCS that cannot reach Intel goes on serving what it has."""
    for document in documents:
        match json.loads(document):
            case {"nextUpdate": str(end)}:
                if datetime.fromisoformat(end).timestamp() < time.time():
                    raise ValueError(f"what it has expired at {end}. Refresh the PCCS's cache")


def _replace(path: Path, text: str) -> None:
    """In one step, as a web server may be reading the file."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(text, encoding="utf-8")
            shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise TeemsError(f"cannot write {path}: {error.strerror}") from None
