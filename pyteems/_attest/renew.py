"""Fetches the collateral that lets clients verify a manifest's quotes offline."""

import asyncio
import dataclasses
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import dcap_qvl

from pyteems._errors import InputError, TeemsError
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._sgx.evidence import QuoteEvidence


def renew_file(path: Path, pccs_url: str | None = None) -> Manifest:
    """Rewrites a manifest with fresh collateral, from Intel's service unless given a cache of it.

    The file changes only if every server's has arrived. The fleet's hash stays as it was.
    """
    if pccs_url is not None and urlsplit(pccs_url).scheme not in ("http", "https"):
        raise InputError(f"a PCCS address starts with https:// or http://, unlike {pccs_url!r}")
    manifest = Manifest.load(path)
    quotes = [_quote_of(number, server) for number, server in enumerate(manifest.servers)]
    renewed = asyncio.run(_fetch(quotes, pccs_url or dcap_qvl.INTEL_PCS_URL))
    servers = tuple(
        dataclasses.replace(server, evidence=evidence.pack())
        for server, evidence in zip(manifest.servers, renewed, strict=True)
    )
    manifest = dataclasses.replace(manifest, servers=servers)
    _replace(path.resolve(), manifest.dumps())
    return manifest


def _quote_of(number: int, server: ServerEntry) -> bytes:
    try:
        return QuoteEvidence.unpack(server.evidence).quote
    except InputError as error:
        raise InputError(f"server {number} has no quote to renew: {error}") from None


async def _fetch(quotes: list[bytes], url: str) -> list[QuoteEvidence]:
    renewed = []
    for number, quote in enumerate(quotes):
        try:
            collateral = await dcap_qvl.get_collateral(url, quote)
        except ValueError as error:
            raise TeemsError(f"no collateral for server {number} from {url}: {error}") from None
        renewed.append(QuoteEvidence(quote, collateral.to_json().encode()))
    return renewed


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
