"""Checks every server's quote, offline, from what the manifest holds."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import dcap_qvl

from pyteems._errors import InputError, TeemsError
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._sgx.evidence import QuoteEvidence
from pyteems._sgx.image import DEBUG_FLAG, read_image
from pyteems._sgx.ladder import built_classes

# A report's data is this and then the static key, as core/platform/sgx/trusted/platform.cpp has it.
KEY_LABEL = b"TEEMS static key".ljust(32, b"\0")
# Statuses of a fully patched platform, which a user may accept beside UpToDate.
TOLERABLE_TCB = ("SWHardeningNeeded", "ConfigurationNeeded", "ConfigurationAndSWHardeningNeeded")
_RENEW = "The operator must run `teems fleet renew` and publish the manifest again"


class AttestationError(TeemsError):
    """A server could not be shown to be a genuine enclave."""


@dataclass(frozen=True)
class Attested:
    """What one server's quote proves."""

    measurement: str
    tcb_status: str
    advisories: tuple[str, ...]


def verify_manifest(
    manifest: Manifest,
    insecure: bool = False,
    measurements: Iterable[str] = (),
    *,
    accept_tcb: Collection[str] = (),
    root_ca: bytes | None = None,
) -> list[Attested]:
    """Raises unless every server passes. With `insecure`, checks and returns nothing.

    `measurements` default to those of this build's hardware enclaves, and `root_ca`, a DER
    certificate, to Intel's.
    """
    expected = {_parse_measurement(text) for text in measurements}
    if odd := sorted(set(accept_tcb) - set(TOLERABLE_TCB)):
        raise InputError(f"only {', '.join(TOLERABLE_TCB)} can be accepted, not {odd[0]!r}")
    if insecure:
        return []
    expected = expected or _own_measurements()
    attested = []
    for number, server in enumerate(manifest.servers):
        try:
            found = _verify_quote(server, root_ca)
            _check_tcb(found, accept_tcb)
            _check_measurement(found.measurement, expected)
        except InputError as error:
            raise AttestationError(
                f"server {number} ({server.host}) is not attested: {error}. For a trial "
                "without privacy, pass --insecure-no-attestation"
            ) from None
        attested.append(found)
    return attested


def _parse_measurement(text: str) -> str:
    measurement = text.strip().lower().removeprefix("0x")
    if not re.fullmatch("[0-9a-f]{64}", measurement):
        raise InputError(f"a measurement has 64 hexadecimal digits, unlike {text!r}")
    return measurement


def _own_measurements() -> set[str]:
    return {read_image("sgx", size).measurement for size in built_classes("sgx")}


def _verify_quote(server: ServerEntry, root_ca: bytes | None) -> Attested:
    evidence = QuoteEvidence.unpack(server.evidence)
    if not evidence.collateral:
        raise InputError(f"its quote has no collateral yet. {_RENEW}")
    try:
        quote = dcap_qvl.parse_quote(evidence.quote)
        collateral = dcap_qvl.QuoteCollateralV3.from_json(evidence.collateral.decode())
    except ValueError as error:
        raise InputError(f"its evidence is malformed ({error})") from None
    if not quote.is_sgx():
        raise InputError("its quote is not an SGX enclave's")
    if quote.report.attributes[0] & DEBUG_FLAG:
        raise InputError("it is a debug enclave, whose memory the machine's owner can read")
    now = int(time.time())
    try:
        if root_ca is None:
            verdict = dcap_qvl.verify(evidence.quote, collateral, now)
        else:
            verdict = dcap_qvl.verify_with_root_ca(evidence.quote, collateral, root_ca, now)
    except ValueError as error:
        cause = " ".join(str(error).removeprefix("Verification failed:").split())
        if "expired" in cause.lower():
            raise InputError(f"its collateral has expired ({cause}). {_RENEW}") from None
        raise InputError(f"its quote does not verify ({cause})") from None
    if quote.report.report_data != KEY_LABEL + server.key:
        raise InputError("its quote vouches for another key than the manifest's")
    return Attested(quote.report.mr_enclave.hex(), verdict.status, tuple(verdict.advisory_ids))


def _check_tcb(found: Attested, accepted: Collection[str]) -> None:
    """The verifier reports a poor status, and leaves the refusal to its caller."""
    status = found.tcb_status
    if status == "UpToDate" or status in accepted:
        return
    remedy = (
        f"Read Intel's advisories, and pass --accept-tcb {status} if you accept them"
        if status in TOLERABLE_TCB
        else "The operator must update the BIOS and Intel's packages"
    )
    advisories = ", ".join(found.advisories) or "no advisory"
    raise InputError(f"its platform has the TCB status {status} ({advisories}). {remedy}")


def _check_measurement(measurement: str, expected: set[str]) -> None:
    if measurement in expected:
        return
    cause = "is not an expected one" if expected else "cannot be checked: this build has no enclave"
    raise InputError(
        f"its measurement {measurement} {cause}. Pass --measurement with the value that "
        "`teems enclave info` prints on a build that you trust"
    )
