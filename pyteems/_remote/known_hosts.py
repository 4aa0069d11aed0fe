"""Decides whether a server's key is the one that the user has accepted."""

import base64
import shlex
import time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from paramiko import PKey

from pyteems._errors import InputError
from pyteems._remote.ssh_config import Target, openssh

_AUTHORITY, _REVOKED = "@cert-authority", "@revoked"
_CERTIFICATE = "-cert-v01@openssh.com"


class _Entry(NamedTuple):
    file: Path
    marker: str
    kind: str
    key: str  # In base64.


class KnownKeys:
    """The lines about one server. ssh-keygen finds them, since it knows hashes and wildcards."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._entries = []
        for file in filter(Path.exists, target.known_hosts_files):
            found = openssh("ssh-keygen", "-F", target.known_as, "-f", str(file)).stdout
            for line in found.splitlines():
                words = line.split() if line.startswith("@") else ["", *line.split()]
                if len(words) >= 4 and not line.startswith("#"):
                    self._entries.append(_Entry(file, words[0], words[2], words[3]))

    def preferred(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """Asks first for a key that can be checked: a server has one of each kind."""
        kinds = {entry.kind for entry in self._marked("")}

        def rank(algorithm: str) -> int:
            if algorithm.endswith(_CERTIFICATE):
                return 0 if self._marked(_AUTHORITY) else 3
            return 1 if ("ssh-rsa" if algorithm.startswith("rsa-") else algorithm) in kinds else 2

        return tuple(sorted(algorithms, key=rank))

    def check(self, key: PKey) -> None:
        name = self._target.name
        shown, signer = key.get_base64(), self._signer(key)
        for entry in self._marked(_REVOKED):
            if entry.key in (shown, signer):
                raise InputError(
                    f"the host key of {name} is revoked in {entry.file}; "
                    "ask its administrator for a new one"
                )
        if any(entry.key == shown for entry in self._marked("")):
            return
        if any(entry.key == signer for entry in self._marked(_AUTHORITY)):
            return
        accept = shlex.join(["ssh", "-o", "StrictHostKeyChecking=ask", self._target.destination])
        if earlier := self._marked(""):
            forget = ["ssh-keygen", "-R", self._target.known_as, "-f", str(earlier[0].file)]
            raise InputError(
                f"the host key of {name} has changed to {key.fingerprint}, which may be an attack; "
                f"if its administrator confirms that key, run `{shlex.join(forget)}` and `{accept}`"
            )
        raise InputError(
            f"the host key of {name} is unknown ({key.fingerprint}); "
            f"check that fingerprint, and accept it with `{accept}`"
        )

    def _marked(self, marker: str) -> list[_Entry]:
        return [entry for entry in self._entries if entry.marker == marker]

    def _signer(self, key: PKey) -> str | None:
        """The key that signed its certificate, if it has one that is valid for this host now."""
        if not key.public_blob:
            return None
        line = f"{key.public_blob.key_type} ".encode() + base64.b64encode(key.public_blob.key_blob)
        try:
            certificate = serialization.load_ssh_public_identity(line)
            if not isinstance(certificate, serialization.SSHCertificate):
                return None
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return None
        host = (self._target.option("hostkeyalias") or self._target.hostname).encode()
        if (
            certificate.type is serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and not certificate.critical_options
            and any(fnmatchcase(host, principal) for principal in certificate.valid_principals)
        ):
            form = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
            return certificate.signature_key().public_bytes(*form).split()[1].decode()
        return None
