"""The stored form of a hardware server's evidence."""

import struct
from dataclasses import dataclass
from typing import Self

from pyteems._errors import InputError
from pyteems._formats.manifest import Evidence

VERSION = 1
_HEADER = struct.Struct("<II")  # The version and the quote's length.
_QUOTE_HEADER_BYTES = 48  # Before the report's body.
_MEASUREMENT = slice(64, 96)


def claimed_measurement(evidence: Evidence) -> str:
    """What a quote or a simulated report says, unverified."""
    body = evidence.data
    if evidence.backend != "sgx-sim":
        body = QuoteEvidence.unpack(evidence).quote[_QUOTE_HEADER_BYTES:]
    if len(body) < _MEASUREMENT.stop:
        raise InputError("its report is cut short")
    return body[_MEASUREMENT].hex()


@dataclass(frozen=True)
class QuoteEvidence:
    """A quote, and Intel's signed certificates, revocation lists and TCB levels as JSON."""

    quote: bytes
    collateral: bytes = b""

    def pack(self) -> Evidence:
        header = _HEADER.pack(VERSION, len(self.quote))
        return Evidence("sgx", header + self.quote + self.collateral)

    @classmethod
    def unpack(cls, evidence: Evidence) -> Self:
        if evidence.backend != "sgx":
            raise InputError(
                f"it runs on the {evidence.backend} backend, which hides nothing from the "
                "machine's owner"
            )
        if len(evidence.data) < _HEADER.size:
            raise InputError("it has no quote")
        version, size = _HEADER.unpack_from(evidence.data)
        if version != VERSION:
            raise InputError(
                f"its evidence has version {version}, and this pyteems reads {VERSION}"
            )
        rest = evidence.data[_HEADER.size :]
        if size > len(rest):
            raise InputError("its quote is cut short")
        return cls(rest[:size], rest[size:])
