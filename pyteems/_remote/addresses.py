"""Chooses the address at which the other hosts of a fleet dial each one."""

import ipaddress

from pyteems._errors import InputError
from pyteems._remote.remote_host import RemoteHost


def choose_addresses(remotes: list[RemoteHost]) -> list[str]:
    addresses = [_first_choice(remote) for remote in remotes]
    if all(addresses) and len({remote.network for remote in remotes}) == 1:
        return addresses
    peer = next(filter(_leads_outside, addresses), None)
    for place, remote in enumerate(remotes):
        if _leads_outside(addresses[place]):
            continue
        # SSH reached it through a tunnel, or it is the controller's own machine.
        routed = remote.address_towards(peer) if peer and not _is_literal(remote) else ""
        if not _leads_outside(routed):
            raise InputError(
                f"the other hosts cannot reach {remote.host.name} at "
                f"{addresses[place] or 'its name'}; set its `address` in a hosts file to an IP "
                "address that they can reach"
            )
        addresses[place] = routed
    return addresses


def _first_choice(remote: RemoteHost) -> str:
    if _is_literal(remote) or _leads_outside(remote.named_address):
        return remote.named_address
    # Debian resolves a machine's own name to 127.0.1.1, which is not what its user means.
    return remote.ssh_address


def _is_literal(remote: RemoteHost) -> bool:
    """Whether the hosts file gives an address, and no name of the host."""
    given = remote.host.address or ""
    return given == "localhost" or ":" in given or given.replace(".", "").isdigit()


def _leads_outside(address: str) -> bool:
    return bool(address) and not ipaddress.ip_address(address).is_loopback
