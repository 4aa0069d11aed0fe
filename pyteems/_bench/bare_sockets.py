"""Servers that only read a bundle from each client's socket, and write a mailbox to it.

As in a run, each server is a process, and so are its clients. Those run this file.
"""

import resource
import socket
import subprocess
import sys
from contextlib import ExitStack

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._formats.params import Params, clients_on, plan_of
from pyteems._host.sockets import listen

_JOINING_AT_ONCE = 128  # Within a listener's backlog.
_PATIENCE_SECONDS = 60


def time_bare_servers(params: Params) -> float:
    """Their CPU seconds for one exchange with every client, after a first that warms up."""
    plan = plan_of(params)
    up, down = plan.max_client_frame_bytes, plan.mailbox_stream_bytes(1)
    with ExitStack() as stack:

        def start(role: str, listener: socket.socket, *sizes: int) -> subprocess.Popen[bytes]:
            command = [sys.executable, "-m", __name__, role, *map(str, (listener.fileno(), *sizes))]
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[listener.fileno()]
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        servers, processes = [], []
        for number in range(params.servers):
            with listen("127.0.0.1") as listener:
                count = clients_on(params, number)
                servers.append(start("server", listener, count, up, down))
                processes += [servers[-1], start("clients", listener, count, down, up)]
        # The first line says that a process is connected, and the second has its time.
        for process in processes:
            _line_of(process)
        for process in processes:
            assert process.stdin
            process.stdin.write(b"\n")
            process.stdin.flush()
        seconds = {process: float(_line_of(process)) for process in processes}
        return sum(seconds[server] for server in servers)


def _line_of(process: subprocess.Popen[bytes]) -> bytes:
    assert process.stdout
    line: bytes = process.stdout.readline()
    if not line:
        raise TeemsError("a process of the bare loop over sockets has failed")
    return line


def _play(role: str, descriptor: int, count: int, in_bytes: int, out_bytes: int) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    listener, serving = socket.socket(fileno=descriptor), role == "server"
    listener.settimeout(_PATIENCE_SECONDS)
    sockets = []
    for number in range(1, count + 1):
        each = listener.accept()[0] if serving else socket.create_connection(listener.getsockname())
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if number % _JOINING_AT_ONCE == 0:
            each.send(b"!") if serving else each.recv(1)
        sockets.append(each)
    print(flush=True)
    if sys.stdin.readline():
        descriptors = [each.fileno() for each in sockets]
        print(_core.time_bare_sockets(descriptors, in_bytes, out_bytes, not serving), flush=True)
        sys.stdin.readline()  # Closing so many sockets would slow those who are still timed.


if __name__ == "__main__":
    _play(sys.argv[1], *map(int, sys.argv[2:]))
