"""Decides which host, and which of its cores, each server gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyteems._errors import InputError
from pyteems._fleet.launcher import Host
from pyteems._machine import format_bytes


@dataclass(frozen=True)
class Site:
    """A host, with what its supervisor found there."""

    host: Host
    machine: str  # The same for hosts that share a kernel, and so their cores.
    cpus: list[int]  # One of each physical core.
    free_bytes: int
    cpu_quota: float | None = None

    @property
    def cores(self) -> int:
        return min(len(self.cpus), self.host.cores or len(self.cpus))

    @property
    def usable_cores(self) -> float:
        return min(self.cores, self.cpu_quota or self.cores)

    @property
    def memory_bytes(self) -> int:
        return min(self.free_bytes, self.host.memory_bytes or self.free_bytes)

    @property
    def allowed_cpus(self) -> list[int]:
        """For a process without cores of its own. Empty means any."""
        return self.cpus[: self.cores] if self.cores < len(self.cpus) else []


@dataclass(frozen=True)
class Placement:
    sites: list[int]  # By server.
    cpus: list[list[int]]  # By server. Empty means any.
    cores_shared: bool

    def servers_on(self, site: int) -> list[int]:
        return [server for server, where in enumerate(self.sites) if where == site]


def place(
    sites: Sequence[Site], servers: int, threads: int, host_bytes: Callable[[int], int]
) -> Placement:
    """Spreads servers in proportion to cores, as far as memory and ports allow.

    `host_bytes` gives the memory that a host needs for a number of servers.
    """
    room = [_room(site, servers, host_bytes) for site in sites]
    if sum(room) < servers:
        raise InputError(_shortage(sites, room, servers, host_bytes))
    counts = [0] * len(sites)
    chosen = []
    for _ in range(servers):
        open_sites = (site for site, most in enumerate(room) if counts[site] < most)
        least_loaded = min(
            open_sites, key=lambda site: (counts[site] + 1) / sites[site].usable_cores
        )
        counts[least_loaded] += 1
        chosen.append(least_loaded)
    enough = all(
        count * threads <= site.usable_cores for count, site in zip(counts, sites, strict=True)
    )
    if enough and (own := _own_cores([sites[site] for site in chosen], threads)):
        return Placement(chosen, own, cores_shared=False)
    return Placement(chosen, [sites[site].allowed_cpus for site in chosen], cores_shared=True)


def _room(site: Site, servers: int, host_bytes: Callable[[int], int]) -> int:
    most = servers if site.host.ports is None else min(servers, len(site.host.ports))
    return next((n for n in range(most, 0, -1) if host_bytes(n) <= site.memory_bytes), 0)


def _own_cores(site_of_server: list[Site], threads: int) -> list[list[int]] | None:
    taken: set[tuple[str, int]] = set()
    own = []
    for site in site_of_server:
        cpus = [cpu for cpu in site.cpus if (site.machine, cpu) not in taken][:threads]
        if len(cpus) < threads:
            return None
        taken.update((site.machine, cpu) for cpu in cpus)
        own.append(cpus)
    return own


def _shortage(
    sites: Sequence[Site], room: list[int], servers: int, host_bytes: Callable[[int], int]
) -> str:
    if len(sites) == 1 and host_bytes(servers) > sites[0].memory_bytes:
        return (
            f"this run needs {format_bytes(host_bytes(servers))} of memory, and"
            f" {sites[0].host.name} has {format_bytes(sites[0].memory_bytes)} available;"
            " use fewer clients, fewer slots or smaller messages"
        )
    limits = []
    for site, most in zip(sites, room, strict=True):
        if site.host.ports is not None and most == len(site.host.ports):
            limits.append(f"{site.host.name} has ports for {most}")
        else:
            limits.append(
                f"{site.host.name} has {format_bytes(site.memory_bytes)} of memory available and"
                f" needs {format_bytes(host_bytes(most + 1))} for {most + 1}"
            )
    return f"the hosts have room for {sum(room)} of the {servers} servers: {'; '.join(limits)}"
