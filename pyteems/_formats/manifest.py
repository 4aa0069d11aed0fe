"""The manifest: a fleet's parameters, and each server's address, key and evidence."""

import base64
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pyteems import _engines
from pyteems._errors import InputError
from pyteems._formats.params import Params, encode, params_from_table, params_to_table, whole_number
from pyteems._formats.text import read_text
from pyteems._formats.toml import parse_toml

VERSION = 1
SEALED_BYTES = 36  # Of an invitation in a succession.
_KEY_BYTES = 32
_T = TypeVar("_T")


@dataclass(frozen=True)
class Evidence:
    """Why a server's key should be believed to be an enclave's. Natively there is no `data`."""

    backend: str = "native"
    data: bytes = b""


@dataclass(frozen=True)
class ServerEntry:
    """Where clients reach one server, and who must answer."""

    host: str
    port: int
    key: bytes
    evidence: Evidence = Evidence()


@dataclass(frozen=True)
class Succession:
    """How the members of earlier fleets get in; see member_keys.py."""

    fleets: tuple[bytes, ...]  # Their digests.
    sender: bytes
    invitations: bytes


def fleet_digest(params: Params, keys: bytes) -> bytes:
    return hashlib.sha256(b"TEEMS manifest" + encode(params) + keys).digest()


@dataclass(frozen=True)
class Manifest:
    """All that a client needs to know of a fleet."""

    params: Params
    servers: tuple[ServerEntry, ...]
    succession: Succession | None = None

    @property
    def keys(self) -> bytes:
        """What enclaves pin."""
        return b"".join(server.key for server in self.servers)

    @property
    def digest(self) -> bytes:
        """The fleet's name. It leaves out addresses and evidence, which can be renewed."""
        return fleet_digest(self.params, self.keys)

    def dumps(self) -> str:
        """The manifest as TOML."""
        import tomli_w  # Hosts of servers use this module too, and have no third-party library.

        servers = [
            {
                "host": server.host,
                "port": server.port,
                "key": server.key.hex(),
                "backend": server.evidence.backend,
                "evidence": base64.b64encode(server.evidence.data).decode(),
            }
            for server in self.servers
        ]
        document = {"version": VERSION, "params": params_to_table(self.params), "servers": servers}
        if self.succession:
            document["succeeds"] = {
                "fleets": [digest.hex() for digest in self.succession.fleets],
                "sender": self.succession.sender.hex(),
                "invitations": base64.b64encode(self.succession.invitations).decode(),
            }
        return tomli_w.dumps(document)

    @classmethod
    def loads(cls, text: str, source: str = "the manifest") -> Self:
        """Reads TOML. An error names `source` and the place."""
        try:
            document = _lower_keys(parse_toml(text))
            version = _field(document, "version", int)
            if version != VERSION:
                raise InputError(f"it has version {version}, and this pyteems reads {VERSION}")
            params = _read_params(_field(document, "params", dict))
            tables = _field(document, "servers", list)
            if len(tables) != params.servers:
                raise InputError(f"it lists {len(tables)} servers, not {params.servers}")
            servers = tuple(_read_server(i, table) for i, table in enumerate(tables))
            if "succeeds" not in document:
                return cls(params, servers)
            return cls(params, servers, _read_succession(_field(document, "succeeds", dict)))
        except ValueError as error:
            raise InputError(f"{source} is not a usable manifest: {error}") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file."""
        return cls.loads(read_text(Path(path)), str(path))


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


def _field(table: dict[str, Any], name: str, kind: type[_T]) -> _T:
    if name not in table:
        raise InputError(f"{name} is missing")
    value = table[name]
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}")
    return value


def _read_params(table: dict[str, Any]) -> Params:
    table = _lower_keys(table)
    if "engine" in table:
        table["engine"] = _engines.for_service(_field(table, "engine", str))
    return params_from_table(table)


def _read_succession(table: dict[str, Any]) -> Succession:
    try:
        table = _lower_keys(table)
        fleets = tuple(bytes.fromhex(str(each)) for each in _field(table, "fleets", list))
        sender = bytes.fromhex(_field(table, "sender", str))
        invitations = base64.b64decode(_field(table, "invitations", str), validate=True)
        if len(invitations) % SEALED_BYTES or {len(it) for it in (*fleets, sender)} != {_KEY_BYTES}:
            raise InputError("a value has been cut short")
        return Succession(fleets, sender, invitations)
    except ValueError as error:
        raise InputError(f"succeeds: {error}") from None


def _read_server(number: int, table: object) -> ServerEntry:
    try:
        if not isinstance(table, dict):
            raise InputError("it must be a [[servers]] table")
        table = _lower_keys(table)
        host = _field(table, "host", str)
        if not host or not host.isprintable():
            raise InputError(f"host must be a name or an address, not {host!r}")
        key = bytes.fromhex(_field(table, "key", str))
        if len(key) != _KEY_BYTES:
            raise InputError(f"key must have {2 * _KEY_BYTES} hexadecimal digits")
        data = base64.b64decode(_field(table, "evidence", str), validate=True)
        port = whole_number("port", _field(table, "port", int), 1, 65535)
        return ServerEntry(host, port, key, Evidence(_field(table, "backend", str).lower(), data))
    except ValueError as error:
        raise InputError(f"server {number}: {error}") from None
