"""What a service remembers about itself from one start to the next."""

import secrets
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from pyteems import _engines
from pyteems._errors import InputError
from pyteems._formats.params import Params, plan_of, whole_number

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
DEFAULT_EPOCH_MS = 1000
_EPOCH_MS_LIMITS = (10, 3_600_000)
_LOCATIONS_KEY = "berths"  # Version 1 of the file calls them that.
_CHANGEABLE = ("epoch_ms", "invite_only", "metrics_address", "metrics_port")


@dataclass(frozen=True)
class Location:
    """Where one server lives. Clients keep its address, and its store does not move."""

    host: str
    address: str
    port: int
    key: str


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
        if self.address in ("", "0.0.0.0", "::"):
            raise InputError("the address goes into the manifest: give one that clients can reach")

    @classmethod
    def new(cls, given: dict[str, Any]) -> Self:
        """`given` has any of the parameters and settings, by name."""
        rest = dict(given)
        params = {each.name: rest.pop(each.name) for each in fields(Params) if each.name in rest}
        door_key, name = secrets.token_hex(32), secrets.token_hex(8)
        return cls(replace(DEFAULT_PARAMS, **params), door_key, name, **rest)

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        rest = dict(document)
        locations = tuple(Location(**location) for location in rest.pop(_LOCATIONS_KEY))
        return cls(params=Params(**rest.pop("params")), locations=locations, **rest)

    def as_json(self) -> dict[str, Any]:
        document = asdict(self)
        document[_LOCATIONS_KEY] = document.pop("locations")
        return document

    def reopened(self, given: dict[str, Any]) -> Self:
        """Refuses a change to what clients' manifests or the sealed states depend on."""
        present = asdict(self) | asdict(self.params)
        for name, wanted in given.items():
            if name not in _CHANGEABLE and wanted != present[name]:
                flag = "--" + name.replace("_", "-")
                raise InputError(
                    f"this fleet was created with {flag} {present[name]}, which cannot change;"
                    f" leave out {flag} {wanted}, or use another folder"
                )
        return replace(self, **{name: given[name] for name in _CHANGEABLE if name in given})
