"""What a service remembers about itself from one start to the next."""

import re
import secrets
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from pyteems import _engines
from pyteems._errors import InputError
from pyteems._formats.manifest import fleet_digest
from pyteems._formats.params import (
    BOARD_LIMITS,
    Params,
    has_board,
    params_from_table,
    params_to_table,
    plan_of,
    whole_number,
)

# A small community on one machine: 32 contacts each, and 16 messages from each while away.
DEFAULT_PARAMS = Params(
    clients=256,
    servers=2,
    msg_size=1024,
    token_out=2,
    token_in=16,
    token_cycle=2,
    id_out=1,
    id_in=2,
    backlog=16,
)
# 256 contacts and groups each with some follows to spare, and 1 MiB of posts beside a reserved
# cell for each contact.
BOARD_PARAMS = Params(
    clients=256,
    servers=2,
    msg_size=1024,
    token_out=0,
    token_in=0,
    id_out=0,
    id_in=0,
    backlog=1,
    post_out=2,
    post_in=2,
    post_keep=1536,
    follows=272,
)
_MAIL_SETTINGS = ("token_out", "token_in", "token_cycle", "id_out", "id_in", "backlog", "engine")
DEFAULT_EPOCH_MS = 1000
_EPOCH_MS_LIMITS = (10, 3_600_000)
_KEY = "[0-9a-f]{64}"
_LOCATIONS_KEY = "berths"  # Version 1 of the file calls them that.
_CHANGEABLE = ("address", "port", "epoch_ms", "invite_only", "metrics_address", "metrics_port")


@dataclass(frozen=True)
class Location:
    """Where one server last listened."""

    host: str
    address: str
    port: int
    key: str

    def __post_init__(self) -> None:
        _check_text(self, host=".+", address=".+", key=_KEY)
        whole_number("a server's port", self.port, 1, 65535)


@dataclass(frozen=True)
class Settings:
    params: Params
    door_key: str
    name: str  # Of the fleet's folder on other hosts.
    backend: str = "native"
    address: str = "127.0.0.1"  # For servers on this machine, as is the next.
    port: int = 0  # Server 0's, or 0 for any.
    epoch_ms: int = DEFAULT_EPOCH_MS
    invite_only: bool = False
    metrics_address: str = "127.0.0.1"
    metrics_port: int = 0  # Until one has been found.
    locations: tuple[Location, ...] = ()  # Empty until the first epoch is committed.

    def __post_init__(self) -> None:
        _engines.for_service(self.params.engine)
        plan_of(self.params)
        whole_number("backlog", self.params.backlog, 1, 64)
        whole_number("epoch_ms", self.epoch_ms, *_EPOCH_MS_LIMITS)
        whole_number("metrics_port", self.metrics_port, 0, 65535)
        whole_number("port", self.port, 0, 65536 - self.params.servers)
        _check_text(self, door_key=_KEY, name=r"\w+", backend=".+", address=".*")
        _check_text(self, metrics_address=".*")
        if not isinstance(self.invite_only, bool):
            raise InputError(f"invite_only must be true or false, not {self.invite_only!r}")
        if len(self.locations) not in (0, self.params.servers):
            raise InputError(f"it lists {len(self.locations)} of {self.params.servers} servers")
        if self.address in ("", "0.0.0.0", "::"):
            raise InputError("the address goes into the manifest: give one that clients can reach")

    @classmethod
    def new(cls, given: dict[str, Any]) -> Self:
        """`given` has any of the parameters and settings, by name, and `board`."""
        rest = dict(given)
        board = rest.pop("board", False)
        for name in rest.keys() & (_MAIL_SETTINGS if board else BOARD_LIMITS):
            need = (
                "cannot go with --board, which has no token or ID slots"
                if board
                else "needs --board"
            )
            raise InputError(f"{_flag(name)} {need}")
        params = {each.name: rest.pop(each.name) for each in fields(Params) if each.name in rest}
        door_key, name = secrets.token_hex(32), secrets.token_hex(8)
        return cls(
            replace(BOARD_PARAMS if board else DEFAULT_PARAMS, **params), door_key, name, **rest
        )

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        rest = dict(document)
        locations = tuple(Location(**location) for location in rest.pop(_LOCATIONS_KEY))
        return cls(params=params_from_table(rest.pop("params")), locations=locations, **rest)

    def as_json(self) -> dict[str, Any]:
        document = asdict(self) | {"params": params_to_table(self.params)}
        document[_LOCATIONS_KEY] = document.pop("locations")
        return document

    @property
    def identity(self) -> tuple[object, ...]:
        """What never changes in the life of a fleet."""
        keys = [location.key for location in self.locations]
        return self.params, self.door_key, self.name, self.backend, keys

    @property
    def digest(self) -> bytes:
        return fleet_digest(self.params, bytes.fromhex("".join(it.key for it in self.locations)))

    def is_same_fleet(self, other: "Settings") -> bool:
        """Both are random, so damage to one does not make it another fleet."""
        return self.name == other.name or self.door_key == other.door_key

    def placed_as(self, other: "Settings") -> Self:
        return replace(self, address=other.address, port=other.port, locations=other.locations)

    def reopened(self, given: dict[str, Any]) -> Self:
        """Refuses a change to what the fleet's name or its sealed states depend on."""
        present = asdict(self) | asdict(self.params)
        if given.get("board") and not has_board(self.params):
            raise InputError(
                "this fleet was created without --board, which cannot change; leave it out, or use"
                " another folder"
            )
        if given.get("tally", self.params.tally) != self.params.tally:
            raise InputError(
                f"this fleet was created with {'another' if self.params.tally else 'no'} tally,"
                " which cannot change; leave out --tally, or use another folder"
            )
        present["tally"] = self.params.tally
        present["board"] = has_board(self.params)
        for name, wanted in given.items():
            if name not in _CHANGEABLE and wanted != present[name]:
                flag = _flag(name)
                raise InputError(
                    f"this fleet was created with {flag} {present[name]}, which cannot change;"
                    f" leave out {flag} {wanted}, or use another folder"
                )
        changed = replace(self, **{name: given[name] for name in _CHANGEABLE if name in given})
        if changed.port in (0, self.port):
            return changed
        moved = (replace(old, port=changed.port + at) for at, old in enumerate(self.locations))
        return replace(changed, locations=tuple(moved))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _check_text(record: object, **patterns: str) -> None:
    for name, pattern in patterns.items():
        value = getattr(record, name)
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            raise InputError(f"{name} is not valid")
