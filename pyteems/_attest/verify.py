"""Checks every server's quote, offline, from what the manifest holds."""

import json
import operator
import re
import struct
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import dcap_qvl

from pyteems._errors import InputError, TeemsError
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._sgx.evidence import QuoteEvidence
from pyteems._sgx.image import DEBUG_FLAG, read_image
from pyteems._sgx.ladder import built_classes

# As core/platform/sgx/trusted/platform.cpp has it: the label, the key's past, and the key.
_REPORT_DATA = struct.Struct("16s 16s 32s")
_KEY_LABEL = b"TEEMS static key"
# Statuses of a fully patched platform, which a user may accept beside UpToDate.
TOLERABLE_TCB = ("SWHardeningNeeded", "ConfigurationNeeded", "ConfigurationAndSWHardeningNeeded")
_GOOD = "UpToDate"
_UPDATE = "The operator must update the BIOS and Intel's packages, and then create a new fleet"
_START_ANEW = "The key may have been read then, so the operator must create a new fleet"
_RENEW = "The operator must run `teems fleet renew` and publish the manifest again"


class AttestationError(TeemsError):
    """A server could not be shown to be a genuine enclave."""


@dataclass(frozen=True)
class Attested:
    """What one server's quote proves. The status is the worst that its key has lived under."""

    measurement: str
    tcb_status: str
    advisories: tuple[str, ...]


@dataclass(frozen=True)
class _TcbLevel:
    status: str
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
            found = _verify_quote(server, root_ca, accept_tcb)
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


def _verify_quote(
    server: ServerEntry, root_ca: bytes | None, accept_tcb: Collection[str]
) -> Attested:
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
    label, past, key = _REPORT_DATA.unpack(quote.report.report_data)
    if (label, key) != (_KEY_LABEL, server.key):
        raise InputError("its quote vouches for another key than the manifest's")
    # The verifier reports a poor status, and leaves the refusal to its caller.
    levels = [_TcbLevel(verdict.status, tuple(verdict.advisory_ids))]
    _check_tcb(levels[0], accept_tcb, "its platform has", _UPDATE)
    if any(past):
        oldest = bytes(a ^ b for a, b in zip(past, quote.report.cpu_svn, strict=True))
        levels.append(_level_of(oldest, collateral.tcb_info))
        subject = f"its key was once sealed under older microcode (CPUSVN {oldest.hex()}), with"
        _check_tcb(levels[1], accept_tcb, subject, _START_ANEW)
    status = next((it.status for it in levels[::-1] if it.status != _GOOD), _GOOD)
    advisories = dict.fromkeys(name for level in levels for name in level.advisories)
    return Attested(quote.report.mr_enclave.hex(), status, tuple(advisories))


def _level_of(cpu_svn: bytes, tcb_info: str) -> _TcbLevel:
    """The first of Intel's signed levels, newest first, that a CPUSVN reaches in each component."""
    info = json.loads(tcb_info)
    # Only in type 0 are the components the CPUSVN's own bytes.
    for level in info["tcbLevels"] if info.get("tcbType") == 0 else []:
        least = [component["svn"] for component in level["tcb"].get("sgxtcbcomponents", [])]
        if len(least) == len(cpu_svn) and all(map(operator.ge, cpu_svn, least)):
            return _TcbLevel(level["tcbStatus"], tuple(level.get("advisoryIDs", ())))
    return _TcbLevel("Unknown", ())


def _check_tcb(level: _TcbLevel, accepted: Collection[str], subject: str, remedy: str) -> None:
    status = level.status
    if status == _GOOD or status in accepted:
        return
    if status in TOLERABLE_TCB:
        remedy = f"Read Intel's advisories, and pass --accept-tcb {status} if you accept them"
    advisories = ", ".join(level.advisories) or "no advisory"
    raise InputError(f"{subject} the TCB status {status} ({advisories}). {remedy}")


def _check_measurement(measurement: str, expected: set[str]) -> None:
    if measurement in expected:
        return
    cause = "is not an expected one" if expected else "cannot be checked: this build has no enclave"
    raise InputError(
        f"its measurement {measurement} {cause}. Pass --measurement with the value that "
        "`teems enclave info` prints on a build that you trust"
    )
