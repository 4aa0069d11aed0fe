"""An SSH connection to one host, through its jump hosts or proxy command."""

import logging
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from paramiko import Channel, ChannelException, SSHException, Transport

from pyteems._errors import TeemsError
from pyteems._host.sockets import reason
from pyteems._remote.known_hosts import KnownKeys
from pyteems._remote.login import log_in
from pyteems._remote.ssh_config import Target

_FAILURES = (OSError, EOFError, UnicodeError, SSHException)
_FAMILIES: dict[str | None, int] = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}

# Without a handler, paramiko prints a traceback for each error that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Transport(Transport):
    def __init__(self, way: socket.socket | Channel, known: KnownKeys) -> None:
        super().__init__(way)
        self._known = known

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self._known.preferred(tuple(super().preferred_keys))


class Session:
    """Any thread may close it, which ends whatever waits on it."""

    def __init__(self, name: str, timeout_seconds: float) -> None:
        self._name = name
        self._timeout_seconds = timeout_seconds
        self._route: list[Target] = []
        self._transports: list[Transport] = []
        self._proxy: subprocess.Popen[bytes] | None = None

    def connect(self) -> None:
        self._route = Target(self._name).route()
        for target in self._route:
            try:
                self._hop(target)
            except TeemsError as error:
                if target is self._route[-1]:
                    raise
                raise type(error)(f"on the way to {self._name}, {error}") from None

    def start(self, command: str) -> Channel:
        with self._step(f"cannot start a command on {self._name}", self._route[-1]):
            channel = self._transports[-1].open_session()
            channel.exec_command(command)
            return channel

    def close(self) -> None:
        # The outermost goes first, so that nothing waits to say goodbye through a dead host.
        for transport in self._transports:
            transport.close()
        if self._proxy:
            self._proxy.kill()
            self._proxy.wait()

    def _hop(self, target: Target) -> None:
        known = KnownKeys(target)
        failure = f"cannot reach {target.name} at {target.hostname} port {target.port}"
        with self._step(failure, target):
            transport = _Transport(self._way_to(target), known)
            transport.banner_timeout = transport.handshake_timeout = 2 * self._timeout_seconds
            self._transports.append(transport)
            transport.start_client()
        known.check(transport.get_remote_server_key())
        with self._step(failure, target):
            log_in(transport, target)

    def _way_to(self, target: Target) -> socket.socket | Channel:
        address = (target.hostname, target.port)
        if self._transports:
            return self._transports[-1].open_channel("direct-tcpip", address, ("", 0))
        if command := target.proxy_command:
            # Paramiko's ProxyCommand uses no shell, and spins once the command has ended.
            ours, theirs = socket.socketpair()
            with theirs:
                self._proxy = subprocess.Popen(
                    [os.environ.get("SHELL") or "sh", "-c", f"exec {command}"],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                )
            return ours
        return self._dial(target)

    def _dial(self, target: Target) -> socket.socket:
        """Shares the time among the host's addresses, so that a dead one does not take it all."""
        family = _FAMILIES.get(target.option("addressfamily"), socket.AF_UNSPEC)
        found = socket.getaddrinfo(target.hostname, target.port, family, socket.SOCK_STREAM)
        source = target.option("bindaddress")
        failure = OSError()
        for kind, *_, address in found:
            connection = socket.socket(kind)
            try:
                connection.settimeout(self._timeout_seconds / len(found))
                if source:
                    connection.bind((source, 0))
                connection.connect(address)
            except OSError as error:
                connection.close()
                failure = error
            else:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                return connection
        raise failure

    @contextmanager
    def _step(self, failure: str, target: Target) -> Iterator[None]:
        """Puts a limit on the time, which several of paramiko's calls lack."""
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.close()

        watchdog = threading.Timer(self._timeout_seconds, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (*_FAILURES, TeemsError) as error:
            if late.is_set() or isinstance(error, TimeoutError):
                cause = f"no answer in {self._timeout_seconds:g} s"
            elif isinstance(error, TeemsError):
                raise
            elif isinstance(error, ChannelException):
                cause = f"refused: {error.text}"
            else:
                cause = reason(error)
            check = target.command("ssh")
            raise TeemsError(f"{failure} ({cause}); check that `{check}` works") from None
        finally:
            watchdog.cancel()
