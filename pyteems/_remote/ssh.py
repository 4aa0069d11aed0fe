"""Supervisors that are started over SSH."""

import ipaddress
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path

from pyteems._errors import InputError, TeemsError
from pyteems._fleet.launcher import SUPERVISOR_ARGUMENTS, Connection, Host
from pyteems._remote.build import Build
from pyteems._remote.command import SshConnection
from pyteems._remote.hosts import Hosts, read_hosts
from pyteems._remote.visit import Visit

# A jump host's sshd starts to drop logins when ten are under way.
_LOGINS_AT_ONCE = 8


class SshLauncher:
    """Connects anew for each fleet, so a host that was lost is used again once it is back."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = read_hosts(hosts)
        self._as_typed = os.fspath(hosts) if isinstance(hosts, str | os.PathLike) else None
        self._build = Build()

    def install(self) -> dict[str, str]:
        """Puts this build on each host that lacks it. Says for each where the build is."""
        with self._visits() as visits:
            lacking = [visit for visit in visits if not visit.python]
            _on_each(lacking, Visit.install)
            return {visit.host.name: _whereabouts(visit, visit in lacking) for visit in visits}

    @contextmanager
    def launch(self, log_dir: Path) -> Iterator[Sequence[Connection]]:
        with self._visits() as visits:
            if lacking := [visit.host.name for visit in visits if not visit.python]:
                hosts = self._as_typed or ",".join(lacking)
                raise InputError(
                    f"this build of pyteems is not on {', '.join(lacking)}; "
                    f"run `teems fleet install --hosts {shlex.quote(hosts)}`"
                )
            _check_addresses(visits)
            yield [
                _start_supervisor(visit, log_dir / f"supervisor-{number}.log")
                for number, visit in enumerate(visits)
            ]

    @contextmanager
    def _visits(self) -> Iterator[list[Visit]]:
        visits = [Visit(host, self._build) for host in self._hosts]
        try:
            _on_each(visits, Visit.arrive)
            yield visits
        finally:
            for visit in visits:
                visit.session.close()


def _on_each(visits: list[Visit], act: Callable[[Visit], None]) -> None:
    """Reports every host that fails, in a line of its own."""

    def attempt(visit: Visit) -> TeemsError | None:
        try:
            act(visit)
        except TeemsError as error:
            return error
        return None

    # Unlike an executor's threads, these do not keep the process alive after Ctrl-C.
    with ThreadPool(_LOGINS_AT_ONCE) as pool:
        errors = list(filter(None, pool.map(attempt, visits, chunksize=1)))
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))


def _whereabouts(visit: Visit, new: bool) -> str:
    if visit.folder is None:
        return f"{visit.host.python} has its own copy of this version"
    return f"{'installed' if new else 'already'} in {visit.folder}"


def _check_addresses(visits: list[Visit]) -> None:
    """A host that SSH reaches through a tunnel sees its own loopback address."""
    all_here = all(_is_loopback(visit.address) for visit in visits)
    for visit in visits:
        if not visit.address or (_is_loopback(visit.address) and not all_here):
            raise InputError(
                f"the other hosts cannot reach {visit.host.name} at {visit.address or 'its name'}; "
                "set its `address` in a hosts file"
            )


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


def _start_supervisor(visit: Visit, log: Path) -> SshConnection:
    assert visit.python
    entry = visit.host
    host = Host(entry.name, visit.address, entry.ports, entry.cores, silence_seconds=entry.timeout)
    channel = visit.session.start(f"exec {shlex.join([*visit.python, *SUPERVISOR_ARGUMENTS])}")
    return SshConnection(host, channel, log)
