"""Logs in with the keys that ssh would offer. It never asks for a password or passphrase."""

import base64
import copy
import hashlib
import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from paramiko import AgentKey, PKey, SSHException, Transport
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from pyteems._errors import InputError
from pyteems._remote.ssh_config import Target, openssh

_AGENT_SECONDS = 60  # An agent may ask its user to confirm.


class _WholeAgentKey(AgentKey):
    def asbytes(self) -> bytes:
        return self.blob  # Paramiko would strip a certificate down to its key.


class _Agent(AgentSSH):
    """Paramiko's own agent ignores IdentityAgent."""

    def keys_at(self, connection: socket.socket, path: Path | None) -> list[AgentKey]:
        if path is None:
            return []
        try:
            connection.settimeout(_AGENT_SECONDS)
            connection.connect(str(path))
            self._connect(connection)  # type: ignore[attr-defined]
        except (OSError, SSHException):
            return []  # As for ssh, a dead agent is no agent.
        return [_WholeAgentKey(self, key.blob) for key in self.get_keys()]


def log_in(transport: Transport, target: Target) -> None:
    locked: list[Path] = []
    with socket.socket(socket.AF_UNIX) as connection:
        for key in _keys(target, _Agent().keys_at(connection, target.agent_socket), locked):
            with suppress(SSHException):
                if transport.auth_publickey(target.user, key):
                    raise InputError(
                        f"{target.name} wants a password or code besides your key; "
                        "run teems on a machine from which a key is enough"
                    )
            if transport.is_authenticated():
                return
            if not transport.is_active():
                raise InputError(
                    f"{target.name} hung up on {target.user} before it accepted a key; "
                    "name the right one in your SSH config, with IdentityFile and IdentitiesOnly"
                )
    if locked:
        remedy = f"unlock your key with `{shlex.join(['ssh-add', str(locked[0])])}`"
    else:
        remedy = f"put one there with `{target.command('ssh-copy-id')}`"
    raise InputError(f"{target.name} accepted none of your keys for {target.user}; {remedy}")


def _keys(target: Target, of_agent: list[AgentKey], locked: list[Path]) -> Iterator[PKey]:
    """In ssh's order. Adds to `locked` the files that only an agent could use."""
    files = {file: _fingerprint_of(file) for file in target.files("identityfile")}
    named = [key for key in of_agent if _fingerprint(key) in files.values()]
    yield from named
    if target.option("identitiesonly") != "yes":
        yield from (key for key in of_agent if _fingerprint(key) not in files.values())
    held = set(map(_fingerprint, of_agent))
    for file, fingerprint in files.items():
        try:
            key = PKey.from_path(file)
        except OSError:
            continue
        except (TypeError, ValueError, SSHException, UnknownKeyType, UnsupportedAlgorithm):
            if fingerprint not in held:
                locked.append(file)
            continue
        key.public_blob = None
        for certificate in [*target.files("certificatefile"), Path(f"{file}-cert.pub")]:
            with suppress(OSError, ValueError):
                certified = copy.copy(key)
                certified.load_certificate(certificate.read_text())
                yield certified
        if fingerprint not in held:
            yield key


def _fingerprint(key: AgentKey) -> str:
    """As OpenSSH writes it. That of a certificate is its key's."""
    digest = hashlib.sha256(AgentKey.asbytes(key)).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def _fingerprint_of(file: Path) -> str | None:
    """ssh-keygen reads it from a locked key too, with or without its .pub file."""
    for each in filter(os.path.exists, (str(file), f"{file}.pub")):
        if words := openssh("ssh-keygen", "-l", "-f", each).stdout.split()[1:]:
            return words[0]
    return None
