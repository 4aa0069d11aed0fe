"""Decides whether a server's key is the one that the user has accepted."""

import base64
import os
import shlex
import tempfile
import time
from collections.abc import Iterator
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


def _entries_about(name: str, target: Target) -> Iterator[_Entry]:
    """ssh-keygen finds them, since it knows hashes and wildcards."""
    for file in filter(os.path.exists, target.known_hosts_files):
        for line in openssh("ssh-keygen", "-F", name, "-f", str(file)).stdout.splitlines():
            words = line.split() if line.startswith("@") else ["", *line.split()]
            if len(words) >= 4 and not line.startswith("#"):
                yield _Entry(file, words[0], words[2], words[3])


def _public_line(key: PKey) -> str:
    """With its certificate, if it has one."""
    if certificate := key.public_blob:
        return f"{certificate.key_type} {base64.b64encode(certificate.key_blob).decode()}"
    return f"{key.get_name()} {key.get_base64()}"


def _lists(file: Path, key: PKey, signer: str | None) -> bool:
    """Whether a RevokedHostKeys file, which is a KRL or a list of keys, has this one."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the RevokedHostKeys {file}: {error.strerror}") from None
    if not content.startswith(b"SSHKRL"):
        return not {key.get_base64(), signer}.isdisjoint(content.decode(errors="replace").split())
    with tempfile.NamedTemporaryFile("w") as shown:
        print(_public_line(key), file=shown, flush=True)
        return openssh("ssh-keygen", "-Q", "-f", str(file), shown.name).returncode != 0


class KnownKeys:
    """The lines about one server."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._entries = list(_entries_about(target.known_as, target))
        self._earlier = self._marked("")
        # As for ssh, a key that is new on this port may be known without the port. Another key
        # there is another server's, and no change.
        with_port = target.known_as not in (target.hostname, target.option("hostkeyalias"))
        if with_port and not self._earlier:
            self._entries += _entries_about(target.hostname, target)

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
        revoking = [entry.file for entry in self._marked(_REVOKED) if entry.key in (shown, signer)]
        revoking += [
            file for file in self._target.files("revokedhostkeys") if _lists(file, key, signer)
        ]
        if revoking:
            raise InputError(
                f"the host key of {name} is revoked in {revoking[0]}; "
                "ask its administrator for a new one"
            )
        if any(entry.key == shown for entry in self._marked("")):
            return
        if any(entry.key == signer for entry in self._marked(_AUTHORITY)):
            return
        accept = self._target.command("ssh", "-o", "StrictHostKeyChecking=ask")
        if earlier := self._earlier:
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
        try:
            certificate = serialization.load_ssh_public_identity(_public_line(key).encode())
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
