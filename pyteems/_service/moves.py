"""Where servers listen at this start, and what the manifest then tells users."""

import random
from dataclasses import replace
from itertools import cycle

from pyteems._errors import InputError
from pyteems._fleet.launcher import Host
from pyteems._fleet.local import THIS_MACHINE
from pyteems._formats.manifest import Manifest
from pyteems._service.settings import Location, Settings

# Below the ports that Linux gives to outgoing connections, which could take one between restarts.
_LASTING_PORTS = range(20000, 32000)


def lasting_ports() -> range:
    """From a random start, so that two services on a machine seldom reach for the same port."""
    return range(random.choice(_LASTING_PORTS), _LASTING_PORTS.stop + 512)


def is_local(host_name: str) -> bool:
    return host_name == THIS_MACHINE.name


def where_to_listen(settings: Settings, server: int, host: Host) -> tuple[str, range]:
    """A server keeps its port unless the operator has ruled it out."""
    address = settings.address if is_local(host.name) else host.address
    port = settings.port and settings.port + server
    if settings.locations:
        port = settings.locations[server].port
    if port and port in (host.ports or [port]):
        return address, range(port, port + 1)
    return address, host.ports or lasting_ports()


def hosts_of(locations: tuple[Location, ...], given: list[str], stored_here: bool) -> list[str]:
    """Hosts that are new take, in turn, the places of those that are no longer given."""
    former = list(dict.fromkeys(location.host for location in locations))
    gone = [name for name in former if name not in given]
    new = [name for name in given if name not in former and (stored_here or not is_local(name))]
    if gone and not new:
        server = [location.host for location in locations].index(gone[0])
        raise InputError(
            f"server {server} has its database on {gone[0]}, which is not among the hosts;"
            " give --hosts as at the last start, or with a new host in its place"
        )
    successors = dict(zip(gone, cycle(new), strict=False))
    return [successors.get(location.host, location.host) for location in locations]


def advertised(settings: Settings, location: Location) -> str:
    return settings.address if is_local(location.host) else location.address


def moved(manifest: Manifest, before: Settings, after: Settings) -> Manifest:
    """Changes only what has moved, since the operator may have edited the rest for a NAT."""
    entries = []
    for entry, old, new in zip(manifest.servers, before.locations, after.locations, strict=True):
        host = advertised(after, new)
        entries.append(
            replace(
                entry,
                host=entry.host if host == advertised(before, old) else host,
                port=entry.port if new.port == old.port else new.port,
            )
        )
    return replace(manifest, servers=tuple(entries))
