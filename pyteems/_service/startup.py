"""Brings a service's servers up, from the one stored epoch that all of them have."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyteems._backend import enclave_bytes
from pyteems._errors import InputError
from pyteems._fleet.fleet import Fleet
from pyteems._fleet.messages import Message
from pyteems._fleet.placement import Site, place
from pyteems._fleet.server_start import ServerStart
from pyteems._formats.manifest import Evidence, Manifest, ServerEntry
from pyteems._formats.params import Params, clients_on
from pyteems._host.frontend import MOST_LINKS, files_needed
from pyteems._service.evidence import gather_evidence
from pyteems._service.moves import advertised, hosts_of, is_local, where_to_listen
from pyteems._service.recovery import common_epoch
from pyteems._service.settings import Location, Settings
from pyteems._service.storage import stored_in

_PROCESS_BYTES = 64 * 2**20
_REMOTE_FOLDER = "~/.pyteems/fleets"


@dataclass(frozen=True)
class Started:
    names: list[str]
    locations: tuple[Location, ...]
    manifest: Manifest | None  # If one was asked for.


def start_servers(
    fleet: Fleet,
    settings: Settings,
    folder: Path,
    images: Sequence[bytes],
    say: Callable[[str], None],
    *,
    evictions: list[tuple[int, int]],
    attest: bool,
) -> Started:
    params = settings.params
    names = [f"server-{server}" for server in range(params.servers)]
    sites = fleet.survey(settings.backend)
    numbers = _site_numbers(sites, settings, folder)
    hosts = [sites[number].host for number in numbers]
    for server, (name, host) in enumerate(zip(names, hosts, strict=True)):
        address, ports = where_to_listen(settings, server, host)
        home = str(folder) if is_local(host.name) else f"{_REMOTE_FOLDER}/{settings.name}"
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
            home=home,
            evictions=evictions,
            create=not settings.locations,
            attest=attest,
        )
    stored = fleet.gather(names, "stored")
    newest = [server["epoch"] for server in stored]
    epoch = common_epoch(newest, [server["usable"] for server in stored])
    fleet.tell(names, "open", epoch=epoch)
    opened = fleet.gather(names, "opened")
    evidence = gather_evidence(fleet, names, say) if attest else []
    locations = tuple(
        Location(host.name, listening["address"][0], listening["address"][1], server["key"])
        for host, listening, server in zip(hosts, stored, opened, strict=True)
    )
    _check_keys(locations, settings.locations)
    keys = "".join(location.key for location in locations)
    fleet.tell(names, "link", keys=keys, addresses=[server["address"] for server in stored])
    fleet.gather(names, "linked")
    for warning in (*_damage(opened, min(newest), epoch), *_lack_of_files(stored, params)):
        say(warning)
    if not attest:
        return Started(names, locations, None)
    entries = tuple(
        ServerEntry(
            advertised(settings, location),
            location.port,
            bytes.fromhex(location.key),
            Evidence(settings.backend, data),
        )
        for location, data in zip(locations, evidence, strict=True)
    )
    return Started(names, locations, Manifest(params, entries))


def _damage(opened: list[Message], stored: int, resumed: int) -> Iterator[str]:
    for server, answer in enumerate(opened):
        yield from (f"Server {server}: {sentence}." for sentence in answer["damage"])
    if resumed < stored:
        yield (
            f"A state of epoch {stored} is damaged, so the fleet has gone back to epoch {resumed}."
            " Users who were online then must accept that once, with --accept-rollback."
        )


def _lack_of_files(stored: list[Message], params: Params) -> Iterator[str]:
    for server, answer in enumerate(stored):
        if (most := answer["most_online"]) < (clients := clients_on(params, server)):
            files = files_needed(params.servers, min(clients, MOST_LINKS))
            remedy = (
                f"raise the limit on open files (ulimit -n) to {files}"
                if most < MOST_LINKS
                else "more would take a fleet with more servers"
            )
            yield f"Server {server} can keep only {most} of its {clients} users online; {remedy}."


def _check_keys(found: tuple[Location, ...], expected: tuple[Location, ...]) -> None:
    for server, (now, before) in enumerate(zip(found, expected, strict=False)):
        if now.key != before.key:
            raise InputError(
                f"server {server} has another key than service.json names: its database is another"
                " fleet's, or that file is damaged; restore both from one backup"
            )


def _site_numbers(sites: list[Site], settings: Settings, folder: Path) -> list[int]:
    params = settings.params
    if not settings.locations:
        each = enclave_bytes(params, settings.backend) + _PROCESS_BYTES
        return place(sites, params.servers, params.threads, lambda count: count * each).sites
    by_name = {site.host.name: number for number, site in enumerate(sites)}
    stored_here = bool(stored_in(folder))
    return [by_name[name] for name in hosts_of(settings.locations, list(by_name), stored_here)]
