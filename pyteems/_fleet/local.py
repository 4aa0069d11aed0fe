"""Supervisors that are subprocesses of the controller."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pyteems._errors import TeemsError
from pyteems._fleet.launcher import SUPERVISOR_ARGUMENTS, Connection, Host
from pyteems._fleet.messages import READ_BYTES, describe_exit

THIS_MACHINE = Host("this machine", "127.0.0.1", can_be_cut_off=False)
_EXIT_SECONDS = 5


def search_path() -> str:
    """The PYTHONPATH under which another process imports this very pyteems."""
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)


class ProcessConnection:
    """A connection through the pipes of a command that is, or leads to, a supervisor."""

    def __init__(
        self, host: Host, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.host = host
        self._log = log
        try:
            with log.open("ab") as errors:
                # In its own session, so that Ctrl-C reaches only the controller, which cleans up.
                self._process = subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=env,
                    start_new_session=True,
                )
        except OSError as error:
            raise TeemsError(f"cannot start a supervisor on {host.name}: {error}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._input.write(rest) :]

    def receive(self) -> bytes:
        return self._output.read(READ_BYTES)

    def close_input(self) -> None:
        self._input.close()

    def why_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        status = self._process.returncode
        ending = "closed its output" if status is None else describe_exit(status)
        last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        detail = f" ({last_line})" if last_line else ""
        return f"its supervisor {ending}{detail}; see {self._log}"

    def close(self) -> None:
        """Kills the command if it is still there. A supervisor's processes die with it."""
        self._process.kill()
        self._process.wait()
        self._input.close()
        self._output.close()


class LocalLauncher:
    """Runs the fleet on this machine, as one host unless several are given."""

    def __init__(self, hosts: Sequence[Host] = (THIS_MACHINE,)) -> None:
        self._hosts = hosts

    @contextmanager
    def launch(self, log_dir: Path) -> Iterator[Sequence[Connection]]:
        command = [sys.executable, *SUPERVISOR_ARGUMENTS]
        env = {**os.environ, "PYTHONPATH": search_path()}
        with ExitStack() as stack:
            connections = []
            for number, host in enumerate(self._hosts):
                log = log_dir / f"supervisor-{number}.log"
                connection = ProcessConnection(host, command, log, env)
                connections.append(stack.enter_context(closing(connection)))
            yield connections
