"""Brings a service's servers up, from the one stored epoch that all of them have."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyteems._backend import enclave_bytes
from pyteems._errors import InputError
from pyteems._fleet.fleet import Fleet
from pyteems._fleet.launcher import Host
from pyteems._fleet.local import THIS_MACHINE
from pyteems._fleet.placement import Site, place
from pyteems._fleet.server_start import ServerStart
from pyteems._formats.manifest import Evidence, Manifest, ServerEntry
from pyteems._service.evidence import gather_evidence
from pyteems._service.settings import Location, Settings

# Below the ports that Linux gives to outgoing connections, which could take one between restarts.
_LASTING_PORTS = range(20000, 32000)
_PROCESS_BYTES = 64 * 2**20
_REMOTE_FOLDER = "~/.pyteems/fleets"


@dataclass(frozen=True)
class Started:
    names: list[str]
    locations: tuple[Location, ...]
    manifest: Manifest | None  # If one was asked for.


def lasting_ports() -> range:
    """From a random start, so that two services on a machine seldom reach for the same port."""
    return range(random.choice(_LASTING_PORTS), _LASTING_PORTS.stop + 512)


def start_servers(
    fleet: Fleet,
    settings: Settings,
    folder: Path,
    images: Sequence[bytes],
    say: Callable[[str], None],
    *,
    attest: bool,
) -> Started:
    params = settings.params
    names = [f"server-{server}" for server in range(params.servers)]
    sites = fleet.survey(settings.backend)
    numbers = _site_numbers(sites, settings)
    hosts = [sites[number].host for number in numbers]
    for server, (name, host) in enumerate(zip(names, hosts, strict=True)):
        address, ports = _where_to_listen(settings, server, host)
        home = str(folder) if _is_local(host) else f"{_REMOTE_FOLDER}/{settings.name}"
        door_key, open_door = bytes.fromhex(settings.door_key), not settings.invite_only
        start = ServerStart(
            params, server, settings.backend, door_key, address, ports, open_door, images[server]
        )
        fleet.spawn(
            name,
            numbers[server],
            "pyteems._service.server_role:run",
            sites[numbers[server]].allowed_cpus,
            start=start.to_message(),
            database=f"{home}/{name}.sqlite",
            create=not settings.locations,
            attest=attest,
        )
    stored = fleet.gather(names, "stored")
    epoch = _common_epoch([server["epoch"] for server in stored]) if settings.locations else 0
    fleet.tell(names, "open", epoch=epoch)
    opened = fleet.gather(names, "opened")
    evidence = gather_evidence(fleet, names, say) if attest else []
    locations = tuple(
        Location(host.name, listening["address"][0], listening["address"][1], server["key"])
        for host, listening, server in zip(hosts, stored, opened, strict=True)
    )
    keys = "".join(location.key for location in settings.locations or locations)
    fleet.tell(names, "link", keys=keys, addresses=[server["address"] for server in stored])
    fleet.gather(names, "linked")
    if not attest:
        return Started(names, locations, None)
    entries = tuple(
        ServerEntry(
            settings.address if _is_local(host) else location.address,
            location.port,
            bytes.fromhex(location.key),
            Evidence(settings.backend, data),
        )
        for host, location, data in zip(hosts, locations, evidence, strict=True)
    )
    return Started(names, locations, Manifest(params, entries))


def _is_local(host: Host) -> bool:
    return host.name == THIS_MACHINE.name


def _where_to_listen(settings: Settings, server: int, host: Host) -> tuple[str, range]:
    address = settings.address if _is_local(host) else host.address
    port = settings.port and settings.port + server
    if settings.locations:
        port = settings.locations[server].port
    return address, range(port, port + 1) if port else host.ports or lasting_ports()


def _site_numbers(sites: list[Site], settings: Settings) -> list[int]:
    params = settings.params
    if not settings.locations:
        each = enclave_bytes(params, settings.backend) + _PROCESS_BYTES
        return place(sites, params.servers, params.threads, lambda count: count * each).sites
    by_name = {site.host.name: number for number, site in enumerate(sites)}
    for server, location in enumerate(settings.locations):
        if location.host not in by_name:
            raise InputError(
                f"server {server} has its store on {location.host}, which is not among the hosts;"
                " give --hosts as when the fleet was created"
            )
    return [by_name[location.host] for location in settings.locations]


def _common_epoch(stored: list[int]) -> int:
    """A server can be one epoch ahead, if it stopped between storing and hearing from all."""
    oldest, newest = min(stored), max(stored)
    if newest - oldest > 1 or not oldest:
        raise InputError(
            f"the store of server {stored.index(oldest)} ends at epoch {oldest} and that of server"
            f" {stored.index(newest)} at {newest}; all stores must be from one stop of the fleet"
        )
    return oldest
