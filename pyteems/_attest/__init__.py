"""Whether a manifest's keys belong to genuine enclaves."""

from pyteems._attest.verify import TOLERABLE_TCB, AttestationError, Attested, verify_manifest

__all__ = ["TOLERABLE_TCB", "AttestationError", "Attested", "verify_manifest"]
