"""Supervisors that are started over SSH."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path

from pyteems._errors import InputError, TeemsError
from pyteems._fleet.launcher import SUPERVISOR_ARGUMENTS, Connection, Host
from pyteems._remote.addresses import choose_addresses
from pyteems._remote.build import Build
from pyteems._remote.command import SshConnection
from pyteems._remote.hosts import Hosts, read_hosts
from pyteems._remote.remote_host import RemoteHost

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
        with self._connected() as remotes:
            lacking = [remote for remote in remotes if not remote.python]
            _on_each(lacking, RemoteHost.install)
            return {
                remote.host.name: _build_location(remote, remote in lacking) for remote in remotes
            }

    @contextmanager
    def launch(self, log_dir: Path) -> Iterator[Sequence[Connection]]:
        with self._connected() as remotes:
            if lacking := [remote.host.name for remote in remotes if not remote.python]:
                hosts = self._as_typed or ",".join(lacking)
                raise InputError(
                    f"this build of pyteems is not on {', '.join(lacking)}; "
                    f"run `teems fleet install --hosts {shlex.quote(hosts)}`"
                )
            addresses = choose_addresses(remotes)
            yield [
                _start_supervisor(remote, addresses[number], log_dir / f"supervisor-{number}.log")
                for number, remote in enumerate(remotes)
            ]

    @contextmanager
    def _connected(self) -> Iterator[list[RemoteHost]]:
        remotes = [RemoteHost(host, self._build) for host in self._hosts]
        try:
            _on_each(remotes, RemoteHost.connect)
            yield remotes
        finally:
            for remote in remotes:
                remote.session.close()


def _on_each(remotes: list[RemoteHost], act: Callable[[RemoteHost], None]) -> None:
    """Reports every host that fails, in a line of its own."""

    def attempt(remote: RemoteHost) -> TeemsError | None:
        try:
            act(remote)
        except TeemsError as error:
            return error
        return None

    # Unlike an executor's threads, these do not keep the process alive after Ctrl-C.
    with ThreadPool(_LOGINS_AT_ONCE) as pool:
        errors = list(filter(None, pool.map(attempt, remotes, chunksize=1)))
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))


def _build_location(remote: RemoteHost, new: bool) -> str:
    if remote.folder is None:
        return f"{remote.host.python} has its own copy of this version"
    return f"{'installed' if new else 'already'} in {remote.folder}"


def _start_supervisor(remote: RemoteHost, address: str, log: Path) -> SshConnection:
    assert remote.python
    entry = remote.host
    host = Host(entry.name, address, entry.ports, entry.cores, silence_seconds=entry.timeout)
    # The shell turns a death by a signal, which paramiko would not report, into an exit status.
    words = ["sh", "-c", '"$@"; exit', "sh", *remote.python, *SUPERVISOR_ARGUMENTS]
    return SshConnection(host, remote.session.start(f"exec {shlex.join(words)}"), log)
